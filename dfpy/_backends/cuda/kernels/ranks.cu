// Integers that sort as the elements do, with NaN as the largest and the two zeros as equal.

inline i64 rank_of(i64 x) { return x; }

inline i64 rank_of(double x) {
    constexpr i64 MOST = 0x7FFFFFFFFFFFFFFF;
    const i64 bits = __double_as_longlong(x);
    return x != x ? MOST : bits < 0 ? -(bits & MOST) : bits;
}

KERNEL ranks(i64 count, const S* x, i64 is_descending, i64* result) {
    EACH(i, count) result[i] = is_descending ? ~rank_of(T(x[i])) : rank_of(T(x[i]));
}
