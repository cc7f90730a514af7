KERNEL arange(i64 count, T start, T step, S* result) {
    EACH(i, count) result[i] = S(add(start, multiply(step, T(i))));
}
