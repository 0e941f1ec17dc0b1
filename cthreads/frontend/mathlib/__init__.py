"""Mathematical functions, written in the kernel language.

Each serves float32 and float64 alike, and is compiled once for the types that a kernel uses. All
keep to these rules, which come from what Vulkan promises:

- `fma` may round its product, so an exact product is made of short factors (`floats.shorten`).
- `/` and square roots may be a few ULP off, and denormals may be flushed to zero. A divisor that
  may be denormal or have a denormal reciprocal needs `native.divide`, which is correctly rounded.
- float32 functions use no 64-bit type, and float64 functions no 64-bit integer.
- Bits are handled as uint32, because `simulate` reports signed overflow.
- Special values are dealt with behind one rare branch, off the common path.
"""

from cthreads.frontend.mathlib.complexes import absolute as complex_abs
from cthreads.frontend.mathlib.complexes import divide as complex_divide
from cthreads.frontend.mathlib.complexes import power as complex_power
from cthreads.frontend.mathlib.fast import FAST
from cthreads.frontend.mathlib.powers import HALF_POWERS, power
from cthreads.frontend.mathlib.remainders import floor_divide, remainder

__all__ = [
    "FAST",
    "HALF_POWERS",
    "complex_abs",
    "complex_divide",
    "complex_power",
    "floor_divide",
    "power",
    "remainder",
]
