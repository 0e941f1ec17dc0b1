"""The statistics of one figure over its repetitions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Spread(NamedTuple):
    """Percentiles interpolate linearly. The quartiles measure the noise."""

    p50: float
    p95: float
    min: float
    max: float
    mean: float
    p25: float
    p75: float

    @classmethod
    def of(cls, samples: Sequence[float]) -> Spread:
        p25, p50, p75, p95 = (percentile(samples, rank) for rank in (25, 50, 75, 95))
        return cls(p50, p95, min(samples), max(samples), float(np.mean(samples)), p25, p75)


def percentile(samples: Sequence[float], rank: float) -> float:
    return float(np.percentile(samples, rank))
