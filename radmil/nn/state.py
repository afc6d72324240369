"""Devices, seeds, and weights as NumPy arrays."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import torch
from torch import nn

from radmil.core.errors import InputError

# torch has one random state a process, which two threads of a Dask worker must not share.
_seeding = threading.RLock()


def choose_device(name: str) -> torch.device:
    """The named device; for "auto", a CUDA GPU where there is one."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name)
    except RuntimeError:
        raise InputError(f"device cannot be {name!r}. Use 'auto', 'cpu' or 'cuda:0'.") from None
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(f"This computer has no GPU '{name}'. Use device='auto'.")
    return device


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed torch within the block, and leave the caller's random state as it was."""
    gpus = [device] if device is not None and device.type == "cuda" else []
    with _seeding, torch.random.fork_rng(gpus, device_type="cuda"):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(seed)
        yield


def weights_of(network: nn.Module) -> dict[str, np.ndarray]:
    return {name: tensor.cpu().numpy() for name, tensor in network.state_dict().items()}


def load_weights(network: nn.Module, weights: Mapping[str, np.ndarray]) -> None:
    network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
