// Element-wise kernels for what cuSPARSE has no routine for.

#include "elements.cuh"

// ---- Dense arrays. Steps are in bytes. ----

// target = alpha source + beta target. A zero factor leaves its operand unread.
KERNEL assign(i64 rows, i64 columns,
              Address target, i64 target_type, i64 target_row_step, i64 target_column_step,
              Address source, i64 source_type, i64 source_row_step, i64 source_column_step,
              i64 conjugate, double alpha_re, double alpha_im, double beta_re, double beta_im) {
    FOR_EACH(i, rows * columns) {
        i64 row = rows == 1 ? 0 : i / columns, column = i - row * columns;
        Address to = target + row * target_row_step + column * target_column_step;
        Value value = whole(0);
        if (alpha_re != 0.0 || alpha_im != 0.0) {
            value = load(source + row * source_row_step + column * source_column_step, source_type, 0);
            if (conjugate) value.im = -value.im;
            value = times(value, alpha_re, alpha_im);
        }
        if (beta_re != 0.0 || beta_im != 0.0) {
            value = add(value, times(load(to, target_type, 0), beta_re, beta_im));
        }
        store(to, target_type, 0, value);
    }
}

// For misaligned or byte-swapped elements. `flip` is XORed into each byte's place in its element.
KERNEL copy_bytes(i64 rows, i64 columns, i64 size, i64 flip,
                  Address target, i64 target_row_step, i64 target_column_step,
                  Address source, i64 source_row_step, i64 source_column_step) {
    FOR_EACH(i, rows * columns) {
        i64 row = i / columns, column = i - row * columns;
        Address to = target + row * target_row_step + column * target_column_step;
        Address from = source + row * source_row_step + column * source_column_step;
        for (i64 byte = 0; byte < size; byte++) {
            AT(unsigned char, to, byte) = AT(unsigned char, from, byte ^ flip);
        }
    }
}

KERNEL count_up(i64 count, Address target, i64 type) {
    FOR_EACH(i, count) store(target, type, i, whole(i));
}

// target[i] = source[order[i]], or zero where order[i] is negative.
KERNEL gather(i64 count, Address target, i64 target_type, Address source, i64 source_type,
              Address order, i64 order_type, i64 conjugate) {
    FOR_EACH(i, count) {
        i64 from = load_index(order, order_type, i);
        Value value = whole(0);
        if (from >= 0) value = load(source, source_type, from);
        if (conjugate) value.im = -value.im;
        store(target, target_type, i, value);
    }
}

// target[i] = the sum of source[order[k]] for k from starts[i] up to starts[i + 1].
KERNEL sum_runs(i64 count, Address target, i64 target_type, Address source, i64 source_type,
                Address order, Address starts, i64 index_type) {
    FOR_EACH(i, count) {
        i64 end = load_index(starts, index_type, i + 1);
        Value sum = whole(0);
        for (i64 k = load_index(starts, index_type, i); k < end; k++) {
            sum = add(sum, load(source, source_type, load_index(order, index_type, k)));
        }
        store(target, target_type, i, sum);
    }
}

KERNEL divide(i64 count, Address values, i64 type, double divisor) {
    FOR_EACH(i, count) {
        Value value = load(values, type, i);
        store(values, type, i, number(value.re / divisor, value.im / divisor));
    }
}

// extremes = {least, greatest}. Unsigned values beyond i64 count as the largest i64.
KERNEL integer_range(i64 count, Address extremes, Address source, i64 type) {
    i64 least = LARGEST_I64, greatest = -LARGEST_I64 - 1;
    FOR_EACH(i, count) {
        i64 integer = load(source, type, i).whole;
        if (KIND(type) == 'u' && integer < 0) integer = LARGEST_I64;
        if (integer < least) least = integer;
        if (integer > greatest) greatest = integer;
    }
    ATOMIC_MIN(AT(i64, extremes, 0), least);
    ATOMIC_MAX(AT(i64, extremes, 1), greatest);
}

// ---- Searches. Each lowers `first` to the first index that fails. ----

KERNEL find_not_finite(i64 count, Address first, Address source, i64 type) {
    FOR_EACH(i, count) {
        if (!is_finite(load(source, type, i))) ATOMIC_MIN(AT(i64, first, 0), i);
    }
}

KERNEL find_difference(i64 count, Address first, Address a, i64 a_type, Address b, i64 b_type) {
    FOR_EACH(i, count) {
        if (load_index(a, a_type, i) != load_index(b, b_type, i)) ATOMIC_MIN(AT(i64, first, 0), i);
    }
}

