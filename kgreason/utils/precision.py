"""Mixed precision, for training alone: ranks and proofs always use full precision."""

import torch


def bf16_products(device: torch.device, wanted: bool) -> torch.autocast:
    """A context in which matrix products are in bf16, if `wanted` and the hardware has them."""
    return torch.autocast(device.type, torch.bfloat16, wanted and _has_bf16(device))


def _has_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return any(has for name, has in torch.cpu.get_capabilities().items() if "bf16" in name)
