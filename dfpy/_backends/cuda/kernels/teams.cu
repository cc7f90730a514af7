// Threads of a block that share a group of elements. They combine in a fixed order, so that
// results are the same on every run.

struct Sum {
    template <class V> static V start() { return 0; }
    template <class V> static V of(V a, V b) { return add(a, b); }
};

struct Max {
    template <class V> static V start() { return -INF; }
    template <class V> static V of(V a, V b) { return a > b || a != a ? a : b; }
};

struct Min {
    template <class V> static V start() { return INF; }
    template <class V> static V of(V a, V b) { return a < b || a != a ? a : b; }
};

template <> inline i64 Max::start<i64>() { return -0x7FFFFFFFFFFFFFFF - 1; }
template <> inline i64 Min::start<i64>() { return 0x7FFFFFFFFFFFFFFF; }

constexpr int WARP = 32;

// `lanes` threads, `step` apart, which is 1 or the number of teams in a block.
struct Team {
    int lanes, step, in_block, lane, number;

    Team(i64 lanes, i64 step = 1) : lanes(lanes), step(step), in_block(THREADS / lanes) {
        lane = threadIdx.x / this->step % this->lanes;
        number = step == 1 ? threadIdx.x / this->lanes : threadIdx.x % this->step;
    }

    // Every thread of the block must call this. Each gets its own team's result.
    template <class Combine, class V> V combined(V value) const {
        __shared__ V values[THREADS];
        const int own = threadIdx.x;
        if (step == 1) {
            for (int reach = (lanes < WARP ? lanes : WARP) / 2; reach; reach /= 2)
                value = Combine::of(value, __shfl_xor_sync(~0u, value, reach));
            if (lanes <= WARP) return value;
        }
        values[own] = value;
        __syncthreads();
        const int first = own - lane * step, leap = step == 1 ? WARP : step;
        value = values[first];
        for (int at = leap; at < lanes * step; at += leap)
            value = Combine::of(value, values[first + at]);
        __syncthreads();
        return value;
    }
};

// The last teams of the last block get rows past the end, since they must still reach barriers.
#define EACH_ROW(row, rows) \
    for (i64 row = blockIdx.x * i64(team.in_block) + team.number; row - team.number < (rows); \
         row += gridDim.x * i64(team.in_block))
#define EACH_COLUMN(j, length) \
    _Pragma("unroll 4") for (i64 j = team.lane; j < (length); j += team.lanes)
