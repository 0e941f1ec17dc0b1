"""Derivatives of `@jit` functions, and of the kernels that they launch. See docs/gradients.md."""

from cthreads.autodiff.custom import custom_vjp, stop_gradient
from cthreads.autodiff.pytorch import torch_function
from cthreads.autodiff.transforms import grad, jvp, value_and_grad, vjp

__all__ = ["custom_vjp", "grad", "jvp", "stop_gradient", "torch_function", "value_and_grad", "vjp"]
