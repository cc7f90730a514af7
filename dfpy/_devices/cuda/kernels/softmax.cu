// Softmax and cross entropy of contiguous rows. They are stored as S and computed in T.

struct Row {
    const S* items;
    T top;
    double total;

    // A row of -inf gets probabilities of 0.
    Row(const Team& team, const S* items, i64 length) : items(items) {
        top = Max::start<T>();
        EACH_COLUMN(j, length) top = Max::of(top, T(items[j]));
        top = team.combined<Max>(top);
        const bool is_masked = top == -INF;
        if (is_masked) top = 0;
        total = 0;
        EACH_COLUMN(j, length) total += weight(j);
        total = team.combined<Sum>(total);
        if (is_masked) total = 1;
    }

    T weight(i64 j) const { return exp(T(items[j]) - top); }
    double shifted(i64 j) const { return double(items[j]) - top; }
};

KERNEL softmax(i64 lanes, i64 rows, i64 columns, const S* x, i64 is_log, S* result) {
    const Team team(lanes);
    EACH_ROW(r, rows) {
        const i64 length = r < rows ? columns : 0, first = r * columns;
        const Row row(team, x + first, length);
        const T scale = T(is_log ? log(row.total) : 1 / row.total);
        EACH_COLUMN(j, length) result[first + j] =
            S(is_log ? T(x[first + j]) - row.top - scale : row.weight(j) * scale);
    }
}

KERNEL softmax_gradient(
    i64 lanes, i64 rows, i64 columns, const S* upstream, const S* softmax, i64 is_log, S* result
) {
    const Team team(lanes);
    EACH_ROW(r, rows) {
        const i64 length = r < rows ? columns : 0, first = r * columns;
        const S *g = upstream + first, *y = softmax + first;
        double total = 0;
        EACH_COLUMN(j, length) total += is_log ? T(g[j]) : T(g[j]) * T(y[j]);
        total = team.combined<Sum>(total);
        EACH_COLUMN(j, length) result[first + j] =
            S(is_log ? double(g[j]) - exp(T(y[j])) * total : double(y[j]) * (double(g[j]) - total));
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
                if (smoothing < 1) loss = (1 - smoothing) * (log(row.total) - row.shifted(label));
                if (smoothing > 0) loss += smoothing * (log(row.total) - mean);
                if (kept) loss /= *kept;
            }
            result[r] = loss;
        }
    }
}

KERNEL loss_gradient(
    i64 lanes, i64 rows, i64 classes, const S* logits, const i64* labels, const i64* kept,
    i64 ignored, double smoothing, const S* upstream, S* result
) {
    const Team team(lanes);
    const T scale = T(double(*upstream) / (kept ? *kept : rows));
    const T floor = T(smoothing / classes), peak = T(1 - smoothing + smoothing / classes);
    EACH_ROW(r, rows) {
        const i64 length = r < rows ? classes : 0, label = r < rows ? labels[r] : 0;
        const Row row(team, logits + r * classes, length);
        const bool counts = !(kept && label == ignored) && label >= 0 && label < classes;
        const T inverse = T(1 / row.total);
        EACH_COLUMN(j, length) result[r * classes + j] =
            S(counts ? (row.weight(j) * inverse - (j == label ? peak : floor)) * scale : T(0));
    }
}
