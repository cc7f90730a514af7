// Indices as checked positions, with -1 for none, and the lists of the picks of each position.

// The result counts in the `depth` axes that the indices pick from, whose sizes are s0 to s3.
KERNEL locate(
    i64 count, const i64* indices, i64 depth, i64 s0, i64 s1, i64 s2, i64 s3, i64 wraps,
    i64 has_padding, i64 padding, i64* fault, i64 site, i64* positions
) {
    EACH(i, count) {
        i64 position = 0;
        for (int n = 0; n < depth && position >= 0; ++n) {
            const i64 index = indices[i * depth + n];
            const i64 size = n == 0 ? s0 : n == 1 ? s1 : n == 2 ? s2 : s3;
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
// have the shape (any, s1, s2, s3), and t0 to t3 are the table's strides, with 0 for that axis.
KERNEL flatten(
    i64 count, i64 s1, i64 s2, i64 s3, i64 t0, i64 t1, i64 t2, i64 t3, i64 inner, i64* positions
) {
    EACH(i, count) {
        i64 p0 = i;
        const i64 p3 = peel(p0, s3), p2 = peel(p0, s2), p1 = peel(p0, s1);
        if (positions[i] >= 0)
            positions[i] = positions[i] * inner + p0 * t0 + p1 * t1 + p2 * t2 + p3 * t3;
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
