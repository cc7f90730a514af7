// The Philox stream, as in _ops/random.py.

constexpr int WIDTH = 8 * sizeof(T);  // the bits that one number takes
constexpr int IN_BLOCK = 128 / WIDTH;

struct Block {
    unsigned words[4];

    Block(const i64* key, u64 number) {
        unsigned k0 = key[0], k1 = key[1], a = number, b = number >> 32, c = key[2], d = key[3];
#pragma unroll
        for (int round = 0; round < 10; ++round) {
            const u64 p = u64(a) * 0xD2511F53, q = u64(c) * 0xCD9E8D57;
            a = unsigned(q >> 32) ^ b ^ k0, b = q, c = unsigned(p >> 32) ^ d ^ k1, d = p;
            k0 += 0x9E3779B9, k1 += 0xBB67AE85;
        }
        words[0] = a, words[1] = b, words[2] = c, words[3] = d;
    }

    u64 bits(int k) const {
        return WIDTH == 32 ? words[k] : words[2 * k % 4] | u64(words[(2 * k + 1) % 4]) << 32;
    }

    // Keeps every bit near 0, where it makes the tails of a logarithm.
    double above_zero(int k) const { return T(((bits(k) >> 1) + 0.5) / (u64(1) << (WIDTH - 1))); }
};
