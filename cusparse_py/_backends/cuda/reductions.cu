// Sums and extremes. APPLY is numpy_add, numpy_maximum or numpy_minimum.
//
// Values are reduced in tiles of TILE, those results in tiles again, and so on up. There are no
// atomics, so the order of the arithmetic is fixed and a result repeats bit for bit.

#include "operations.cuh"

#define WARP 32
#define FOLD(a, b) APPLY(a, b, 0)

// Gives the first of each `lanes` neighbours the result of them all. The whole warp must call it.
DEVICE Value across_lanes(Value mine, int lanes, i64 type) {
    for (int distance = lanes / 2; distance; distance /= 2) {
        Value theirs = mine;
        theirs.re = __shfl_xor_sync(~0u, mine.re, distance);
        if (IS_COMPLEX(type)) theirs.im = __shfl_xor_sync(~0u, mine.im, distance);
        if (IS_WHOLE(type)) theirs.whole = __shfl_xor_sync(~0u, mine.whole, distance);
        mine = FOLD(mine, theirs);
    }
    return mine;
}

// target[t] = the reduction of tile t of `a`, or of the products of `a` and `b`. A warp takes a
// tile. Zero cannot start an extreme, but any of its elements can.
KERNEL reduce_tiles(i64 count, Address target, i64 type, Operand a, Operand b, i64 wide_type) {
    FOR_EACH(thread, (count + TILE - 1) / TILE * WARP) {
        i64 tile = thread / WARP, end = min((tile + 1) * TILE, count);
        Value result = IS_SUM ? whole(0) : element(a, tile * TILE);
        for (i64 i = tile * TILE + thread % WARP; i < end; i += WARP) {
            Value term = element(a, i);
            if (b.address) term = numpy_multiply(term, element(b, i), wide_type);
            result = FOLD(result, term);
        }
        result = across_lanes(result, WARP, wide_type);
        if (thread % WARP == 0) store(target, type, tile, result);
    }
}

// `lanes` threads take a row. `tiles` holds the levels that reduce_tiles made, one after another.
// A row takes its ragged ends from one level, and the whole tiles between from the next, so a
// thread reads fewer than 2 TILE elements of each level. Rows shorter than `full` also hold a zero.
KERNEL reduce_rows(i64 rows, i64 lanes, i64 full, Address target, i64 target_type,
                   Address indptr, i64 index_type, i64 count, Address values, i64 values_type,
                   Address tiles, i64 wide_type) {
    int shift = __ffs((int)lanes) - 1;
    FOR_EACH(thread, (rows * lanes + WARP - 1) / WARP * WARP) {
        i64 row = thread >> shift, lane = thread & (lanes - 1), start = 0, end = 0;
        if (row < rows) {
            start = load_index(indptr, index_type, row);
            end = load_index(indptr, index_type, row + 1);
        }
        Value result = whole(0);
        if (!IS_SUM && start < end && end - start >= full) result = load(values, values_type, start);
        Address level = values, next = tiles;
        for (i64 type = values_type, size = count; start < end; type = wide_type) {
            i64 first = (start + TILE - 1) / TILE, last = end / TILE;
            i64 head = first < last ? first * TILE : end, tail = first < last ? last * TILE : end;
            for (i64 k = start + lane; k < head; k += lanes) result = FOLD(result, load(level, type, k));
            for (i64 k = tail + lane; k < end; k += lanes) result = FOLD(result, load(level, type, k));
            start = first;
            end = last;
            size = (size + TILE - 1) / TILE;
            level = next;
            next += size * SIZE(wide_type);
        }
        result = across_lanes(result, (int)lanes, wide_type);
        if (row < rows && lane == 0) store(target, target_type, row, result);
    }
}
