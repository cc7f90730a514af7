// What lies between attention's products. Scores are T, and the products' operands are S.
// A matrix of scores has a row for each query and each of the heads that share a head of keys.

// Of the queries from `start` on, against the first `columns` keys.
struct Scores {
    i64 start, rows, columns, leading;  // `rows` in each matrix

    Query query_at(const Problem& p, i64 row, MASKS) const {
        i64 place = peel(row, rows);
        const i64 head = row * p.sharing + peel(place, p.sharing);
        return Query(p, head, start + place, GIVEN_MASKS);
    }
};

// A query that sees nothing gets weights of 0.
struct Softmax {
    const Query& query;
    const T* scores;
    T top, total, inverse;

    Softmax(const Team& team, const Query& query, const T* scores, i64 length)
        : query(query), scores(scores), top(-INF), total(0) {
        EACH_COLUMN(j, length) top = Max::of(top, score(j));
        top = team.combined<Max>(top);
        if (top == -T(INF)) top = 0;
        EACH_COLUMN(j, length) total += exp(score(j) - top);
        total = team.combined<Sum>(total);
        inverse = total == 0 ? 0 : 1 / total;
    }

    T score(i64 j) const {
        return !query.sees(j) ? -T(INF) : query.biases ? scores[j] + query.biases[j] : scores[j];
    }
    T weight(i64 j) const { return exp(score(j) - top) * inverse; }
};

// Each `block` queries have a key of their own, and number their scores as one array.
#define DROPOUT const i64* seeds, i64 block, i64 least, double scale

struct Dropping {
    const i64* seed = nullptr;
    i64 first = 0, least;
    T scale;

    Dropping(const Problem& p, const Query& query, DROPOUT) : least(least), scale(scale) {
        if (!seeds) return;
        const i64 start = query.number / block * block;
        const i64 stop = start + block < p.queries ? start + block : p.queries;
        seed = seeds + 4 * (start / block);
        first = (query.head * (stop - start) + query.number - start) * p.seen_by(stop - 1);
    }

    T of(T x, i64 j) const { return !seed ? x : is_kept(seed, first + j, least) ? x * scale : 0; }

    static __noinline__ bool is_kept(const i64* seed, i64 place, i64 least) {
        return i64(Block(seed, place / 4).words[place % 4]) >= least;
    }
};

// `weights` may be `scores`.
KERNEL weigh(
    i64 lanes, i64 rows, const Problem p, const Scores s, MASKS, DROPOUT, const T* scores,
    S* weights
) {
    const Team team(lanes);
    EACH_ROW(r, rows) {
        const i64 length = r < rows ? s.columns : 0, first = r * s.leading;
        const Query query = s.query_at(p, r < rows ? r : 0, GIVEN_MASKS);
        const Softmax softmax(team, query, scores + first, length);
        const Dropping dropping(p, query, seeds, block, least, scale);
        EACH_COLUMN(j, length) weights[first + j] = S(dropping.of(softmax.weight(j), j));
    }
}

// `grads` are the weights' gradients, and become the scores'. `slopes` are those as S.
// `weights` may be `scores`, and `slopes` may be `grads`.
KERNEL weigh_back(
    i64 lanes, i64 rows, const Problem p, const Scores s, MASKS, DROPOUT, const T* scores,
    T* grads, i64 keeps_grads, S* weights, S* slopes
) {
    const Team team(lanes);
    EACH_ROW(r, rows) {
        const i64 length = r < rows ? s.columns : 0, first = r * s.leading;
        const Query query = s.query_at(p, r < rows ? r : 0, GIVEN_MASKS);
        const Softmax softmax(team, query, scores + first, length);
        const Dropping dropping(p, query, seeds, block, least, scale);
        T mean = 0;
        EACH_COLUMN(j, length) mean += softmax.weight(j) * dropping.of(grads[first + j], j);
        mean = team.combined<Sum>(mean);
        EACH_COLUMN(j, length) {
            const T weight = softmax.weight(j), factor = dropping.of(1, j);
            const T slope = weight * (factor * grads[first + j] - mean);
            weights[first + j] = S(weight * factor);
            slopes[first + j] = S(slope);
            if (keeps_grads) grads[first + j] = slope;
        }
    }
}
