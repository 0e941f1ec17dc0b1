"""One module for each side of the comparison, listed in `benchmarks.catalog`.

A side has `start()`, which names its device or raises `Missing`; `throughput(workload, plan)` for
the cases with a rate; and `measure_CASE(plan)` for each other case. They return `Figures`, and
raise `AssertionError` on a result that NumPy disagrees with.
"""