KERNEL find_not_dominant(i64 count, Address first, Address lower, Address diagonal, Address upper,
                         i64 type) {
    FOR_EACH(i, count) {
        double others = modulus(load(lower, type, i)) + modulus(load(upper, type, i));
        if (!(modulus(load(diagonal, type, i)) > others)) ATOMIC_MIN(AT(i64, first, 0), i);
    }
}

KERNEL find_bad_pivot(i64 count, Address first, Address diagonal, i64 type, i64 needs_positive) {
    FOR_EACH(i, count) {
        Value pivot = load(diagonal, type, i);
        int usable = needs_positive ? pivot.re > 0.0 : pivot.re != 0.0 || pivot.im != 0.0;
        if (!usable || !is_finite(pivot)) ATOMIC_MIN(AT(i64, first, 0), i);
    }
}

// first = {a row that points out of bounds, a row that is not strictly rising}.
KERNEL find_bad_rows(i64 rows, Address first, Address indptr, Address indices, i64 index_type,
                     i64 columns, i64 entries) {
    FOR_EACH(row, rows) {
        i64 start = load_index(indptr, index_type, row), end = load_index(indptr, index_type, row + 1);
        int broken = start < 0 || end < start || end > entries, unsorted = 0;
        if ((row == 0 && start != 0) || (row == rows - 1 && end != entries)) broken = 1;
        for (i64 k = start, previous = -1; k < end && !broken; k++) {
            i64 column = load_index(indices, index_type, k);
            broken = column < 0 || column >= columns;
            unsorted |= column <= previous;
            previous = column;
        }
        if (broken) ATOMIC_MIN(AT(i64, first, 0), row);
        if (unsorted) ATOMIC_MIN(AT(i64, first, 1), row);
    }
}

// Passes only if the matrix consists of full, aligned blocks of size x size.
KERNEL find_not_blocked(i64 rows, Address first, Address indptr, Address indices, i64 size) {
    FOR_EACH(row, rows) {
        i64 start = AT(int, indptr, row), length = AT(int, indptr, row + 1) - start;
        i64 leader = row - row % size, leader_start = AT(int, indptr, leader);
        int fits = length % size == 0 && length == AT(int, indptr, leader + 1) - leader_start;
        for (i64 k = 0; k < length && fits; k++) {
            i64 corner = AT(int, indices, leader_start + k - k % size);
            fits = corner % size == 0 && AT(int, indices, start + k) == corner + k % size;
        }
        if (!fits) ATOMIC_MIN(AT(i64, first, 0), row);
    }
}

// ---- Sparse structure ----

// positions[row] = where the row's diagonal entry is stored, or -1.
KERNEL locate_diagonal(i64 count, Address positions, Address indptr, Address indices, i64 type) {
    FOR_EACH(row, count) {
        i64 low = load_index(indptr, type, row), end = load_index(indptr, type, row + 1), high = end;
        while (low < high) {
            i64 middle = low + (high - low) / 2;
            if (load_index(indices, type, middle) < row) low = middle + 1; else high = middle;
        }
        int found = low < end && load_index(indices, type, low) == row;
        store(positions, type, row, whole(found ? low : -1));
    }
}

KERNEL scale_at(i64 count, Address values, i64 type, Address positions, i64 index_type,
                double re, double im) {
    FOR_EACH(i, count) {
        i64 at = load_index(positions, index_type, i);
        store(values, type, at, times(load(values, type, at), re, im));
    }
}

// Of sorted rows that may repeat columns: how many distinct columns each has.
KERNEL count_distinct(i64 rows, Address counts, Address indptr, Address indices) {
    FOR_EACH(row, rows) {
        int start = AT(int, indptr, row), end = AT(int, indptr, row + 1), count = 0;
        for (int k = start; k < end; k++) {
            count += k == start || AT(int, indices, k) != AT(int, indices, k - 1);
        }
        AT(int, counts, row) = count;
    }
}

// Where each run of equal columns starts. Row `row` writes from distinct_indptr[row] on.
KERNEL locate_distinct(i64 rows, Address starts, Address distinct_indptr, Address indptr,
                       Address indices) {
    FOR_EACH(row, rows) {
        int start = AT(int, indptr, row), end = AT(int, indptr, row + 1);
        int next = AT(int, distinct_indptr, row);
        for (int k = start; k < end; k++) {
            if (k == start || AT(int, indices, k) != AT(int, indices, k - 1)) {
                AT(int, starts, next) = k;
                next++;
            }
        }
        if (row == rows - 1) AT(int, starts, next) = end;
    }
}

