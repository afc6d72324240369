"""A transformer without positions, whose class token stands for the bag."""

from collections.abc import Sequence
from itertools import groupby

import torch
from torch import Tensor, nn
from torch.nn import functional

from radmil.nn.dropout import Dropout
from radmil.nn.packed import Packed, Pooling


class Block(nn.Module):
    """A pre-norm block over bags laid end to end, each with its class token first."""

    def __init__(self, width: int, heads: int, feedforward: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm = nn.LayerNorm(width)
        self.query, self.key, self.value = (nn.Linear(width, width, bias=False) for _ in range(3))
        self.output = nn.Linear(width, width)
        self.feedforward = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, feedforward),
            nn.GELU(),
            nn.Linear(feedforward, width),
        )
        self.dropout = Dropout(dropout)

    def forward(self, tokens: Tensor, sizes: Sequence[int]) -> Tensor:
        """Every token's output."""
        normed = self.attention_norm(tokens)
        projected = [layer(normed) for layer in (self.query, self.key, self.value)]
        mixed = []
        for run in zip(*(_runs(part, sizes) for part in projected), strict=True):
            query, key, value = (x.unflatten(2, (self.heads, -1)).transpose(1, 2) for x in run)
            attended = functional.scaled_dot_product_attention(query, key, value)
            mixed.append(attended.transpose(1, 2).reshape(-1, tokens.shape[1]))
        return self._finish(tokens, _joined(mixed))

    def class_tokens(self, tokens: Tensor, sizes: Sequence[int]) -> Tensor:
        """The class tokens' outputs alone, with no product of all tokens and a weight matrix.

        Σ aᵢ (V xᵢ) = V (Σ aᵢ xᵢ), so each head mixes the tokens first and projects the mixture.
        """
        runs = _runs(self.attention_norm(tokens), sizes)
        weights = self._class_weights(runs)
        mixed = _joined([share @ run for share, run in zip(weights, runs, strict=True)])
        values = torch.einsum("bhw,hew->bhe", mixed, self._by_head(self.value))
        starts = torch.tensor([0, *sizes[:-1]], device=tokens.device).cumsum(0)
        return self._finish(tokens[starts], values.flatten(1))

    def class_attention(self, tokens: Tensor, sizes: Sequence[int]) -> Tensor:
        """The class token's attention to each instance, as the mean of the heads."""
        weights = self._class_weights(_runs(self.attention_norm(tokens), sizes), first_key=1)
        return torch.cat([share.mean(1).flatten() for share in weights])

    def _class_weights(self, runs: list[Tensor], first_key: int = 0) -> list[Tensor]:
        # q · (K x) = (Kᵀ q) · x: the key projection folds into the one query.
        query = self.query(_joined([run[:, 0] for run in runs])).unflatten(1, (self.heads, -1))
        scaled = query * query.shape[-1] ** -0.5
        folded = torch.einsum("bhe,hew->bhw", scaled, self._by_head(self.key))
        probes = folded.split([len(run) for run in runs])
        return [
            (run @ probe.mT).mT[..., first_key:].softmax(-1)
            for probe, run in zip(probes, runs, strict=True)
        ]

    def _by_head(self, layer: nn.Linear) -> Tensor:
        return layer.weight.unflatten(0, (self.heads, -1))

    def _finish(self, tokens: Tensor, mixed: Tensor) -> Tensor:
        tokens = tokens + self.dropout(self.output(mixed))
        return tokens + self.dropout(self.feedforward(tokens))


class TransformerPooling(Pooling):
    """Linear and ReLU, a class token, `depth` blocks and LayerNorm."""

    def __init__(
        self, features: int, width: int, depth: int, heads: int, feedforward: int, dropout: float
    ) -> None:
        super().__init__()
        self.width = width
        self.project = nn.Sequential(nn.Linear(features, width), nn.ReLU(inplace=True))
        self.class_token = nn.Parameter(torch.randn(1, width))
        self.blocks = nn.ModuleList(Block(width, heads, feedforward, dropout) for _ in range(depth))
        self.norm = nn.LayerNorm(width)

    def forward(self, columns: Sequence[Packed]) -> Tensor:
        tokens, sizes = self._tokens(columns[0])
        *early, last = self._blocks()
        for block in early:
            tokens = block(tokens, sizes)
        return self.norm(last.class_tokens(tokens, sizes))

    def attention(self, columns: Sequence[Packed]) -> list[Tensor]:
        """The mean over blocks: the class token may gather its evidence in any of them."""
        tokens, sizes = self._tokens(columns[0])
        *early, last = self._blocks()
        weights = []
        for block in early:
            weights.append(block.class_attention(tokens, sizes))
            tokens = block(tokens, sizes)
        return [torch.stack([*weights, last.class_attention(tokens, sizes)]).mean(0)]

    def _tokens(self, bags: Packed) -> Packed:
        projected = self.project(bags.instances).split(list(bags.sizes))
        tokens = torch.cat([part for bag in projected for part in (self.class_token, bag)])
        return Packed(tokens, [size + 1 for size in bags.sizes])

    def _blocks(self) -> list[Block]:
        return [block for block in self.blocks if isinstance(block, Block)]


def _runs(tokens: Tensor, sizes: Sequence[int]) -> list[Tensor]:
    """Views of shape (bags, size, width), one for each run of equal-sized bags."""
    shapes = [(len(list(run)), size) for size, run in groupby(sizes)]
    parts = tokens.split([bags * size for bags, size in shapes]) if len(shapes) > 1 else [tokens]
    return [part.unflatten(0, shape) for part, shape in zip(parts, shapes, strict=True)]


def _joined(parts: list[Tensor]) -> Tensor:
    return torch.cat(parts) if len(parts) > 1 else parts[0]  # cat would copy a lone part
