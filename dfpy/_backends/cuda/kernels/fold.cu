// A program's outputs, combined over groups. A long group is cut into parts, for several blocks.

struct Grouping {
    i64 groups, lanes, step, tiles, parts;
    Layout kept;
    Walk walk;
};

KERNEL run(const Grouping grouping, double count, $parameters) {
    const Team team(grouping.lanes, grouping.step);
    const Walk& walk = grouping.walk;
    for (I block = blockIdx.x; block < grouping.tiles * grouping.parts; block += gridDim.x) {
        I part = block;
        const I group = peel(part, grouping.tiles) * team.in_block + team.number;
        T totals[TOTALS];
#pragma unroll
        for (int n = 0; n < TOTALS; ++n) totals[n] = Combine::start<T>();
        if (group < grouping.groups) {
            I first[N] = {}, at[N];
            grouping.kept.advance(group, first);
            const I leap = grouping.parts * team.lanes;
#pragma unroll 1
            for (I j = part * team.lanes + team.lane; j < I(walk.packs); j += leap) {
#pragma unroll
                for (int n = 0; n < N; ++n) at[n] = first[n];
                const int width = walk.advance(j, at);
                $loads
#pragma unroll
                for (int k = 0; k < PACK; ++k) {
                    if (k >= width) break;
                    $terms
                }
            }
        }
#pragma unroll
        for (int n = 0; n < TOTALS; ++n) totals[n] = team.combined<Combine>(totals[n]);
        if (group < grouping.groups && team.lane == 0) {
            const i64 place = i64(part) * grouping.groups + group;
            $finish
        }
    }
}