// Sliced ELL: each slice is column-major, and padding has the column -1.
KERNEL fill_slices(i64 padded_rows, i64 rows, i64 height, Address offsets, Address slice_columns,
                   Address slice_values, Address indptr, Address indices, Address values, i64 type) {
    FOR_EACH(row, padded_rows) {
        i64 k = 0, end = 0, slice_end = AT(int, offsets, row / height + 1);
        if (row < rows) {
            k = AT(int, indptr, row);
            end = AT(int, indptr, row + 1);
        }
        for (i64 to = AT(int, offsets, row / height) + row % height; to < slice_end; to += height, k++) {
            int column = -1;
            Value value = whole(0);
            if (k < end) {
                column = AT(int, indices, k);
                value = load(values, type, k);
            }
            AT(int, slice_columns, to) = column;
            store(slice_values, type, to, value);
        }
    }
}

// BSR, of a matrix that has passed find_not_blocked. The steps lay out one block.
KERNEL fill_blocks(i64 rows, i64 size, i64 row_step, i64 column_step, Address block_indptr,
                   Address block_indices, Address block_values, Address indptr, Address indices,
                   Address values, i64 type) {
    FOR_EACH(row, rows) {
        i64 start = AT(int, indptr, row), length = AT(int, indptr, row + 1) - start;
        i64 within = row % size, area = size * size, first = AT(int, indptr, row - within) / area;
        if (row == 0) AT(int, block_indptr, 0) = 0;
        if (within == 0) AT(int, block_indptr, row / size + 1) = (int)(first + length / size);
        for (i64 k = 0; k < length; k++) {
            i64 block = first + k / size;
            if (within == 0 && k % size == 0) {
                AT(int, block_indices, block) = (int)(AT(int, indices, start + k) / size);
            }
            store(block_values, type, block * area + within * row_step + k % size * column_step,
                  load(values, type, start + k));
        }
    }
}

// ---- Checks on cuSPARSE's results ----

// worst = the bits of {the largest residual over its row's sum of moduli, the largest |x|}. The
// bits of doubles that are not negative sort as the doubles do, with NaN last.
KERNEL tridiagonal_residual(i64 count, Address worst, i64 rows, Address lower, Address diagonal,
                            Address upper, Address b, Address x, i64 type) {
    i64 residual_bits = 0, solution_bits = 0;
    FOR_EACH(i, count) {
        i64 row = i % rows;
        Value residual = times(load(b, type, i), -1.0, 0.0);
        double size = 0.0;
        for (int side = row ? -1 : 0; side <= (row + 1 < rows); side++) {
            Value entry = load(side < 0 ? lower : side ? upper : diagonal, type, row);
            residual = add(residual, times(load(x, type, i + side), entry.re, entry.im));
            size += modulus(entry);
        }
        Bits ratio, magnitude;
        ratio.real = modulus(residual) / size;
        magnitude.real = modulus(load(x, type, i));
        i64 ratio_bits = ratio.bits & LARGEST_I64, magnitude_bits = magnitude.bits & LARGEST_I64;
        if (ratio_bits > residual_bits) residual_bits = ratio_bits;
        if (magnitude_bits > solution_bits) solution_bits = magnitude_bits;
    }
    ATOMIC_MAX(AT(i64, worst, 0), residual_bits);
    ATOMIC_MAX(AT(i64, worst, 1), solution_bits);
}

// Compares y with A x, worked out in double, within what rounding could explain. Rows whose terms
// pass `largest`, or are not finite, say nothing.
KERNEL find_wrong_rows(i64 rows, Address first, Address indptr, Address indices, i64 index_type,
                       Address values, i64 type, Address x, i64 x_type, Address y, i64 y_type,
                       double term_error, double result_error, double smallest, double largest) {
    FOR_EACH(row, rows) {
        i64 start = load_index(indptr, index_type, row), end = load_index(indptr, index_type, row + 1);
        Value error = times(load(y, y_type, row), -1.0, 0.0);
        double size = 0.0;
        for (i64 k = start; k < end; k++) {
            Value factor = load(x, x_type, load_index(indices, index_type, k));
            Value term = times(load(values, type, k), factor.re, factor.im);
            error = add(error, term);
            size += modulus(term);
        }
        double allowed = size * (term_error * (end - start) + result_error) + smallest * (end - start);
        if (size < largest && !(modulus(error) <= allowed)) ATOMIC_MIN(AT(i64, first, 0), row);
    }
}
