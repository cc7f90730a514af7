// Runs a kernel's threads as fibers, and stands in for cuBLAS.

#undef _FORTIFY_SOURCE  // which forbids a jump to another stack
#include <setjmp.h>
#include <ucontext.h>

constexpr unsigned MOST_THREADS = 1024, STACK_BYTES = 1 << 16;
enum State { RUNNING, AT_BARRIER, DONE };

static struct Fiber {
    jmp_buf resume;
    State state;
    bool is_started;
    alignas(64) char stack[STACK_BYTES];
} fibers[MOST_THREADS];
static jmp_buf scheduler;
static void (*body)(void**);
static void** arguments;

extern "C" {
struct { unsigned x; } threadIdx, blockIdx, gridDim;
}

static void pause_as(State state) {
    fibers[threadIdx.x].state = state;
    if (!_setjmp(fibers[threadIdx.x].resume)) _longjmp(scheduler, 1);
}

static void live() {
    for (;;) {
        body(arguments);
        pause_as(DONE);
    }
}

static __attribute__((noinline)) void resume(Fiber& fiber) {
    if (_setjmp(scheduler)) return;
    if (fiber.is_started) _longjmp(fiber.resume, 1);
    static ucontext_t context;
    fiber.is_started = true;
    getcontext(&context);
    context.uc_stack = {fiber.stack, 0, STACK_BYTES};
    makecontext(&context, live, 0);
    setcontext(&context);
}

extern "C" void __syncthreads() { pause_as(AT_BARRIER); }

// Blocks run backwards, and threads in an order that changes at each barrier, so that a race or a
// reliance on order shows. Gives 0 if only some of a block's threads reached a barrier.
extern "C" int run_grid(void (*thread)(void**), void** given, unsigned blocks, unsigned threads) {
    body = thread, arguments = given, gridDim.x = blocks;
    for (unsigned block = blocks; block--;) {
        blockIdx.x = block;
        for (unsigned round = 0, waiting = threads; waiting; ++round) {
            waiting = 0;
            for (unsigned n = 0; n < threads; ++n) {
                threadIdx.x = (round % 2 ? 77 * n + 5 : threads - 1 - n) % threads;
                resume(fibers[threadIdx.x]);
                waiting += fibers[threadIdx.x].state == AT_BARRIER;
            }
            if (waiting && waiting != threads) {
                for (Fiber& fiber : fibers) fiber.is_started = false;
                return 0;
            }
        }
    }
    return 1;
}

extern "C" {
long long last_compute_type, last_operand_type, last_stream, workspace;

int cublasCreate_v2(void** handle) { return *handle = fibers, 0; }
int cublasDestroy_v2(void*) { return 0; }
int cublasSetMathMode(void*, int) { return 0; }
int cublasSetStream_v2(void*, void* stream) { return last_stream = (long long)stream, workspace = 0; }
int cublasSetWorkspace_v2(void*, long long at, unsigned long) { return workspace = at, at % 256 ? 7 : 0; }
}

// A bfloat16: the upper half of a float, rounded to even.
struct Brain {
    unsigned short bits;
    explicit Brain(float x) {
        unsigned whole;
        __builtin_memcpy(&whole, &x, 4);
        bits = x != x ? 0x7FC0 : (whole + 0x7FFF + (whole >> 16 & 1)) >> 16;
    }
    operator float() const {
        const unsigned whole = unsigned(bits) << 16;
        float x;
        __builtin_memcpy(&x, &whole, 4);
        return x;
    }
};

struct Matrices {
    const void* first;
    long long leading, stride;
    bool is_transposed;

    template <class S> S& at(long long batch, long long i, long long j) const {
        return ((S*)first)[batch * stride + (is_transposed ? j + i * leading : i + j * leading)];
    }
};

template <class S, class T, class R = S>
int multiply(int batch, int m, int n, int k, const void* alpha, Matrices a, Matrices b, const void* beta, Matrices c) {
    for (int p = 0; p < batch; ++p)
        for (int j = 0; j < n; ++j)
            for (int i = 0; i < m; ++i) {
                double total = 0;
                for (int l = 0; l < k; ++l) total += double(a.at<S>(p, i, l)) * double(b.at<S>(p, l, j));
                R& result = c.at<R>(p, i, j);
                result = R(*(T*)alpha * total + (*(T*)beta ? *(T*)beta * T(result) : 0));
            }
    return 0;
}

// Column-major, with the checks and the statuses that cuBLAS documents.
extern "C" int cublasGemmStridedBatchedEx(
    void* handle, int transa, int transb, int m, int n, int k, const void* alpha,
    const void* A, int Atype, int lda, long long strideA,
    const void* B, int Btype, int ldb, long long strideB, const void* beta,
    void* C, int Ctype, int ldc, long long strideC, int batch, int computeType, int algo
) {
    constexpr int NOT_INITIALIZED = 1, INVALID_VALUE = 7, NOT_SUPPORTED = 15;
    if (handle != fibers || !workspace) return NOT_INITIALIZED;
    if (lda < 1 || lda < (transa ? k : m) || ldb < 1 || ldb < (transb ? n : k) || ldc < m) return INVALID_VALUE;
    if (Atype != Btype || algo != -1) return NOT_SUPPORTED;
    last_compute_type = computeType, last_operand_type = Atype;
    const Matrices a{A, lda, strideA, transa == 1}, b{B, ldb, strideB, transb == 1}, c{C, ldc, strideC, false};
    if (Atype == 14 && Ctype == 0 && computeType == 68)
        return multiply<Brain, float, float>(batch, m, n, k, alpha, a, b, beta, c);
    if (Atype == 2 && Ctype == 0 && computeType == 68)
        return multiply<_Float16, float, float>(batch, m, n, k, alpha, a, b, beta, c);
    if (Atype != Ctype) return NOT_SUPPORTED;
    if (Ctype == 0 && (computeType == 68 || computeType == 77))
        return multiply<float, float>(batch, m, n, k, alpha, a, b, beta, c);
    if (Ctype == 1 && computeType == 70) return multiply<double, double>(batch, m, n, k, alpha, a, b, beta, c);
    if (Ctype == 14 && computeType == 68) return multiply<Brain, float>(batch, m, n, k, alpha, a, b, beta, c);
    if (Ctype == 2 && computeType == 68) return multiply<_Float16, float>(batch, m, n, k, alpha, a, b, beta, c);
    return NOT_SUPPORTED;
}
