"""European option prices: `math` functions, module constants and a plain Python helper."""

import math

import numpy as np
from numpy.typing import NDArray

from cthreads.gpu import GlobalIdx, Gpu, device_name, gpu

Floats = NDArray[np.float32]

RATE = 0.02
VOLATILITY = 0.30
SQRT_HALF = math.sqrt(0.5)


def normal_cdf(x: float) -> float:
    return 0.5 + 0.5 * math.erf(x * SQRT_HALF)


@Gpu
def black_scholes(spot: Floats, strike: Floats, years: Floats, call: Floats, put: Floats) -> None:
    i = GlobalIdx.x
    if i >= len(spot):
        return
    s, k, t = spot[i], strike[i], years[i]
    spread = VOLATILITY * math.sqrt(t)
    d1 = (math.log(s / k) + (RATE + 0.5 * VOLATILITY * VOLATILITY) * t) / spread
    discounted = k * math.exp(-RATE * t)
    price = s * normal_cdf(d1) - discounted * normal_cdf(d1 - spread)
    call[i] = price
    put[i] = price - s + discounted


def options(n: int) -> tuple[Floats, Floats, Floats]:
    """Random spot prices, strike prices and years to expiry."""
    spot, strike, years = np.random.default_rng(0).random((3, n), np.float32)
    return 5 + 25 * spot, 1 + 99 * strike, 0.25 + 9.75 * years


def check(spot: Floats, strike: Floats, years: Floats, call: Floats, put: Floats) -> None:
    """Compare with NumPy in float64."""
    s, k, t = (column.astype(np.float64) for column in (spot, strike, years))
    cdf = np.vectorize(normal_cdf)
    d1 = (np.log(s / k) + (RATE + VOLATILITY**2 / 2) * t) / (VOLATILITY * np.sqrt(t))
    d2 = d1 - VOLATILITY * np.sqrt(t)
    discounted = k * np.exp(-RATE * t)
    np.testing.assert_allclose(call, s * cdf(d1) - discounted * cdf(d2), rtol=1e-5, atol=1e-4)
    np.testing.assert_allclose(put, discounted * cdf(-d2) - s * cdf(-d1), rtol=1e-5, atol=1e-4)


def main() -> None:
    n = 100_000
    spot, strike, years = options(n)
    call, put = np.zeros_like(spot), np.zeros_like(spot)

    gpu(black_scholes, spot, strike, years, call, put).join()

    check(spot, strike, years, call, put)
    print(f"prices of {n} options: matches NumPy on {device_name()}")


if __name__ == "__main__":
    main()
