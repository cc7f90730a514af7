// Moves slices between a table (outer, size, inner) and its picks (outer, count, inner).

KERNEL gather(
    i64 elements, i64 size, i64 count, i64 inner, const S* table, const i64* positions, S* picked
) {
    EACH(i, elements) {
        i64 outer = i;
        const i64 column = peel(outer, inner), position = positions[peel(outer, count)];
        picked[i] = position < 0 ? S(0) : table[(outer * size + position) * inner + column];
    }
}

KERNEL scatter(
    i64 elements, i64 size, i64 count, i64 inner, const S* picked, const i64* counts,
    const i64* starts, const i64* sorted, S* table
) {
    EACH(i, elements) {
        i64 outer = i;
        const i64 column = peel(outer, inner), position = peel(outer, size);
        T total = 0;
        for (i64 j = starts[position], end = j + counts[position]; j < end; ++j)
            total = add(total, T(picked[(outer * count + sorted[j]) * inner + column]));
        table[i] = S(total);
    }
}

// The slice at `target` is a weighted sum over the taps from starts[target] to starts[target + 1].
KERNEL resample(
    i64 elements, i64 size, i64 count, i64 inner, const S* table, const i64* starts,
    const i64* sources, const T* weights, S* picked
) {
    EACH(i, elements) {
        i64 outer = i;
        const i64 column = peel(outer, inner), target = peel(outer, count);
        T total = 0;
        for (i64 j = starts[target]; j < starts[target + 1]; ++j)
            total += weights[j] * T(table[(outer * size + sources[j]) * inner + column]);
        picked[i] = S(total);
    }
}
