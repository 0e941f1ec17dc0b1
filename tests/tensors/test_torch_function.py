"""`torch_function`, against finite differences and against PyTorch's own gradients."""

import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pytest
from numpy.typing import NDArray

from cthreads import jit
from cthreads.autodiff import torch_function
from cthreads.gpu import GlobalIdx, Gpu, GpuArena, GpuCompileError, GpuInvalidArgument, gpu

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.needs("float64", "int64")


@pytest.fixture(scope="module", params=["cpu", "cuda:0"])
def device(request):
    if request.param != "cpu" and not torch.cuda.is_available():
        pytest.skip("needs an NVIDIA card, and a build of PyTorch for CUDA")
    return request.param


@pytest.fixture
def random(device):
    generator = np.random.default_rng(0)

    def tensor(*shape, dtype=torch.float64):
        values = generator.standard_normal(shape)
        return torch.tensor(values, dtype=dtype, device=device, requires_grad=True)

    return tensor


@jit
def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


@jit
def attention(q, k, v):
    return softmax(q @ k.T / np.sqrt(q.shape[1])) @ v


@jit
def network(layers, x, target):
    (w1, b1), (w2, b2) = layers
    return np.mean((np.tanh(x @ w1 + b1) @ w2 + b2 - target) ** 2)


@jit
def gated(x, gate):
    return x / (1 + np.exp(-gate * x))


@jit
def product(x, y):
    return x * y


class Summary(NamedTuple):
    scaled: object
    total: object
    largest: object
    length: int


@jit
def summarize(x, weights, power, activation=np.sin, *, shift=0.0):
    x *= weights
    return Summary(activation(x) ** power + shift, x.sum(), np.argmax(x), len(x))


@Gpu
def clear(x: NDArray[np.float64]) -> None:
    if GlobalIdx.x < len(x):
        x[GlobalIdx.x] = 0


def gradients(function, inputs, cotangent=None):
    value = function(*inputs)
    return value, *torch.autograd.grad(value, inputs, cotangent)


def agrees(ours, theirs, inputs, cotangent=None):
    expected = gradients(theirs, inputs, cotangent)
    torch.testing.assert_close(gradients(ours, inputs, cotangent), expected, rtol=1e-9, atol=1e-12)


def test_softmax_passes_gradcheck_and_agrees_with_pytorch(random):
    x = random(3, 20)
    assert torch.autograd.gradcheck(torch_function(softmax), x, nondet_tol=1e-12, fast_mode=True)
    agrees(torch_function(softmax), lambda x: torch.softmax(x, -1), (x,), random(3, 20))


def test_attention_agrees_with_pytorch(random):
    inputs = random(18, 17), random(19, 17), random(19, 20)
    theirs = torch.nn.functional.scaled_dot_product_attention
    agrees(torch_function(attention), theirs, inputs, random(18, 20))


def test_a_network_with_its_parameters_in_tuples_agrees_with_pytorch(random):
    x, target = random(20, 18).detach(), random(20, 17).detach()

    def ours(w1, b1, w2, b2):
        return torch_function(network)(((w1, b1), [w2, b2]), x, target)

    def theirs(w1, b1, w2, b2):
        return torch.nn.functional.mse_loss(torch.tanh(x @ w1 + b1) @ w2 + b2, target)

    agrees(ours, theirs, (random(18, 19), random(19), random(19, 17), random(17)))


def test_it_trains_a_model_between_ordinary_layers(random, device):
    x = random(32, 4, dtype=torch.float32).detach()
    target = torch.sin(x[:, :1] + x[:, 1:2])

    def losses(activation):
        torch.manual_seed(0)
        first, last = torch.nn.Linear(4, 24).to(device), torch.nn.Linear(24, 1).to(device)
        gate = torch.ones(24, device=device, requires_grad=True)
        optimizer = torch.optim.SGD([*first.parameters(), gate, *last.parameters()], lr=0.1)
        for _ in range(60):
            optimizer.zero_grad()
            loss = torch.nn.functional.mse_loss(last(activation(first(x), gate)), target)
            loss.backward()
            optimizer.step()
            yield loss.item()

    ours = list(losses(torch_function(gated)))
    assert ours[-1] < ours[0] / 3
    np.testing.assert_allclose(ours, list(losses(lambda x, g: x * torch.sigmoid(g * x))), rtol=1e-3)


def test_other_arguments_and_tuple_results(random, device):
    x, weights = random(5), np.arange(1.0, 6)
    before, operation = x.detach().clone(), torch_function(summarize)
    result = operation(x, weights, power=2, shift=1.0)
    scaled = before * torch.arange(1.0, 6, device=device)
    expected = Summary(torch.sin(scaled) ** 2 + 1, scaled.sum(), scaled.argmax(), 5)
    torch.testing.assert_close(result, expected)
    assert type(result) is Summary and not result.largest.requires_grad
    assert torch.equal(x, before)
    assert torch.autograd.gradcheck(lambda x: operation(x, weights, 2)[:2], x, nondet_tol=1e-12)
    weights[:] = 0  # which the backward pass must not see
    result.total.backward()
    assert x.grad.tolist() == [1, 2, 3, 4, 5]


