// Softmax and cross entropy of contiguous rows. They are stored as S and computed in T.

struct Row {
    const S* items;
    T top;
    double total, excess;  // the sum of the weights, and that less 1

    // A row of -inf gets probabilities of 0.
    Row(const Team& team, const S* items, i64 length) : items(items) {
        top = Max::start<T>();
        EACH_COLUMN(j, length) top = Max::of(top, T(items[j]));
        top = team.combined<Max>(top);
        const bool is_masked = top == -INF;
        if (is_masked) top = 0;
        // The largest weight is 1, and would round the others away.
        i64 ones = 0;
        double smaller = 0;
        EACH_COLUMN(j, length) {
            const T w = weight(j);
            ones += w == 1;
            smaller += w == 1 ? 0 : w;
        }
        ones = team.combined<Sum>(ones);
        smaller = team.combined<Sum>(smaller);
        excess = is_masked ? 0 : (ones - 1) + smaller;
        total = 1 + excess;
    }

    T weight(i64 j) const { return exp(T(items[j]) - top); }
    double shifted(i64 j) const { return double(items[j]) - top; }
};

KERNEL softmax(i64 lanes, i64 rows, i64 columns, const S* x, i64 is_log, S* __restrict__ result) {
    const Team team(lanes);
    EACH_ROW(r, rows) {
        const i64 length = r < rows ? columns : 0, first = r * columns;
        const Row row(team, x + first, length);
        const T scale = T(is_log ? log1p(row.excess) : 1 / row.total);
        EACH_COLUMN(j, length) result[first + j] =
            S(is_log ? T(x[first + j]) - row.top - scale : row.weight(j) * scale);
    }
}

KERNEL softmax_gradient(
    i64 lanes, i64 rows, i64 columns, const S* grad, const S* softmax, i64 is_log,
    S* __restrict__ result
) {
    const Team team(lanes);
    EACH_ROW(r, rows) {
        const i64 length = r < rows ? columns : 0, first = r * columns;
        const S *g = grad + first, *y = softmax + first;
        double total = 0;
        EACH_COLUMN(j, length) total += is_log ? T(g[j]) : T(g[j]) * T(y[j]);
        total = team.combined<Sum>(total);
        EACH_COLUMN(j, length) {
            const double share = double(g[j]) - total;
            // Near 0, exp would round away how far the probability is from 1.
            result[first + j] = S(
                !is_log ? double(y[j]) * share
                : T(y[j]) > T(-0.25) ? share - expm1(T(y[j])) * total
                : double(g[j]) - exp(T(y[j])) * total);
        }
    }
}

// `kept` is null, or counts the labels that are not `ignored`, and then divides each loss.
KERNEL losses(
    i64 lanes, i64 rows, i64 classes, const S* logits, const i64* labels, const i64* kept,
    i64 ignored, double smoothing, i64* fault, i64 site, double* result
) {
    const Team team(lanes);
    EACH_ROW(r, rows) {
        const i64 length = r < rows ? classes : 0;
        const Row row(team, logits + r * classes, length);
        double mean = 0;
        if (smoothing > 0) {
            EACH_COLUMN(j, length) mean += row.shifted(j) / classes;
            mean = team.combined<Sum>(mean);
        }
        if (r < rows && team.lane == 0) {
            const i64 label = labels[r];
            const bool is_ignored = kept && label == ignored;
            double loss = 0;
            if (!is_ignored && (label < 0 || label >= classes)) {
                report(fault, site, label, 0);
            } else if (!is_ignored) {
                // A term with no weight is left out, since it may be infinite.
                if (smoothing < 1) loss = (1 - smoothing) * (log1p(row.excess) - row.shifted(label));
                if (smoothing > 0) loss += smoothing * (log1p(row.excess) - mean);
                if (kept) loss /= *kept;
            }
            result[r] = loss;
        }
    }
}

// With `by_row`, `grad` has an element for each row, and is not that of their mean.
KERNEL loss_gradient(
    i64 lanes, i64 rows, i64 classes, const S* logits, const i64* labels, const i64* kept,
    i64 ignored, double smoothing, i64 by_row, const S* grad, S* __restrict__ result
) {
    const Team team(lanes);
    const T share = by_row ? T(0) : T(double(*grad) / (kept ? *kept : rows));
    const T floor = T(smoothing / classes);
    EACH_ROW(r, rows) {
        const i64 length = r < rows ? classes : 0, label = r < rows ? labels[r] : 0;
        const Row row(team, logits + r * classes, length);
        const bool counts = !(kept && label == ignored) && label >= 0 && label < classes;
        const T inverse = T(1 / row.total), scale = by_row && r < rows ? T(grad[r]) : share;
        EACH_COLUMN(j, length) {
            const T w = row.weight(j);
            const T error = j == label ? T((double(w) - 1 - row.excess) / row.total + smoothing)
                                       : w * inverse;
            result[r * classes + j] = S(counts ? (error - floor) * scale : T(0));
        }
    }
}
