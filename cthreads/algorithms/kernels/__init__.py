"""The device's half of each algorithm.

A function here that returns a kernel makes it for its arguments, which become constants. The host
validates shapes first, so kernels run unchecked unless they call a user's function.
"""