def test_a_list_that_is_returned_becomes_a_tuple(random):
    x = random(5)
    double, first = torch_function(lambda x: [2 * x, x[0]])(x)
    (double.sum() + first).backward()
    assert x.grad.tolist() == [3, 2, 2, 2, 2]


def test_arguments_that_overlap_are_broadcast_or_have_no_axis(random):
    for choose in [
        lambda x: (x, x),
        lambda x: (x[1:], x[:-1].detach()),
        lambda x: (x, x[:1].expand(5)),
        lambda x: (x, x[2]),
    ]:
        ours = torch_function(product)
        agrees(lambda x: ours(*choose(x)).sum(), lambda x: torch.mul(*choose(x)).sum(), [random(5)])


def test_writing_an_argument_that_overlaps_another_is_refused(random):
    x = random(5)
    with pytest.raises(GpuCompileError, match="overlap"):
        torch_function(summarize)(x, x, 2)


@pytest.mark.parametrize("writer", ["PyTorch", "a kernel", "a kernel that is not yet joined"])
def test_a_change_of_a_saved_input_is_detected(random, writer):
    x, y, job = random(5), random(5).detach(), None
    result = torch_function(product)(x, y).sum()
    if writer == "PyTorch":
        y.zero_()
    else:
        job = gpu(clear, y)
    if writer == "a kernel":
        job.join()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.backward()
    if job:
        job.join()


def test_a_saved_input_that_is_bound_afterwards_is_refused(random):
    x, y = random(5), random(5).detach()
    result = torch_function(product)(x, y).sum()
    with GpuArena() as arena:
        arena.bind(y=y)
        gpu(clear, y).join(download=False)
        with pytest.raises(GpuInvalidArgument, match="resident in an arena"):
            result.backward()
        arena.sync()


def test_a_default_and_a_list_of_tuples_get_gradients(random):
    x, weights = random(5), random(5)
    torch_function(lambda pairs, w=weights: pairs[0][0] * w)([(x,)]).sum().backward()
    torch.testing.assert_close((x.grad, weights.grad), (weights, x))


def test_a_gradient_may_arrive_sparse_or_as_lazy_zeros(random):
    x, y, ours = random(5), random(5), torch_function(product)
    dense = random(5).detach()
    found = gradients(ours, (x, y), dense.to_sparse())
    torch.testing.assert_close(found, gradients(torch.mul, (x, y), dense))
    agrees(lambda x, y: ours(x, y).sgn(), lambda x, y: (x * y).sgn(), (x, y), random(5))


def test_second_derivatives_are_right(random):
    def penalty(activation):
        def of(x, gate):
            (slope,) = torch.autograd.grad(activation(x, gate).sum(), x, create_graph=True)
            return (slope**2).sum() + x.sum() + gate.sum()

        return of

    theirs = penalty(lambda x, gate: x * torch.sigmoid(gate * x))
    agrees(penalty(torch_function(gated)), theirs, (random(5), random(5)))


def test_an_arena_changes_no_result_and_lends_no_argument(random):
    x, y, operation = random(5), random(5).detach(), torch_function(product)
    with GpuArena() as arena, arena.keep():
        agrees(lambda x: operation(x, y).sum(), lambda x: (x * y).sum(), [x])
        arena.bind(y=y)
        with pytest.raises(GpuInvalidArgument, match="resident in an arena"):
            operation(x, y)
        with torch.no_grad():
            assert torch.equal(operation(x, y), x * y)


def test_what_cannot_have_a_gradient_is_refused(random):
    x, weights = random(5), random(5)

    def captures(x):
        return x * weights

    with pytest.raises(TypeError, match="'shift' requires grad, but it is keyword-only"):
        torch_function(summarize)(x, 1.0, 2, shift=random())
    with pytest.raises(GpuCompileError):
        torch_function(captures)(x)
    with pytest.raises(TypeError, match=r"'x' of .*product.*requires grad.*torch_function"):
        product(x, x)
    with pytest.raises(TypeError, match=r"'x' of .*product.*(cannot be used as|dtype bfloat16)"):
        torch_function(product)(x.bfloat16(), x)


def test_a_custom_forward_launches_on_tensors_that_require_grad(random):
    class Product(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, y):
            ctx.save_for_backward(x, y)
            return torch.as_tensor(product(x, y))

        @staticmethod
        def backward(ctx, cotangent):
            return tuple(torch.as_tensor(product(cotangent, t)) for t in ctx.saved_tensors[::-1])

    agrees(Product.apply, torch.mul, (random(5), random(5)), random(5))


def test_importing_cthreads_does_not_import_pytorch():
    program = """
import sys, cthreads.algorithms, cthreads.autodiff
assert not {"torch", "cupy", "cuda"} & set(sys.modules)
sys.modules["torch"] = None
cthreads.autodiff.torch_function(lambda x: x)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "ImportError: torch_function needs PyTorch" in done.stderr


def test_backward_refuses_a_constant_that_has_changed_since_the_forward_pass():
    rate = 2.0
    y = torch_function(lambda x: x * rate)(torch.ones(2, requires_grad=True))
    rate = 3.0
    with pytest.raises(GpuInvalidArgument, match="has changed since its value was computed"):
        y.sum().backward()
