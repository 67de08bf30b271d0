// Kernels for the simulator's own tests. sample_kernels.py supplies the header and REAL.
#include "sums.h"

#define KERNEL extern "C" __global__ void

typedef long long i64;
typedef unsigned long long u64;

KERNEL scale(i64 count, double *target, const double *source, double factor) {
    for (i64 i = threadIdx.x; i < count; i += blockDim.x) target[i] = factor * source[i];
}

struct __align__(16) Terms { int count; const REAL *values; char sign; };

// The last block to finish adds up the sums of all blocks.
KERNEL __launch_bounds__(128) sum(Terms terms, REAL *partial, unsigned *finished, REAL *total) {
    __shared__ REAL of_warp[4];
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    REAL mine = warp_sum(i < terms.count ? terms.sign * __ldg(terms.values + i) : REAL(0));
    if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = mine;
    __syncthreads();
    if (threadIdx.x) return;
    __stcs(partial + blockIdx.x, of_warp[0] + of_warp[1] + of_warp[2] + of_warp[3]);
    __threadfence();
    if (atomicInc(finished, gridDim.x - 1) == gridDim.x - 1)
        for (int block = 0; block < gridDim.x; block++) *total += __ldcg(partial + block);
}

KERNEL exchange(int *out) {
    int lane = threadIdx.x % 32, value = 10 * threadIdx.x;
    out += 10 * threadIdx.x;
    out[0] = __shfl_sync(~0u, value, 3, 8);
    out[1] = __shfl_up_sync(~0u, value, 2, 16);
    out[2] = __shfl_down_sync(~0u, value, 5);
    out[3] = __shfl_xor_sync(~0u, value, 6);
    out[4] = __ballot_sync(~0u, lane % 16 == 1);
    out[5] = __any_sync(~0u, value == 400) + 2 * __all_sync(~0u, value < 400);
    unsigned half = lane < 16 ? 0xFFFFu : 0xFFFF0000u;
    out[6] = lane < 16 ? __reduce_add_sync(half, value) : __shfl_sync(half, value, 31);
    __syncwarp();
    out[7] = __syncthreads_count(lane < 3);
    out[8] = __popc(__match_any_sync(~0u, lane / 30));
    out[9] = __popc(value) + 100 * __ffs(value) + 10000 * __clz(value);
}

KERNEL reverse(int *values, i64 waits) {
    extern __shared__ int staged[];
    int i = threadIdx.y * blockDim.x + threadIdx.x, count = blockDim.x * blockDim.y;
    values += blockIdx.y * count;
    staged[i] = values[i];
    if (waits) __syncthreads();
    values[i] = staged[count - 1 - i];
}

KERNEL tally(float *single, double *twice, int *narrow, i64 *wide) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    atomicAdd(single, 0.5f * i);
    atomicAdd(twice, 0.25 * i);
    atomicAdd(narrow, i);
    atomicMin(narrow + 1, -i);
    if (atomicCAS(narrow + 2, 0, 7) == 0) atomicAdd(narrow + 3, 1);
    atomicAdd(narrow + 5, atomicExch(narrow + 4, 2));
    atomicMax(wide, (i64)i << 40);
    atomicAdd((u64 *)wide + 1, 1ULL << 33);
}

KERNEL unpack(const uint4 *words, double2 *const *targets) {
    uint4 word = __ldcs(words);
    **targets = make_double2(__hiloint2double(word.y, word.x), __uint_as_float(word.z) + word.w);
}

template <typename T> __device__ __noinline__ void apply_functions(T x, T *out) {
    T results[] = {exp(x),   log(fabs(x)), sin(x),  cos(x),      tanh(x),  pow(fabs(x), T(0.3)),
                   floor(x), round(x),     rint(x), hypot(x, x), atan(x),  sqrt(fabs(x)),
                   log1p(x * x), fmod(x, T(3)), copysign(T(2), x), fmax(x, T(1))};
    for (int i = 0; i < 16; i++) out[i] = results[i];
}

KERNEL functions(const REAL *x, REAL *out) { apply_functions(x[threadIdx.x], out + 16 * threadIdx.x); }

KERNEL integers(const i64 *pairs, const double *reals, i64 *out) {
    i64 a = pairs[2 * threadIdx.x], b = pairs[2 * threadIdx.x + 1];
    out += 8 * threadIdx.x;
    out[0] = a / b;
    out[1] = a % b;
    out[2] = __mul64hi(a, b);
    out[3] = (int)a / 7;
    out[4] = (short)(a >> 5);
    out[5] = __byte_perm(a, b, 0x4123);
    out[6] = __funnelshift_r(a, b, 12);
    out[7] = __double2int_rz(reals[threadIdx.x]);
}

KERNEL misbehave(i64 how, int *out) {
    int i = threadIdx.x;
    if (how == 0 && i < 40) __syncthreads();
    if (how == 1) {
        if (i % 32) out[i] = __shfl_down_sync(~0u, i, 1);
        __syncthreads();
    }
    if (how == 2) out[i] = __ballot_sync(1, i);
    if (how == 3) asm volatile("pmevent 1;");
    if (how == 4) __trap();
}
