// Which keys a query sees. An additive mask is of type T.

struct Problem {
    i64 queries, keys, sharing, is_causal;
    i64 mask_step;  // from one query's row of the first mask to the next's

    // How many keys a query sees.
    i64 seen_by(i64 query) const {
        const i64 count = is_causal ? keys - (queries - 1 - query) : keys;
        return count < 0 ? 0 : count;
    }
};

// A mask that is absent is null. `starts` says where each head's part begins.
#define MASKS \
    const T* bias, const bool* keep, const i64* starts, const bool* present, \
    const i64* present_starts
#define GIVEN_MASKS bias, keep, starts, present, present_starts

struct Query {
    i64 head, number, seen;
    const T* biases;
    const bool *keeps, *presents;

    Query(const Problem& p, i64 head, i64 number, MASKS)
        : head(head), number(number), seen(p.seen_by(number)) {
        const i64 first = bias || keep ? starts[head] + number * p.mask_step : 0;
        biases = bias ? bias + first : nullptr;
        keeps = keep ? keep + first : nullptr;
        presents = present ? present + present_starts[head] : nullptr;
    }

    bool sees(i64 key) const {
        return key < seen && (!keeps || keeps[key]) && (!presents || presents[key]) &&
               (!biases || biases[key] != -T(INF));
    }
};
