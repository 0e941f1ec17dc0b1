"""Other libraries' tensors as ndarrays."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

_DLPACK_HOST_DEVICES = (1, 3, 11)
_LAZY_FLAGS = {"neg": "negated", "conj": "conjugated"}
"""PyTorch keeps these as flags beside the memory, and DLPack has no place for them."""


def from_dlpack(tensor: Any) -> NDArray[Any]:
    """An ndarray over a tensor's memory. Raises `BufferError` if that does not hold its values."""
    if hasattr(tensor, "__dlpack_device__") and (
        tensor.__dlpack_device__()[0] not in _DLPACK_HOST_DEVICES
    ):
        raise BufferError("it is not in the host's memory")
    array = np.from_dlpack(plain_tensor(tensor))
    return np.asarray(_Exported(tensor, array)) if _is_pytorchs(tensor) else array


def plain_tensor(tensor: Any) -> Any:
    """A tensor whose memory is all that there is to it. Raises `BufferError` if there is more."""
    for flag, word in _LAZY_FLAGS.items():
        if callable(is_set := getattr(tensor, f"is_{flag}", None)) and is_set():
            raise BufferError(f"it is {word} lazily, not in its memory: pass its .resolve_{flag}()")
    if not (_is_pytorchs(tensor) and tensor.requires_grad):
        return tensor
    if sys.modules["torch"].is_grad_enabled():
        raise BufferError(
            "it requires grad, which PyTorch would lose here: use autodiff.torch_function, "
            "or torch.no_grad(), or pass its .detach()"
        )
    return tensor.detach()


def _is_pytorchs(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


class _Exported:
    """The `base` of an ndarray over a PyTorch tensor's memory."""

    def __init__(self, tensor: Any, array: NDArray[Any]) -> None:
        self.tensor, self._array = tensor, array
        self.__array_interface__ = array.__array_interface__


def count_write(tensor: Any) -> None:
    """Count a change of a PyTorch tensor, so that autograd will not use a value that it saved."""
    if not tensor.is_inference():
        sys.modules["torch"].autograd.graph.increment_version(tensor)


def count_write_through(array: Any) -> None:
    """The same for the tensor that an ndarray is a view of, if there is one."""
    while type(array) is np.ndarray:
        array = array.base
    if type(array) is _Exported:
        count_write(array.tensor)
