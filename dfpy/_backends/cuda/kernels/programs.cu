// The expression language's primitives.

inline float magnitude(float x) { return fabsf(x); }
inline double magnitude(double x) { return fabs(x); }
template <class Whole> Whole magnitude(Whole x) { return x < 0 ? negative(x) : x; }

// Only huge angles come here. In float, CUDA's own functions may be off by 4 ulp.
template <class V> __noinline__ V library_sin(V x) { return V(sin(double(x))); }
template <class V> __noinline__ V library_cos(V x) { return V(cos(double(x))); }
template <class V> __noinline__ V library_tan(V x) { return V(tan(double(x))); }

inline unsigned bits_of(float x) { return __float_as_uint(x); }
inline u64 bits_of(double x) { return __double_as_longlong(x); }
inline float with_bits(unsigned bits) { return __uint_as_float(bits); }
inline double with_bits(u64 bits) { return __longlong_as_double(bits); }

template <class V> struct Format {
    static constexpr int fraction = sizeof(V) == 4 ? 23 : 52;
    static constexpr int bias = sizeof(V) == 4 ? 127 : 1023;
    static constexpr V unit = V(i64(1) << fraction);
    static constexpr V root_half = V(0.70710678118654752440);
};

template <class V> V power_of_two(V n) {
    typedef Format<V> F;
    return with_bits(bits_of(n + (V(1.5) * F::unit + F::bias)) << F::fraction);
}

// Moves the bit patterns so that the exponent field steps up at sqrt(2), and not at 2.
template <class V> auto rebased(V x) {
    return bits_of(x) - bits_of(Format<V>::root_half) + bits_of(V(1));
}

template <class V> V significand_of(V x) {
    typedef Format<V> F;
    const auto mask = (decltype(rebased(x))(1) << F::fraction) - 1;
    return with_bits((rebased(x) & mask) + bits_of(F::root_half));
}

template <class V> V exponent_of(V x) {
    typedef Format<V> F;
    return with_bits((rebased(x) >> F::fraction) | bits_of(F::unit)) - (F::unit + F::bias);
}
