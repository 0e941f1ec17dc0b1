"""The lab's kernels. They run without checks, since it is the device that is being measured.

All work in integers, or in floats that hold them, so that NumPy's result must be matched exactly.
"""
