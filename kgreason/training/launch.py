"""Joining the processes of torchrun."""

import atexit
import os

import torch
import torch.distributed as distributed


def join_processes(device: torch.device) -> torch.device:
    """Under torchrun, connects to the other processes. Returns the device of this one."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or "LOCAL_WORLD_SIZE" not in os.environ:
        return device
    if device.type == "cuda":
        torch.cuda.set_device(device := torch.device("cuda", int(os.environ["LOCAL_RANK"])))
    if not distributed.is_initialized():
        # Tensors on the CPU are shared too, since the miner runs there.
        distributed.init_process_group("gloo" if device.type == "cpu" else "cpu:gloo,cuda:nccl")
        atexit.register(distributed.destroy_process_group)
    return device
