// Indices as checked positions, with -1 for none, and the runs that they make once sorted.

struct PerAxis {
    i64 of[6];
};

// The result counts in the `depth` axes that the indices pick from, which have those `sizes`.
KERNEL locate(
    i64 count, const i64* indices, i64 depth, const PerAxis sizes, i64 wraps,
    i64 has_padding, i64 padding, i64* fault, i64 site, i64* positions
) {
    EACH(i, count) {
        i64 position = 0;
        for (int n = 0; n < depth && position >= 0; ++n) {
            const i64 index = indices[i * depth + n];
            const i64 size = sizes.of[n];
            if (has_padding && index == padding) {
                position = -1;
            } else if (index >= size || index < (wraps ? -size : 0)) {
                report(fault, site, index, n);
                position = -1;
            } else {
                position = position * size + (index < 0 ? index + size : index);
            }
        }
        positions[i] = position;
    }
}

// Turns positions along one axis, whose stride is `inner`, into positions in the whole table. They
// have that `shape`, and `strides` are the table's, with 0 for that axis.
KERNEL flatten(
    i64 count, i64 rank, const PerAxis shape, const PerAxis strides, i64 inner, i64* positions
) {
    EACH(i, count) {
        if (positions[i] < 0) continue;
        i64 rest = i, position = positions[i] * inner;
        for (i64 n = rank - 1; n >= 0; --n) position += peel(rest, shape.of[n]) * strides.of[n];
        positions[i] = position;
    }
}

// What to sort by: -1 comes after every position.
KERNEL sort_keys(i64 count, i64 size, const i64* positions, S* keys) {
    EACH(i, count) keys[i] = S(positions[i] < 0 ? size : positions[i]);
}

// Where each position's picks start and stop in `order`. `runs` starts as zeros.
KERNEL find_runs(i64 count, const i64* positions, const i64* order, i64* runs) {
    EACH(i, count) {
        const i64 position = positions[order[i]];
        if (position < 0) continue;
        if (i == 0 || positions[order[i - 1]] != position) runs[2 * position] = i;
        if (i + 1 == count || positions[order[i + 1]] != position) runs[2 * position + 1] = i + 1;
    }
}
