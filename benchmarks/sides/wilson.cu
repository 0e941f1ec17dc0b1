// The Wilson hop onto the even sites, in the layout of cthreads.lattice: tiles of 32 sites,
// interleaved by 16 bytes, and two rows of each link. `real` and BLOCK are defined by the caller.

struct Complex { real re, im; };
constexpr int TILE = 32, WIDTH = 16 / sizeof(Complex);
struct __align__(16) Chunk { Complex z[WIDTH]; };

__device__ Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
__device__ Complex operator*(real a, Complex b) { return {a * b.re, a * b.im}; }
__device__ Complex conj(Complex a) { return {a.re, -a.im}; }
__device__ Complex operator*(Complex a, Complex b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}
__device__ Complex mad(Complex a, Complex b, Complex c) {
    return {c.re + a.re * b.re - a.im * b.im, c.im + a.re * b.im + a.im * b.re};
}

// i to the power `turns`, times z.
__device__ Complex turned(int turns, Complex z) {
    if (turns & 1) z = {-z.im, z.re};
    return turns & 2 ? Complex{-z.re, -z.im} : z;
}

template <int NUMBERS, int COUNT>
__device__ void load(const Chunk* __restrict__ field, unsigned site, int first, Complex* out) {
    field += site / TILE * (NUMBERS / WIDTH * TILE) + site % TILE + first / WIDTH * TILE;
#pragma unroll
    for (int k = 0; k < COUNT / WIDTH; k++) {
        Chunk chunk = field[k * TILE];
#pragma unroll
        for (int j = 0; j < WIDTH; j++) out[k * WIDTH + j] = chunk.z[j];
    }
}

extern "C" __global__ __launch_bounds__(BLOCK) void hop(
    unsigned X, unsigned Y, unsigned Z, unsigned T, real t_boundary,
    const Chunk* __restrict__ even, const Chunk* __restrict__ odd,
    const Chunk* __restrict__ psi, Chunk* __restrict__ out
) {
    // Each row of a gamma matrix has one entry: its column, and its power of i.
    constexpr int COLUMN[4][4] = {{3, 2, 1, 0}, {3, 2, 1, 0}, {2, 3, 0, 1}, {2, 3, 0, 1}};
    constexpr int TURNS[4][4] = {{1, 1, 3, 3}, {2, 0, 0, 2}, {1, 3, 3, 1}, {0, 0, 0, 0}};
    const unsigned i = blockIdx.x * BLOCK + threadIdx.x, pairs = T / 2;
    if (i >= X * Y * Z * pairs) return;
    const unsigned z = i / pairs % Z, y = i / pairs / Z % Y, x = i / pairs / Z / Y;
    const unsigned site[4] = {x, y, z, i % pairs * 2 + (x + y + z) % 2}, size[4] = {X, Y, Z, T};
    Complex total[12] = {};
#pragma unroll
    for (int direction = 0; direction < 8; direction++) {
        const int mu = direction / 2, back = direction % 2, minus = back ? 0 : 2;
        const bool wraps = site[mu] == (back ? 0 : size[mu] - 1);
        unsigned at[4] = {site[0], site[1], site[2], site[3]};
        at[mu] = back ? (wraps ? size[mu] : at[mu]) - 1 : wraps ? 0 : at[mu] + 1;
        const unsigned near = ((at[0] * Y + at[1]) * Z + at[2]) * pairs + at[3] / 2;
        Complex p[12], u[9];
        load<12, 12>(psi, near, 0, p);
        load<24, 6>(back ? odd : even, back ? near : i, 6 * mu, u);
#pragma unroll
        for (int c = 0; c < 3; c++) {
            const int a = (c + 1) % 3, b = (c + 2) % 3;
            u[6 + c] = conj(mad(turned(2, u[b]), u[3 + a], u[a] * u[3 + b]));
        }
#pragma unroll
        for (int s = 0; s < 2; s++) {
            const int other = COLUMN[mu][s];
            Complex half[3];
#pragma unroll
            for (int c = 0; c < 3; c++) {
                half[c] = p[3 * s + c] + turned(TURNS[mu][s] + minus, p[3 * other + c]);
                if (mu == 3) half[c] = (wraps ? t_boundary : real(1)) * half[c];
            }
#pragma unroll
            for (int c = 0; c < 3; c++) {
                auto entry = [&](int k) { return back ? conj(u[3 * k + c]) : u[3 * c + k]; };
                Complex v = mad(entry(2), half[2], mad(entry(1), half[1], entry(0) * half[0]));
                total[3 * s + c] = total[3 * s + c] + v;
                total[3 * other + c] = total[3 * other + c] + turned(TURNS[mu][other] + minus, v);
            }
        }
    }
    out += i / TILE * (12 / WIDTH * TILE) + i % TILE;
#pragma unroll
    for (int k = 0; k < 12 / WIDTH; k++) {
        Chunk chunk;
#pragma unroll
        for (int j = 0; j < WIDTH; j++) chunk.z[j] = total[k * WIDTH + j];
        out[k * TILE] = chunk;
    }
}
