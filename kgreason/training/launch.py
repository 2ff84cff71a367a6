"""Lightning Fabric, for one process or for those of torchrun."""

import os

import torch
import torch.distributed as distributed
from lightning_fabric import Fabric
from lightning_fabric.plugins.environments import LightningEnvironment
from lightning_fabric.strategies import DDPStrategy


def join_processes(device: torch.device) -> torch.device:
    """Under torchrun, connects to the other processes. Returns the device of this one."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or "LOCAL_WORLD_SIZE" not in os.environ:
        return device
    here = int(os.environ["LOCAL_WORLD_SIZE"])
    if not distributed.is_initialized():
        machines = int(os.environ["WORLD_SIZE"]) // here
        # Tensors on the CPU are shared too, since the miner runs there.
        backend = "gloo" if device.type == "cpu" else "cpu:gloo,cuda:nccl"
        strategy = DDPStrategy(process_group_backend=backend)
        Fabric(
            accelerator=device.type, strategy=strategy, devices=here, num_nodes=machines
        ).launch()
    return device if device.type == "cpu" else torch.device("cuda", int(os.environ["LOCAL_RANK"]))


def fabric_on(device: torch.device) -> Fabric:
    """Its model stays unwrapped: `DistributedDataParallel` cannot sum sparse gradients on GPUs."""
    devices = 1 if device.type == "cpu" else [device.index or 0]
    return Fabric(accelerator=device.type, devices=devices, plugins=LightningEnvironment())
