"""Value and gradient, beside the value alone, PyTorch and JAX."""
