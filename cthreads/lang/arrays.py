"""Other libraries' tensors as ndarrays."""

from __future__ import annotations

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
    for flag, word in _LAZY_FLAGS.items():
        if callable(is_set := getattr(tensor, f"is_{flag}", None)) and is_set():
            raise BufferError(f"it is {word} lazily, not in its memory: pass its .resolve_{flag}()")
    return np.from_dlpack(tensor)
