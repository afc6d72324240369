"""Training an encoder on whole bags of images, in memory that only the sub-batch sets."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from radmil.nn.encoder_network import EncoderNetwork


class BagEncoder(nn.Module):
    """Any number of images → (n, width) vectors, `sub_batch` at a time, with exact gradients.

    The encoder must have fixed statistics, so that an image's vector depends on that image alone.
    """

    def __init__(self, encoder: EncoderNetwork, sub_batch: int) -> None:
        super().__init__()
        self.encoder = encoder.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.width = encoder.width
        self.sub_batch = sub_batch

    @property
    def is_frozen(self) -> bool:
        return not any(tensor.requires_grad for tensor in self.parameters())

    def forward(self, bags: list[np.ndarray]) -> Tensor:
        chunks = [
            bag[start : start + self.sub_batch]
            for bag in bags
            for start in range(0, len(bag), self.sub_batch)
        ]
        trainable = [tensor for tensor in self.parameters() if tensor.requires_grad]
        return _EncodeAgainForGradients.apply(self, chunks, *trainable)

    def encode(self, images: np.ndarray) -> Tensor:
        on_device = torch.from_numpy(np.array(images)).to(self.encoder.mean.device)
        vectors = self.encoder(on_device)
        return vectors.to(self.encoder.mean.dtype)


class _EncodeAgainForGradients(torch.autograd.Function):
    """Keeps no activations: the backward pass encodes each sub-batch again, and sums gradients.

    Unlike torch's checkpointing, this keeps no graph for each sub-batch either.
    """

    @staticmethod
    def forward(ctx: Any, module: BagEncoder, chunks: list[np.ndarray], *weights: Tensor) -> Tensor:
        ctx.module, ctx.chunks, ctx.weights = module, chunks, weights
        ctx.mixed = torch.is_autocast_enabled("cuda")
        return torch.cat([module.encode(chunk) for chunk in chunks])

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        totals: list[Tensor | None] = [None] * len(ctx.weights)
        shares = gradients[0].split([len(chunk) for chunk in ctx.chunks])
        for chunk, share in zip(ctx.chunks, shares, strict=True):
            with torch.enable_grad(), torch.autocast("cuda", enabled=ctx.mixed):
                vectors = ctx.module.encode(chunk)
            _add_to(totals, torch.autograd.grad(vectors, ctx.weights, share, allow_unused=True))
        return None, None, *totals


def _add_to(totals: list[Tensor | None], parts: tuple[Tensor | None, ...]) -> None:
    for position, (total, part) in enumerate(zip(totals, parts, strict=True)):
        if part is not None:
            # A copy, since autograd may hand the same tensor to two parameters.
            totals[position] = part.clone() if total is None else total.add_(part)
