// A program at each element.

KERNEL run(const Walk walk, $parameters) {
    EACH(i, walk.packs) {
        I at[N] = {};
        const int width = walk.advance(I(i), at);
        $loads
#pragma unroll
        for (int k = 0; k < PACK; ++k) {
            $steps
        }
        $stores
    }
}
