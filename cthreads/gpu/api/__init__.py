"""The public calls that launch kernels and keep arrays on a device."""
