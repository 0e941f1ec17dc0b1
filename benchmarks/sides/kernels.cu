// The examples' kernels, statement for statement. Their constants come in as macros.
#define KERNEL extern "C" __global__ void
#define GLOBAL(axis) int(blockIdx.axis * blockDim.axis + threadIdx.axis)
typedef const float *__restrict__ In;
typedef float *__restrict__ Out;

KERNEL saxpy(int n, float a, In x, Out y, int) {
    int i = GLOBAL(x);
    if (i >= n) return;
    y[i] = a * x[i] + y[i];
}

KERNEL nbody(int n, In position, In mass, Out acceleration, int) {
    int i = GLOBAL(x);
    if (i >= n) return;
    float x = position[3 * i], y = position[3 * i + 1], z = position[3 * i + 2];
    float ax = 0, ay = 0, az = 0;
    for (int j = 0; j < n; j++) {
        float dx = position[3 * j] - x, dy = position[3 * j + 1] - y, dz = position[3 * j + 2] - z;
        float r2 = dx * dx + dy * dy + dz * dz + SOFTENING;
        float pull = mass[j] / (r2 * sqrtf(r2));
        ax += pull * dx;
        ay += pull * dy;
        az += pull * dz;
    }
    acceleration[3 * i] = ax;
    acceleration[3 * i + 1] = ay;
    acceleration[3 * i + 2] = az;
}

KERNEL mandelbrot(int limit, int *__restrict__ counts, int w, int h) {
    int col = GLOBAL(x), row = GLOBAL(y);
    if (col >= w || row >= h) return;
    float cx = LEFT + WIDTH * col / w;
    float cy = TOP + HEIGHT * row / h;
    float x = 0, y = 0;
    int count = 0;
    while (count < limit && x * x + y * y <= 4.0f) {
        float next = x * x - y * y + cx;
        y = 2.0f * x * y + cy;
        x = next;
        count++;
    }
    counts[row * w + col] = count;
}

KERNEL diffuse(float rate, In old, Out next, int w, int h) {
    int x = GLOBAL(x), y = GLOBAL(y), at = y * w + x;
    if (0 < x && x < w - 1 && 0 < y && y < h - 1) {
        float around = old[at - w] + old[at + w] + old[at - 1] + old[at + 1];
        next[at] = old[at] + rate * (around - 4.0f * old[at]);
    }
}

__device__ float normal_cdf(float x) { return 0.5f + 0.5f * erff(x * SQRT_HALF); }

KERNEL black_scholes(In spot, In strike, In years, Out call, Out put, int n) {
    int i = GLOBAL(x);
    if (i >= n) return;
    float s = spot[i], k = strike[i], t = years[i];
    float spread = VOLATILITY * sqrtf(t);
    float d1 = (logf(s / k) + (RATE + 0.5f * VOLATILITY * VOLATILITY) * t) / spread;
    float discounted = k * expf(-RATE * t);
    float price = s * normal_cdf(d1) - discounted * normal_cdf(d1 - spread);
    call[i] = price;
    put[i] = price - s + discounted;
}
