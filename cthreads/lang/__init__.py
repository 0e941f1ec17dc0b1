"""The names that kernels use, and what their annotations mean. Nothing here compiles anything."""
