// CUDA C++ for the host. Kernels are compiled after this, with no other header, as under NVRTC.

#define __global__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(threads)
#define __shared__ static  // blocks run one after another

struct Position { unsigned x; };
extern "C" {
extern Position threadIdx, blockIdx, gridDim;
void __syncthreads();
}

// Unlike a real shuffle, it needs every thread of the block.
template <class V> V __shfl_xor_sync(unsigned, V value, int reach) {
    static V values[1024];
    values[threadIdx.x] = value;
    __syncthreads();
    value = values[threadIdx.x ^ reach];
    __syncthreads();
    return value;
}

#define OF_ONE(name) \
    inline float name(float x) { return __builtin_##name##f(x); } \
    inline double name(double x) { return __builtin_##name(x); }
OF_ONE(sqrt) OF_ONE(floor) OF_ONE(ceil) OF_ONE(rint) OF_ONE(fabs) OF_ONE(exp) OF_ONE(log)
OF_ONE(expm1) OF_ONE(log1p) OF_ONE(sin) OF_ONE(cos) OF_ONE(tan)
inline float fabsf(float x) { return __builtin_fabsf(x); }
inline float copysign(float a, float b) { return __builtin_copysignf(a, b); }
inline double copysign(double a, double b) { return __builtin_copysign(a, b); }
inline float fmod(float a, float b) { return __builtin_fmodf(a, b); }
inline double fmod(double a, double b) { return __builtin_fmod(a, b); }
inline float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
inline double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }

inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
inline double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }

// Inline PTX becomes a call of the function with the instruction's name.
inline void cvt_rn_f16_f32(unsigned short& h, float x) { h = __builtin_bit_cast(unsigned short, _Float16(x)); }
inline void cvt_rn_f16_f64(unsigned short& h, double x) { h = __builtin_bit_cast(unsigned short, _Float16(x)); }
inline void cvt_f32_f16(float& x, unsigned short h) { x = __builtin_bit_cast(_Float16, h); }

typedef unsigned long long Word;
inline Word atomicExch(Word* at, Word value) { Word old = *at; *at = value; return old; }
inline Word atomicAdd(Word* at, Word value) { return atomicExch(at, *at + value); }
inline Word atomicCAS(Word* at, Word expected, Word value) { return atomicExch(at, *at == expected ? value : *at); }

// What a launch must pass: 0 for a pointer, then bool, i64, double, or a struct's size.
template <class A> constexpr long long kind_of = sizeof(A);
template <class A> constexpr long long kind_of<A*> = 0;
template <> constexpr long long kind_of<bool> = -1;
template <> constexpr long long kind_of<long long> = -2;
template <> constexpr long long kind_of<double> = -3;

template <class... A> int list_kinds(void (*)(A...), long long* kinds) {
    ((*kinds++ = kind_of<A>), ...);
    return sizeof...(A);
}

template <int... I> struct Places {};
template <class... A, int... I> void call_at(void (*kernel)(A...), void** given, Places<I...>) {
    kernel(*(A*)given[I]...);
}
template <class... A> void call(void (*kernel)(A...), void** given) {
    call_at(kernel, given, Places<__integer_pack(int(sizeof...(A)))...>());
}

#define ENTRY(name) \
    extern "C" int kinds_of_##name(long long* kinds) { return list_kinds(name, kinds); } \
    extern "C" void thread_of_##name(void** given) { call(name, given); }
