// Masked attention runs with zeros in place of each infinity and NaN, since 0 times NaN is NaN.
// These put them back in the results of the queries that see them, if any was `found`.

// Of an array of (batch, heads of keys, heads that share each, length, width).
struct Rows {
    i64 heads, width, strides[5];

    // `source` counts the batch and the heads of keys together.
    const S* at(const S* array, i64 source, i64 sharer, i64 row) const {
        const i64 head = peel(source, heads);
        return array + source * strides[0] + head * strides[1] + sharer * strides[2] +
               row * strides[3];
    }

    bool are_finite(const S* row) const {
        bool all = true;
        for (i64 c = 0; c < width; ++c) all = all && is_finite(T(row[c * strides[4]]));
        return all;
    }
};

enum Flaw { NONE, IN_VALUE, IN_KEY };

KERNEL find_flaws(
    i64 count, const bool* found, const Problem p, const Rows k, const S* keys, const Rows v,
    const S* values, u8* flaws
) {
    if (!*found) return;
    EACH(i, count) {
        i64 source = i;
        const i64 key = peel(source, p.keys);
        flaws[i] = !k.are_finite(k.at(keys, source, 0, key))     ? IN_KEY
                   : !v.are_finite(v.at(values, source, 0, key)) ? IN_VALUE
                                                                 : NONE;
    }
}

KERNEL restore_flaws(
    i64 count, const bool* found, const Problem p, MASKS, const u8* flaws, const Rows q,
    const S* queries, const Rows v, const S* values, const Rows o, S* results
) {
    if (!*found) return;
    EACH(i, count) {
        i64 source = i;
        const i64 number = peel(source, p.queries), head = source, sharer = peel(source, p.sharing);
        const Query query(p, head, number, GIVEN_MASKS);
        const bool is_sound = q.are_finite(q.at(queries, source, sharer, number));
        S* result = const_cast<S*>(o.at(results, source, sharer, number));
        bool is_lost = false;
        for (i64 j = 0; j < query.seen && !is_lost; ++j) {
            const u8 flaw = flaws[source * p.keys + j];
            if ((is_sound && flaw == NONE) || !query.sees(j)) continue;
            is_lost = !is_sound || flaw == IN_KEY;
            const S* value = v.at(values, source, 0, j);
            for (i64 c = 0; c < v.width; ++c) {
                const T term = is_lost ? T(NOT_A_NUMBER) : T(value[c * v.strides[4]]);
                S& element = result[c * o.strides[4]];
                if (!is_finite(term)) element = S(T(element) + term);
            }
        }
    }
}
