// Searches in sorted indices.
#pragma once

#include "runs.cuh"

// The first place from `low` up to `high` that holds `wanted` or more, else `high`.
DEVICE i64 first_at_least(Address sorted, i64 type, i64 low, i64 high, i64 wanted) {
    while (low < high) {
        i64 middle = low + (high - low) / 2;
        if (load_index(sorted, type, middle) < wanted) low = middle + 1; else high = middle;
    }
    return low;
}

// The row of a stored entry. With it a thread can take an entry, whatever the rows' lengths.
DEVICE i64 row_of(Address indptr, i64 type, i64 rows, i64 entry) {
    return Runs{rows, indptr, type}.holding(entry);
}
