"""Random kernels, run by plain Python, by the interpreter after each pass, and on the device."""
