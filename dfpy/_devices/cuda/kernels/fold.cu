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
            i64 first[N] = {};
            grouping.kept.advance(group, first);
            const i64 leap = grouping.parts * team.lanes;
#pragma unroll 4
            for (i64 j = part * team.lanes + team.lane; j < grouping.count; j += leap) {
                i64 at[N];
#pragma unroll
                for (int n = 0; n < N; ++n) at[n] = first[n];
                grouping.reduced.advance(j, at);
                $terms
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
