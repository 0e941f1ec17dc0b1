"""From Python source to the `kernel` dialect."""

from cthreads.frontend.lowering import Lowered, lower_kernel, lower_result

__all__ = ["Lowered", "lower_kernel", "lower_result"]
