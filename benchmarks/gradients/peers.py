"""The same functions for PyTorch's eager autograd and for `jax.grad`.

Each peer gives a function that starts the value and the gradient, and one that waits for them.
"""

import importlib
import os
from collections.abc import Callable
from typing import Any

from benchmarks.gradients.plain import SOFTENING

Peer = tuple[Callable[[], Any], Callable[[], object]]


def _energy(xp: Any, x: Any, mass: Any) -> Any:
    r = x[:, None] - x[None]
    return -(mass[:, None] * mass[None] / xp.sqrt((r * r).sum(-1) + SOFTENING)).sum()


def _interior(speed: Any, previous: Any, u: Any) -> Any:
    middle = u[1:-1, 1:-1]
    laplacian = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * middle
    return 2 * middle - previous[1:-1, 1:-1] + speed[1:-1, 1:-1] ** 2 * laplacian


def in_pytorch(name: str, arguments: tuple[Any, ...]) -> Peer:
    torch = importlib.import_module("torch")
    layers = torch.nn.functional

    def wave(speed: Any, start: Any, steps: int) -> Any:
        previous = u = start
        for _ in range(steps):
            previous, u = u, layers.pad(_interior(speed, previous, u), (1, 1, 1, 1))
        return (u * u).sum()

    functions: dict[str, Callable[..., Any]] = {
        "energy": lambda x, mass: _energy(torch, x, mass),
        "wave": wave,
        "softmax_loss": layers.cross_entropy,
    }
    first = torch.from_numpy(arguments[0]).cuda().requires_grad_()
    rest = [x if isinstance(x, int) else torch.from_numpy(x).cuda() for x in arguments[1:]]

    def gradient() -> Any:
        return torch.autograd.grad(functions[name](first, *rest), first)[0]

    return gradient, torch.cuda.synchronize


def in_jax(name: str, arguments: tuple[Any, ...]) -> Peer:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = importlib.import_module("jax")
    jnp = jax.numpy

    def wave(speed: Any, start: Any, steps: int) -> Any:
        def step(state: Any, _: None) -> Any:
            return (state[1], jnp.pad(_interior(speed, *state), 1)), None

        (_, u), _ = jax.lax.scan(step, (start, start), length=steps)
        return (u * u).sum()

    def softmax_loss(logits: Any, labels: Any) -> Any:
        return (jax.nn.logsumexp(logits, 1) - logits[jnp.arange(len(logits)), labels]).mean()

    functions: dict[str, Callable[..., Any]] = {
        "energy": lambda x, mass: _energy(jnp, x, mass),
        "wave": wave,
        "softmax_loss": softmax_loss,
    }
    counts = [k for k, x in enumerate(arguments) if isinstance(x, int)]
    compiled = jax.jit(jax.value_and_grad(functions[name]), static_argnums=counts)
    given = [x if isinstance(x, int) else jax.device_put(x) for x in arguments]
    last: list[Any] = []

    def gradient() -> Any:
        last[:] = compiled(*given)
        return last[1]

    return gradient, lambda: jax.block_until_ready(last)
