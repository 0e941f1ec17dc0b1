"""The benchmark lab, behind `cthreads bench`. It uses only the public API of `cthreads.gpu`.

    flags or a plan  ->  jobs  ->  harness  ->  records  ->  tables, comparisons and reports

A benchmark is one file in `experiments`. Help is made from those files and must be quick, so they,
and the modules that they import at the top, leave NumPy and `cthreads.gpu` until they run.
"""
