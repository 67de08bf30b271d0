/* The PTX instructions that are more than one C operator. Registers hold bits, unsigned. */
#include <fenv.h>
#include <math.h>

#include "kernel_threads.h"

typedef int8_t s8;
typedef int16_t s16;
typedef int32_t s32;
typedef int64_t s64;
typedef __int128 s128;
typedef unsigned __int128 u128;
typedef float f32;
typedef double f64;

#define INLINE static inline __attribute__((always_inline))
#define CAST(from, to, value) ((union { from given; to wanted; }){value}.wanted)

#define as_f32(bits) CAST(u32, f32, bits)
#define as_f64(bits) CAST(u64, f64, bits)
#define as_f16(bits) ((f64)CAST(u16, _Float16, bits))
#define as_bf16(bits) ((f64)as_f32((u32)(bits) << 16))
#define bits_f32(value) CAST(f32, u32, value)
#define bits_f64(value) CAST(f64, u64, value)
#define bits_f16(value) CAST(_Float16, u16, value)

static inline u16 bits_bf16(f64 value) {
    if (isnan(value)) return 0x7FFF;
    int exponent;
    frexp(value, &exponent);
    int last_place = (exponent < -125 ? -125 : exponent) - 8;
    return bits_f32(ldexp(nearbyint(ldexp(value, -last_place)), last_place)) >> 16;
}

#define flushed(value) (fabs(value) < 0x1p-126 ? copysignf(0, value) : (value))
#define saturated(value) fmin(fmax(value, 0), 1)
#define clamped(value, low, high) ((value) <= (low) ? (low) : (value) >= (high) ? (high) : (value))

static inline u32 reverse_32(u32 bits) {
    u32 reversed = 0;
    for (int i = 0; i < 32; i++) reversed |= (bits >> i & 1) << (31 - i);
    return reversed;
}

static inline u64 reverse_64(u64 bits) {
    return (u64)reverse_32(bits) << 32 | reverse_32(bits >> 32);
}

INLINE int top_bit(u64 bits) { return bits ? 63 - __builtin_clzll(bits) : -1; }

INLINE u64 low_bits(u32 count) { return count < 64 ? (1ULL << count) - 1 : ~0ULL; }

/* `value` arrives extended by its sign, if it has one. */
INLINE u64 extract_field(s128 value, u8 start, u8 length, int is_signed) {
    u64 field = (u64)(value >> (start < 64 ? start : 64)) & low_bits(length);
    int is_negative = is_signed && length && length < 64 && field >> (length - 1);
    return is_negative ? field | ~low_bits(length) : field;
}

INLINE u64 insert_field(u64 field, u64 into, u8 start, u8 length) {
    if (start >= 64) return into;
    u64 mask = low_bits(length) << start;
    return (into & ~mask) | (field << start & mask);
}

INLINE u32 permute_bytes(u32 low, u32 high, u32 choices) {
    u32 result = 0;
    for (int i = 0; i < 4; i++, choices >>= 4) {
        u8 byte = ((u64)high << 32 | low) >> 8 * (choices & 7);
        result |= (u32)(choices & 8 ? (byte & 0x80 ? 0xFF : 0) : byte) << 8 * i;
    }
    return result;
}

INLINE u32 look_up_bits(u32 a, u32 b, u32 c, u32 table) {
    u32 result = 0;
    for (int i = 0; i < 8; i++)
        if (table >> i & 1) result |= (i & 4 ? a : ~a) & (i & 2 ? b : ~b) & (i & 1 ? c : ~c);
    return result;
}

/* ---- Warps ---- */

enum { WARP_bar, WARP_up, WARP_down, WARP_bfly, WARP_idx, WARP_vote, WARP_match, WARP_redux };

#define EACH_PRESENT(lane) for (int lane = 0; lane < 32; lane++) if (thread->present >> lane & 1)

/* Bit 32 of the result says whether the source was in range. An absent lane gives poison. */
static inline u64 shuffle(Thread *thread, int mode, u32 value, u32 b, u32 c, u32 mask, int site) {
    int lane = thread->laneid, step = b & 31, segment = c >> 8 & 31;
    int limit = (lane & segment) | (c & 31 & ~segment);
    int source = mode == WARP_up     ? lane - step
                 : mode == WARP_down ? lane + step
                 : mode == WARP_bfly ? lane ^ step
                                     : (lane & segment) | (step & ~segment);
    simulator_meet_warp(mask, mode, value, site);
    if (mode == WARP_up ? source < limit : source > limit) return value;
    return 1ULL << 32 | (thread->present >> source & 1 ? thread->brought[source] : 0xFFFFFFFF);
}

static inline u32 lanes_with(Thread *thread, u64 value) {
    u32 lanes = 0;
    EACH_PRESENT(lane) lanes |= (u32)(thread->brought[lane] == value) << lane;
    return lanes;
}
