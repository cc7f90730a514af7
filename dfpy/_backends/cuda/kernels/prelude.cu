// What every kernel is compiled with. There are no headers, so NVRTC needs no CUDA toolkit.

typedef long long i64;
typedef unsigned long long u64;
typedef signed char i8;
typedef unsigned char u8;

#define KERNEL extern "C" __global__ void __launch_bounds__(THREADS)
// Most threads go round once, so unrolling would only cost time.
#define EACH(i, count) \
    _Pragma("unroll 1") \
    for (i64 i = blockIdx.x * i64(THREADS) + threadIdx.x; i < (count); \
         i += gridDim.x * i64(THREADS))
#define INF __longlong_as_double(0x7FF0000000000000)
#define NOT_A_NUMBER __longlong_as_double(0x7FF8000000000000)

struct Half {
    unsigned short bits;

    Half() = default;
    explicit Half(float x) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x)); }
    explicit Half(double x) { asm("cvt.rn.f16.f64 %0, %1;" : "=h"(bits) : "d"(x)); }
    template <class Whole> explicit Half(Whole x) : Half(double(x)) {}

    operator float() const {
        float x;
        asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
        return x;
    }
};

// The upper half of a float. Only GPUs from 2020 on convert it themselves.
struct BFloat16 {
    unsigned short bits;
    BFloat16() = default;
    explicit BFloat16(float x) {
        const unsigned whole = __float_as_uint(x);
        bits = x != x ? 0x7FC0 : (whole + 0x7FFF + (whole >> 16 & 1)) >> 16;
    }
    template <class Other> explicit BFloat16(Other x) : BFloat16(float(x)) {}
    operator float() const { return __uint_as_float(unsigned(bits) << 16); }
};

// Integers wrap round, which C++ promises only of unsigned ones.
template <class V> V add(V a, V b) { return a + b; }
template <class V> V subtract(V a, V b) { return a - b; }
template <class V> V multiply(V a, V b) { return a * b; }
template <class V> V negative(V x) { return -x; }
inline i64 add(i64 a, i64 b) { return u64(a) + u64(b); }
inline i64 subtract(i64 a, i64 b) { return u64(a) - u64(b); }
inline i64 multiply(i64 a, i64 b) { return u64(a) * u64(b); }
inline i64 negative(i64 x) { return 0 - u64(x); }
inline int add(int a, int b) { return unsigned(a) + unsigned(b); }
inline int subtract(int a, int b) { return unsigned(a) - unsigned(b); }
inline int multiply(int a, int b) { return unsigned(a) * unsigned(b); }
inline int negative(int x) { return 0 - unsigned(x); }

// Each gives a V, where C++ would promote a narrow integer to an int.
template <class V> V bitwise_and(V a, V b) { return a & b; }
template <class V> V bitwise_or(V a, V b) { return a | b; }
template <class V> V bitwise_xor(V a, V b) { return a ^ b; }
template <class V> V left_shift(V a, V count) { return u64(a) << count; }
template <class V> V right_shift(V a, V count) { return a >> count; }
template <class V> V truncated_quotient(V a, V b) { return b ? a / b : 0; }

// Takes the place along the innermost axis out of a row-major index.
inline i64 peel(i64& index, i64 size) {
    const i64 whole = index;
    index = u64(index) / u64(size);
    return whole - index * size;
}

inline int peel(int& index, i64 size) {
    const int whole = index;
    index = unsigned(index) / unsigned(size);
    return whole - index * int(size);
}

template <class V> bool is_finite(V x) { return x - x == 0; }

// Keeps the first index that was out of range, until the host reads it.
inline void report(i64* fault, i64 site, i64 index, i64 coordinate) {
    if (atomicCAS((u64*)fault, u64(0), u64(site)) == 0) {
        fault[1] = index;
        fault[2] = coordinate;
    }
}
