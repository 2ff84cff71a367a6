"""Named tensors as the content of a safetensors file."""

from collections.abc import Mapping

import safetensors.torch
from torch import Tensor


def tensor_bytes(tensors: Mapping[str, Tensor], notes: dict[str, str] | None = None) -> bytes:
    """The tensors may have any shape, layout and device, and may share their memory."""
    copies = {key: value.to("cpu", copy=True).contiguous() for key, value in tensors.items()}
    return safetensors.torch.save(copies, notes)
