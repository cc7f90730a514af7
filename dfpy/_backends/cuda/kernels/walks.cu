// The walk over N arrays with any strides, by packs of neighbours along the innermost axis.
// I is an integer type that holds every offset. With ARE_WHOLE, no row ends within a pack.

// Axes run from the innermost out, and strides count elements.
struct Layout {
    i64 rank, sizes[RANK], strides[RANK][N];

    __forceinline__ void advance(I index, I (&offsets)[N]) const {
#pragma unroll
        for (int axis = 0; axis < RANK; ++axis) {
            if (axis >= rank) break;
            const I place = axis + 1 < rank ? peel(index, sizes[axis]) : index;
#pragma unroll
            for (int n = 0; n < N; ++n) offsets[n] += place * I(strides[axis][n]);
        }
    }
};

struct Walk {
    i64 packs, packs_in_row, length, steps[N];
    Layout rows;

    // Moves on to that pack, and gives its width.
    __forceinline__ int advance(I pack, I (&offsets)[N]) const {
        const I column = PACK * (rows.rank ? peel(pack, packs_in_row) : pack);
#pragma unroll
        for (int n = 0; n < N; ++n) offsets[n] += column * I(steps[n]);
        rows.advance(pack, offsets);
        return ARE_WHOLE || I(length) - column >= PACK ? PACK : int(I(length) - column);
    }
};

template <class S> struct alignas(PACK * sizeof(S) < 16 ? PACK * sizeof(S) : 16) Pack {
    S items[PACK];
};

// What a kernel may take for granted of an array's step within a pack.
enum Step { ZERO, ONE, ANY };

template <Step KIND, class S> bool is_vector(const S* first, int width) {
    return KIND == ONE && width == PACK && u64(first) % alignof(Pack<S>) == 0;
}

template <Step KIND, class S> __forceinline__ Pack<S> load(const S* first, I step, int width) {
    if (is_vector<KIND>(first, width)) return *(const Pack<S>*)first;
    Pack<S> pack;
#pragma unroll
    for (int k = 0; k < PACK; ++k)
        pack.items[k] = first[KIND == ZERO || k >= width ? 0 : KIND == ONE ? k : k * step];
    return pack;
}

template <Step KIND, class S>
__forceinline__ void store(S* first, I step, int width, const Pack<S> pack) {
    if (is_vector<KIND>(first, width)) {
        *(Pack<S>*)first = pack;
        return;
    }
#pragma unroll
    for (int k = 0; k < PACK; ++k)
        if (k < width) first[k * step] = pack.items[k];
}
