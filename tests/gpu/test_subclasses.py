"""Arguments whose class behaves unlike the one that the kernel is compiled for."""

import numpy as np
import pytest
from numpy.typing import NDArray

from cthreads import Threadable, algorithms
from cthreads.gpu import GlobalIdx, Gpu, GpuWarning, gpu


@Threadable
class Shape:
    side: float
    sides = 4

    def area(self) -> float:
        return self.side**2

    @property
    def perimeter(self) -> float:
        return self.sides * self.side


@Threadable
class Scene:
    shape: Shape


@Gpu
def measure(one: Shape, many: list[Shape], scene: Scene, out: list[float]) -> None:
    if GlobalIdx.x == 0:
        out[0] = one.area() + many[0].perimeter + scene.shape.area()


@Gpu
def first(x: NDArray[np.float32], y: list[float], k: int, out: list[float]) -> None:
    if GlobalIdx.x == 0:
        out[0] = x.sum() + y[0] + k


def arguments(odd, place):
    one, listed, nested = (odd if k == place else Shape(1.0) for k in range(3))
    return one, [listed], Scene(nested), [0.0]


@pytest.mark.parametrize("place", range(3))
@pytest.mark.parametrize(
    ("name", "member"),
    [
        ("area", lambda self: 0.5),
        ("perimeter", property(lambda self: 3.0)),
        ("sides", 3),
        ("__bool__", lambda self: False),
    ],
)
def test_a_subclass_that_overrides_is_warned_of_on_the_launching_line(name, member, place):
    mixin = type("Mixin", (), {name: member})
    triangle = type("Triangle", (mixin, Shape), {})(2.0)
    with pytest.warns(GpuWarning, match=f"Triangle overrides `{name}`.*plain Shape") as given:
        gpu(measure, *arguments(triangle, place)).join()
    assert given[0].filename == __file__


@pytest.mark.parametrize("is_constant", [False, True])
def test_an_override_that_is_added_after_a_launch_is_warned_of(is_constant):
    shape = type("Late", (Shape,), {})(2.0)
    scene = Scene(shape)

    @Gpu
    def reading(out: list[float]) -> None:
        out[0] = scene.shape.area()

    launch = (reading, [0.0]) if is_constant else (measure, *arguments(shape, 0))
    gpu(*launch).join()
    type(shape).area = lambda self: 0.5
    with pytest.warns(GpuWarning, match="Late overrides `area`"):
        gpu(*launch).join()


def test_an_object_that_hides_a_class_attribute_is_warned_of():
    shape = Shape(2.0)
    shape.sides = 3
    with pytest.warns(GpuWarning, match="this Shape object overrides `sides`"):
        gpu(measure, *arguments(shape, 1)).join()


@pytest.mark.filterwarnings("error")
def test_a_subclass_that_only_adds_is_taken_as_it_is():
    @Threadable
    class Labelled(Shape):
        side: float = 5.0
        label: int = 0

        def __repr__(self):
            return "labelled"

        def describe(self):
            return self.label

    args = arguments(Labelled(2.0), 0)
    gpu(measure, *args).join()
    assert args[-1] == [4 + 4 + 1]


@pytest.mark.needs(max_bindings=5)
def test_collections_that_index_in_their_own_way_are_warned_of(tmp_path):
    class FromOne(list):
        def __getitem__(self, index):
            return super().__getitem__(index - 1)

    class Scaled(np.ndarray):
        def __getitem__(self, index):
            return 2 * super().__getitem__(index)

    x, out = np.ones(2, np.float32), [0.0]
    with pytest.warns(GpuWarning, match="FromOne overrides `__getitem__`.*plain list"):
        gpu(first, x, FromOne([1.0]), 0, out).join()
    with pytest.warns(GpuWarning, match="Scaled overrides `__getitem__`.*plain ndarray"):
        gpu(first, x.view(Scaled), [1.0], 0, out).join()
    mapped = np.memmap(tmp_path / "x", np.float32, "w+", shape=2)
    mapped[:] = 3
    gpu(first, mapped, [1.0], 0, out).join()
    assert out == [7]


def test_a_masked_number_is_refused():
    with pytest.raises(TypeError, match=r"'k'.*must be an integer, not MaskedArray"):
        gpu(first, np.ones(2, np.float32), [1.0], np.ma.array(3, mask=True), [0.0])


@pytest.mark.parametrize("flag", ["neg", "conj"])
@pytest.mark.needs(max_bindings=5)
def test_a_tensor_with_a_lazy_sign_is_refused(flag):
    class Tensor:
        """As in PyTorch, the flag changes the values but not the memory that DLPack gives."""

        memory, flags = np.ones(2, np.float32), ()

        def __dlpack__(self, **options):
            return self.memory.__dlpack__(**options)

        def __dlpack_device__(self):
            return 1, 0

        def is_neg(self):
            return "neg" in self.flags

        def is_conj(self):
            return "conj" in self.flags

    tensor, out = Tensor(), [0.0]
    gpu(first, tensor, [0.0], 0, out).join()
    assert out == [2]
    tensor.flags = (flag,)
    with pytest.raises(TypeError, match=f"'x' of kernel first.*resolve_{flag}"):
        gpu(first, tensor, [0.0], 0, out)
    with pytest.raises(TypeError, match=f"resolve_{flag}"):
        algorithms.cumsum(tensor)
