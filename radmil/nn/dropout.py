"""Dropout that draws four decisions from each random number."""

import torch
from torch import Tensor, nn

_LEVELS = 2**16


class Dropout(nn.Dropout):
    """On a CPU, torch's own takes as long as the layer before it."""

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and 0 < self.p < 1) or input.device.type != "cpu":
            return super().forward(input)
        words = torch.empty(-(-input.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
        draws = words.view(torch.int16)[: input.numel()].view(input.shape)
        dropped = min(round(self.p * _LEVELS), _LEVELS - 1)
        kept = (draws >= dropped - _LEVELS // 2).to(input.dtype)
        return input * kept.mul_(_LEVELS / (_LEVELS - dropped))
