// The samplers, as in _ops/random.py.

constexpr double TURN = 6.283185307179586476925;

#define EACH_BLOCK(b, per_block) EACH(b, (size + (per_block) - 1) / (per_block))

KERNEL uniform(i64 size, const i64* key, i64 digits, S* result) {
    EACH_BLOCK(b, IN_BLOCK) {
        const Block block(key, b);
#pragma unroll
        for (int k = 0; k < IN_BLOCK; ++k)
            if (b * IN_BLOCK + k < size)
                result[b * IN_BLOCK + k] =
                    S(T(block.bits(k) >> (WIDTH - digits)) / T(i64(1) << digits));
    }
}

KERNEL normal(i64 size, const i64* key, S* result) {
    EACH_BLOCK(b, IN_BLOCK) {
        const Block block(key, b);
#pragma unroll
        for (int k = 0; k < IN_BLOCK; k += 2) {
            const double radius = sqrt(-2 * log(block.above_zero(k)));
            const double angle = TURN * (block.above_zero(k + 1) - 0.5);
            const i64 i = b * IN_BLOCK + k;
            if (i < size) result[i] = S(radius * cos(angle));
            if (i + 1 < size) result[i + 1] = S(radius * sin(angle));
        }
    }
}

KERNEL dropout(i64 size, const i64* key, const S* x, i64 least, double scale, S* result) {
    EACH_BLOCK(b, 4) {
        const Block block(key, b);
#pragma unroll
        for (int k = 0; k < 4; ++k) {
            const i64 i = 4 * b + k;
            if (i < size) result[i] = S(i64(block.words[k]) >= least ? T(x[i]) * T(scale) : T(0));
        }
    }
}

// Replaces each concentration by its sample. T must be double.
KERNEL log_gamma(i64 size, const i64* key, i64 tries, double* result) {
    EACH(i, size) {
        const double a = result[i], d = (a < 1 ? a + 1 : a) - 1.0 / 3;
        const bool is_valid = a > 0 && a < INF;
        double sample = is_valid ? log(d) : NOT_A_NUMBER;
        for (i64 attempt = 0; is_valid && attempt < tries; ++attempt) {
            const i64 first = 2 * (attempt * size + i);
            const Block pair(key, first), rest(key, first + 1);
            const double z = sqrt(-2 * log(pair.above_zero(0))) * cos(TURN * pair.above_zero(1));
            const double step = z / (3 * sqrt(d)), log_cube = 3 * log1p(step);
            const double bound = z * z / 2 + d * (log_cube - step * (3 + step * (3 + step)));
            if (log(rest.above_zero(0)) < bound) {
                sample = sample + log_cube + (a < 1 ? log(rest.above_zero(1)) / a : 0);
                break;
            }
        }
        result[i] = sample;
    }
}
