// Layer and RMS norm of contiguous F32 rows, whose squares cannot overflow a double.

KERNEL normalize(
    i64 lanes, i64 rows, i64 columns, const float* x, const W* weight, const B* bias, double eps,
    i64 is_centred, float* __restrict__ result, double* means, double* residuals,
    double* inverses
) {
    const Team team(lanes);
    EACH_ROW(r, rows) {
        const i64 length = r < rows ? columns : 0, first = r * columns;
        const double pivot = is_centred && length ? x[first] : 0;
        double total = 0, squares = 0;
        EACH_COLUMN(j, length) {
            const double distance = x[first + j] - pivot;
            total += distance;
            squares = fma(distance, distance, squares);
        }
        const double offset = is_centred ? team.combined<Sum>(total) / columns : 0;
        const double variance = team.combined<Sum>(squares) / columns - offset * offset;
        const double root = sqrt((variance < 0 ? 0 : variance) + eps);
        const double mean = pivot + offset, residual = (pivot - mean) + offset;
        const double inverse = root == 0 ? 0 : 1 / root;
        EACH_COLUMN(j, length) {
            const double score = (x[first + j] - mean - residual) * inverse;
            result[first + j] = float(fma(score, double(weight[j]), double(bias[j])));
        }
        if (r < rows && team.lane == 0) {
            means[r] = mean;
            residuals[r] = residual;
            inverses[r] = inverse;
        }
    }
}
