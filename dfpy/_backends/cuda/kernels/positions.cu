// Indices as checked positions, with -1 for none, and the lists of the picks of each position.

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

// Adding floats atomically would give other bits on each run. These four kernels instead give each
// position a stretch of `sorted`, which lists its picks in order. `counts` starts as zeros, and has
// one more element, for how much of `sorted` has been given out.

KERNEL draw_tickets(i64 count, const i64* positions, i64* counts, i64* tickets) {
    EACH(i, count)
        if (positions[i] >= 0) tickets[i] = atomicAdd((u64*)counts + positions[i], u64(1));
}

KERNEL give_stretches(i64 size, i64* counts, i64* starts) {
    EACH(p, size) starts[p] = counts[p] ? atomicAdd((u64*)counts + size, u64(counts[p])) : 0;
}

KERNEL list_picks(
    i64 count, const i64* positions, const i64* tickets, const i64* starts, i64* picks
) {
    EACH(i, count) if (positions[i] >= 0) picks[starts[positions[i]] + tickets[i]] = i;
}

KERNEL sort_picks(
    i64 count, const i64* positions, const i64* counts, const i64* starts, const i64* picks,
    i64* sorted
) {
    EACH(i, count) {
        if (positions[i] < 0) continue;
        const i64 start = starts[positions[i]], end = start + counts[positions[i]];
        i64 place = start;
        for (i64 j = start; j < end; ++j) place += picks[j] < i;
        sorted[place] = i;
    }
}
