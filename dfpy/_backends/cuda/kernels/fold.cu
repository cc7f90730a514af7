// A program's outputs, combined over groups. A long group is cut into parts, for several blocks.

struct Grouping {
    i64 groups, count, lanes, step, tiles, parts;
    Layout kept, reduced;
};

KERNEL run(const Grouping grouping, double count, $parameters) {
    const Team team(grouping.lanes, grouping.step);
    for (i64 block = blockIdx.x; block < grouping.tiles * grouping.parts; block += gridDim.x) {
        i64 part = block;
        const i64 group = peel(part, grouping.tiles) * team.in_block + team.number;
        T totals[TOTALS];
#pragma unroll
        for (int n = 0; n < TOTALS; ++n) totals[n] = Combine::start<T>();
        if (group < grouping.groups) {
            i64 first[N] = {}, at[N];
            grouping.kept.advance(group, first);
            const i64 start = part * team.lanes + team.lane, leap = grouping.parts * team.lanes;
            const auto include = [&] {
                $terms
            };
            if (grouping.reduced.rank == 1) {  // with no division, several loads can be under way
#pragma unroll 4
                for (i64 j = start; j < grouping.count; j += leap) {
#pragma unroll
                    for (int n = 0; n < N; ++n)
                        at[n] = first[n] + j * grouping.reduced.strides[0][n];
                    include();
                }
            } else {
#pragma unroll 1
                for (i64 j = start; j < grouping.count; j += leap) {
#pragma unroll
                    for (int n = 0; n < N; ++n) at[n] = first[n];
                    grouping.reduced.advance(j, at);
                    include();
                }
            }
        }
#pragma unroll
        for (int n = 0; n < TOTALS; ++n) totals[n] = team.combined<Combine>(totals[n]);
        if (group < grouping.groups && team.lane == 0) {
            const i64 place = part * grouping.groups + group;
            $finish
        }
    }
}
