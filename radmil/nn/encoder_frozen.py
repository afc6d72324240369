"""Fast inference with an encoder that is not being trained."""

import threading
from contextlib import suppress
from typing import Any

import numpy as np

from radmil.core.errors import InputError, needs_extra
from radmil.nn.encoder_lookup import encoder_identity, resolve_encoder
from radmil.nn.encoder_network import EncoderNetwork, build_network

with needs_extra("deep"):
    import torch

_MOST_KEPT = 2
_GPU_BATCH = 64
_MOST_THREADS_COUNTED = 8
_CPU_BATCH_A_THREAD = 8  # few enough that the activations stay in the processor's cache

_built: dict[tuple[str, str], "FrozenEncoder"] = {}
_building = threading.Lock()


class FrozenEncoder:
    """Call it with an array of images, as `EncoderNetwork` takes them, for float32 vectors."""

    def __init__(self, network: EncoderNetwork, device: torch.device) -> None:
        network.requires_grad_(False)
        network.backbone = _with_folded_batch_norm(network)
        self.network = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.device = device
        self.width = network.width

    @property
    def batch_size(self) -> int:
        on_cpu = self.device.type == "cpu"
        threads = min(torch.get_num_threads(), _MOST_THREADS_COUNTED)
        return _CPU_BATCH_A_THREAD * threads if on_cpu else _GPU_BATCH

    def __call__(self, images: np.ndarray, batch_size: int | None = None) -> np.ndarray:
        step = batch_size or self.batch_size
        vectors = np.empty((len(images), self.width), dtype=np.float32)
        for start in range(0, len(images), step):
            batch = torch.from_numpy(np.array(images[start : start + step])).to(self.device)
            encoded = self._encode(batch, mixed_precision=self.device.type == "cuda")
            if self.device.type == "cuda" and not np.isfinite(encoded).all():  # float16 overflowed
                encoded = self._encode(batch, mixed_precision=False)
            if not np.isfinite(encoded).all():
                raise InputError("The encoder gave NaN or infinity. Check the images and weights.")
            vectors[start : start + step] = encoded
        return vectors

    def _encode(self, batch: torch.Tensor, mixed_precision: bool) -> np.ndarray:
        with torch.inference_mode(), torch.autocast("cuda", torch.float16, mixed_precision):
            return self.network(batch).float().cpu().numpy()


def frozen_encoder(encoder: Any, device: str = "auto") -> FrozenEncoder:
    """The encoder, ready for inference. It is built once a process."""
    encoder = resolve_encoder(encoder)
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    key = (encoder_identity(encoder), device)
    with _building:
        frozen = _built.pop(key, None)
        while len(_built) >= _MOST_KEPT:
            del _built[next(iter(_built))]
        _built[key] = frozen or FrozenEncoder(build_network(encoder), torch.device(device))
        return _built[key]


def _with_folded_batch_norm(network: EncoderNetwork) -> torch.nn.Module:
    """The backbone with each batch norm merged into the convolution before it, where that works."""
    backbone = network.backbone
    if not any(type(layer) is torch.nn.BatchNorm2d for layer in backbone.modules()):
        return backbone
    from torch.fx.experimental.optimization import fuse

    size = (1, 3, network.input_px, network.input_px)
    probe = torch.randn(size, generator=torch.Generator().manual_seed(0))
    # Not every module can be traced, and one that shares a convolution is folded wrongly.
    with suppress(Exception), torch.no_grad():
        folded = fuse(backbone)
        expected = backbone(probe)
        if (folded(probe) - expected).abs().max() <= 1e-4 * expected.abs().max():
            return folded
    return backbone
