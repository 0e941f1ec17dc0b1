"""The code that runs on the device.

Small vectors and matrices are tuples, so they live in registers and loops over them are unrolled.
"""
