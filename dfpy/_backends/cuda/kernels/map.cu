// A program at each element. A thread takes PACK neighbours along the innermost axis.

template <class S> struct alignas(PACK * sizeof(S) < 16 ? PACK * sizeof(S) : 16) Pack {
    S items[PACK];
};

template <class S> bool is_whole_pack(const S* first, i64 step, int width) {
    return step == 1 && width == PACK && u64(first) % alignof(Pack<S>) == 0;
}

template <class S> __forceinline__ Pack<S> load(const S* first, i64 step, int width) {
    if (is_whole_pack(first, step, width)) return *(const Pack<S>*)first;
    Pack<S> pack;
#pragma unroll
    for (int k = 0; k < PACK; ++k) pack.items[k] = first[k < width ? k * step : 0];
    return pack;
}

template <class S> __forceinline__ void store(S* first, i64 step, int width, const Pack<S> pack) {
    if (is_whole_pack(first, step, width)) {
        *(Pack<S>*)first = pack;
        return;
    }
#pragma unroll
    for (int k = 0; k < PACK; ++k)
        if (k < width) first[k * step] = pack.items[k];
}

struct Walk {
    i64 packs, packs_in_row, length, steps[N];
    Layout rows;
};

KERNEL run(const Walk walk, $parameters) {
    EACH(i, walk.packs) {
        i64 row = i, at[N];
        const i64 column = PACK * (walk.rows.rank ? peel(row, walk.packs_in_row) : i);
        const int width = walk.length - column < PACK ? int(walk.length - column) : PACK;
#pragma unroll
        for (int n = 0; n < N; ++n) at[n] = column * walk.steps[n];
        walk.rows.advance(row, at);
        $loads
#pragma unroll
        for (int k = 0; k < PACK; ++k) {
            $steps
        }
        $stores
    }
}
