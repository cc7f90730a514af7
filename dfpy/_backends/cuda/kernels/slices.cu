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

// Adding floats atomically would give other bits on each run. So `order` lists the picks by
// position, and each thread adds up one column of a stretch of that list.
inline T plus_picks(T total, const S* column, i64 inner, const i64* order, i64 start, i64 stop) {
#pragma unroll 8
    for (i64 j = start; j < stop; ++j) total = add(total, T(column[order[j] * inner]));
    return total;
}

// The sums of the chunks of `order` that lie within one position's run, so that a position which
// many picks share is not left to one thread.
KERNEL sum_chunks(
    i64 elements, i64 count, i64 inner, i64 chunk, const S* picked, const i64* order,
    const i64* positions, T* sums
) {
    EACH(i, elements) {
        i64 outer = i;
        const i64 column = peel(outer, inner), start = chunk * peel(outer, count / chunk);
        const i64 position = positions[order[start]];
        if (position < 0 || position != positions[order[start + chunk - 1]]) continue;
        const S* picks = picked + outer * count * inner + column;
        sums[i] = plus_picks(0, picks, inner, order, start, start + chunk);
    }
}

KERNEL scatter(
    i64 elements, i64 size, i64 count, i64 inner, i64 chunk, const S* picked, const i64* order,
    const i64* runs, const T* sums, S* table
) {
    EACH(i, elements) {
        i64 outer = i;
        const i64 column = peel(outer, inner), position = peel(outer, size);
        const S* picks = picked + outer * count * inner + column;
        i64 start = runs[2 * position], stop = runs[2 * position + 1];
        T total = 0;
        if (stop - start >= chunk) {
            const i64 first = (start + chunk - 1) / chunk, last = stop / chunk;
            total = plus_picks(total, picks, inner, order, start, first * chunk);
            for (i64 j = first; j < last; ++j)
                total = add(total, sums[(outer * (count / chunk) + j) * inner + column]);
            start = last * chunk;
        }
        table[i] = S(plus_picks(total, picks, inner, order, start, stop));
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
