"""Other libraries' tensors as ndarrays, and the care that PyTorch's need on any device."""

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
    plain = plain_tensor(tensor)
    array = np.from_dlpack(plain)
    return np.asarray(_Exported(plain, array)) if _is_pytorchs(plain) else array


def plain_tensor(tensor: Any) -> Any:
    """Check that a tensor's memory holds its values, and raise `BufferError` if it does not.

    For one of PyTorch's, give a detached alias, which keeps that memory even after
    `tensor.data = other`.
    """
    for flag, word in _LAZY_FLAGS.items():
        if callable(is_set := getattr(tensor, f"is_{flag}", None)) and is_set():
            raise BufferError(f"it is {word} lazily, not in its memory: pass its .resolve_{flag}()")
    if not _is_pytorchs(tensor):
        return tensor
    torch = sys.modules["torch"]
    if tensor.requires_grad and torch.is_grad_enabled():
        raise BufferError(
            "it requires grad, which PyTorch would lose here: use autodiff.torch_function, "
            "or torch.no_grad(), or pass its .detach()"
        )
    if tensor.layout is not torch.strided:
        raise BufferError(f"its layout is {tensor.layout}: pass its .to_dense()")
    # A fake tensor, lazy zeros or freed storage. NumPy would make up memory for the null address.
    if tensor.data_ptr() in (0, tensor.storage_offset() * tensor.element_size()) and tensor.numel():
        raise BufferError("it has no memory of its own")
    return tensor.detach()


def _is_pytorchs(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


class _Exported:
    """The `base` of an ndarray over a PyTorch tensor's memory."""

    def __init__(self, tensor: Any, array: NDArray[Any]) -> None:
        self.tensor, self.address, self._array = tensor, tensor.data_ptr(), array
        self.__array_interface__ = array.__array_interface__


def _export_under(array: Any) -> _Exported | None:
    while type(array) is np.ndarray:
        array = array.base
    return array if type(array) is _Exported else None


def tensor_has_moved(array: Any) -> bool:
    """Whether an ndarray is a view of a PyTorch tensor whose memory `resize_` has since freed."""
    export = _export_under(array)
    return export is not None and export.tensor.data_ptr() != export.address


def count_write(tensor: Any) -> None:
    """Count a change of a PyTorch tensor, so that autograd will not use a value that it saved."""
    if not tensor.is_inference():
        sys.modules["torch"].autograd.graph.increment_version(tensor)


def count_write_through(array: Any) -> None:
    """The same for the tensor that an ndarray is a view of, if there is one."""
    if export := _export_under(array):
        count_write(export.tensor)
