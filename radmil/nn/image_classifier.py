"""Fine-tuning an encoder on images that each carry their patient's label, and Grad-CAM."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from radmil.core.bag import Bag
from radmil.core.errors import InputError
from radmil.nn.encoder_network import EncoderNetwork, vectors_of
from radmil.nn.saliency import log_odds
from radmil.nn.training import Task

_IMAGES_AT_ONCE = 16
_LEAST_CROPPED_EDGE = 0.8


class ImageClassifier(nn.Module):
    """An encoder and one linear layer."""

    def __init__(self, encoder: EncoderNetwork, classes: int) -> None:
        super().__init__()
        self.encoder = encoder.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.head = nn.Linear(encoder.width, classes)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.encoder(images)).float()

    def tensor(self, images: np.ndarray) -> Tensor:
        return torch.from_numpy(np.array(images)).to(self.head.weight.device)

    def probabilities(self, images: np.ndarray) -> np.ndarray:
        with torch.no_grad():
            logits = torch.cat([self(self.tensor(batch)) for batch in _batches(images)])
        return logits.double().softmax(1).cpu().numpy()

    def grad_cam(self, images: np.ndarray, target: int | None) -> np.ndarray:
        """ReLU(Σ mean(∂ log-odds / ∂Aₖ) Aₖ) over the last feature maps A (Selvaraju et al. 2017).

        Each map is resized to its image and scaled to a maximum of 1. None is the predicted class.
        """
        size = (
            images.shape[1:3] if images.ndim == 3 or images.shape[3] in (1, 3) else images.shape[2:]
        )
        heats = []
        for batch in _batches(images):
            with torch.enable_grad():
                logits, maps = self._logits_and_maps(self.tensor(batch))
                targets = logits.argmax(1).tolist() if target is None else [target] * len(batch)
                evidence = [log_odds(row[None], k) for row, k in zip(logits, targets, strict=True)]
                (gradient,) = torch.autograd.grad(torch.cat(evidence).sum(), maps)
            weights = self._as_grid(gradient).mean((2, 3), keepdim=True)
            heat = (weights * self._as_grid(maps.detach())).sum(1, keepdim=True).relu()
            heats.append(functional.interpolate(heat, size, mode="bilinear")[:, 0])
        heat = torch.cat(heats)
        return (heat / heat.amax((1, 2), keepdim=True).clamp_min(1e-30)).cpu().numpy()

    def _logits_and_maps(self, images: Tensor) -> tuple[Tensor, Tensor]:
        backbone: Any = self.encoder.backbone
        # Only the class token leaves a ViT's last block, so its patches are read on the way in.
        is_vit = hasattr(backbone, "num_prefix_tokens") and hasattr(backbone, "blocks")
        last: list[Tensor] = []

        def keep(module: nn.Module, inputs: Any, output: Any) -> None:
            if is_vit or (isinstance(output, Tensor) and _is_map(output)):
                last[:] = [output]

        layers = [backbone.blocks[-1].norm1] if is_vit else backbone.modules()
        hooks = [layer.register_forward_hook(keep) for layer in layers]
        try:
            logits = self(images)
        finally:
            for hook in hooks:
                hook.remove()
        if not last or not last[0].requires_grad:
            raise InputError("Grad-CAM needs an encoder with trainable square feature maps.")
        return logits, last[0]

    def _as_grid(self, maps: Tensor) -> Tensor:
        """(n, channels, edge, edge), from tokens or from maps whose channels come last."""
        if maps.ndim == 3:
            patches = maps[:, getattr(self.encoder.backbone, "num_prefix_tokens", 0) :]
            return patches.mT.unflatten(2, (math.isqrt(patches.shape[1]), -1))
        return maps if maps.shape[2] == maps.shape[3] else maps.permute(0, 3, 1, 2)


@dataclass(eq=False)
class ImageTask(Task):
    """Cross-entropy on single images. `examples` holds (bag, instance) pairs; bags stay on disk."""

    network: ImageClassifier
    bags: Sequence[Bag]
    labels: np.ndarray
    examples: np.ndarray
    augment: bool
    identity: Any

    def __post_init__(self) -> None:
        self.size = len(self.examples)

    def losses(self, rows: np.ndarray, rng: np.random.Generator) -> Iterator[tuple[str, Tensor]]:
        owners, instances = self.examples[np.sort(rows)].T
        drawn = [self.bags[owner].take(instances[owners == owner]) for owner in np.unique(owners)]
        encoder = self.network.encoder
        pixels = encoder.prepare(self.network.tensor(np.concatenate(drawn)))
        if self.augment:
            pixels = crop_and_flip(pixels, rng)
        logits = self.network.head(vectors_of(encoder.backbone(pixels))).float()
        yield "", functional.cross_entropy(logits, self.network.tensor(self.labels[owners]))


def crop_and_flip(pixels: Tensor, rng: np.random.Generator) -> Tensor:
    """A random crop of each image, resized back, and flipped at random along each axis."""
    edge = rng.uniform(_LEAST_CROPPED_EDGE, 1, (len(pixels), 1))
    affine = np.zeros((len(pixels), 2, 3))
    affine[:, [0, 1], [0, 1]] = edge * rng.choice([-1, 1], (len(pixels), 2))
    affine[:, :, 2] = (1 - edge) * rng.uniform(-1, 1, (len(pixels), 2))
    with torch.autocast("cuda", enabled=False):  # half precision is too coarse for positions
        theta = torch.from_numpy(affine).to(pixels)
        grid = functional.affine_grid(theta, list(pixels.shape), align_corners=False)
        cropped = functional.grid_sample(pixels, grid, padding_mode="border", align_corners=False)
    return cropped.contiguous(memory_format=torch.channels_last)


def _batches(images: np.ndarray) -> list[np.ndarray]:
    return np.split(images, range(_IMAGES_AT_ONCE, len(images), _IMAGES_AT_ONCE))


def _is_map(output: Tensor) -> bool:
    return output.ndim == 4 and output.shape[2] > 1 and output.shape[2] in output.shape[1::2]
