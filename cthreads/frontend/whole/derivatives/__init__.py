"""Lowers the calls of `cthreads.autodiff`. The `differentiate` pass then does the calculus.

| Module | Job |
|---|---|
| `transforms` | `grad`, `jvp` and the like: inlines the function between a derivative's two ends |
| `arguments` | Gives that function copies of the arguments that it would change |
| `rules` | Writes out a derivative in place of some code's own, as for `custom_vjp` |
| `library_rules` | The rules of products, scans and linear algebra, in plain Python |
| `launches` | Turns a launched kernel into loops over its grid |
| `shadows` | Small steps that those share |

The front end lies under `cthreads.autodiff`, and so knows its functions by name.
"""
