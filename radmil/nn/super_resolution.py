"""The super-resolution generator, whose output averages back to its input."""

import functools
from collections.abc import Mapping

import numpy as np

from radmil.core.errors import InputError, needs_extra

with needs_extra("deep"):
    import torch
    from torch import nn
    from torch.nn import functional

    from radmil.nn.state import choose_device, load_weights, seeded

Weights = Mapping[str, np.ndarray]

_WIDTH = 32
_BLOCKS = 4
_REACH_PX = 2 * _BLOCKS + 3  # how far the convolutions see
_TILE_PX = 256


class Generator(nn.Module):
    """Residual blocks and sub-pixel upsampling: (n, 1, H, W) to (n, 1, scale·H, scale·W).

    The network only adds detail to bicubic interpolation, and starts by adding none. It has no
    biases and its first kernels sum to zero, so it commutes with a change of intensity scale or
    offset, and adds nothing where the image is flat.
    """

    def __init__(self, scale: int) -> None:
        super().__init__()
        self.scale = scale
        self.first = nn.Conv2d(1, _WIDTH, 5, bias=False)
        self.blocks = nn.ModuleList(
            nn.Sequential(_convolution(_WIDTH), nn.LeakyReLU(0.1), _convolution(_WIDTH))
            for _ in range(_BLOCKS)
        )
        self.last = _convolution(scale**2)
        nn.init.zeros_(self.last.weight)

    def detail(self, coarse: torch.Tensor) -> torch.Tensor:
        kernels = self.first.weight - self.first.weight.mean((2, 3), keepdim=True)
        features = functional.conv2d(functional.pad(coarse, (2,) * 4, mode="replicate"), kernels)
        features = features.contiguous(memory_format=torch.channels_last)
        for block in self.blocks:
            features = features + block(features)
        return functional.pixel_shuffle(self.last(features), self.scale)

    def forward(self, coarse: torch.Tensor) -> torch.Tensor:
        return made_consistent(self.detail(coarse), coarse, self.scale)


def bicubic(coarse: torch.Tensor, scale: int) -> torch.Tensor:
    return functional.interpolate(coarse, scale_factor=scale, mode="bicubic")


def made_consistent(detail: torch.Tensor, coarse: torch.Tensor, scale: int) -> torch.Tensor:
    """`detail` plus the one bicubic surface that makes each block's mean its coarse pixel."""
    missing = coarse - functional.avg_pool2d(detail, scale)
    rows, columns = (_undo_blur(size, scale).to(coarse.device) for size in coarse.shape[-2:])
    return detail + bicubic(rows @ missing @ columns.T, scale)


def generator_from(weights: Weights, scale: int, device: str = "auto") -> Generator:
    """The generator with these weights, ready for inference."""
    with seeded(0):
        generator = Generator(scale)
    expected = {name: tuple(tensor.shape) for name, tensor in generator.state_dict().items()}
    if {name: array.shape for name, array in weights.items()} != expected:
        raise InputError(
            f"These are not the weights of a {scale}× generator. Give the scale that they were "
            "trained for, or make them with `radmil upscale`."
        )
    load_weights(generator, weights)
    return generator.to(choose_device(device)).eval().requires_grad_(False)


def upscale_slices(
    generator: Generator, slices: np.ndarray, out: np.ndarray | None = None
) -> np.ndarray:
    """(n, H, W) to float32 (n, scale·H, scale·W). Slices without negative values get none."""
    scale, device = generator.scale, generator.last.weight.device
    count, height, width = slices.shape
    upscaled = np.empty((count, height * scale, width * scale), np.float32) if out is None else out
    never_negative = slices.min() >= 0
    for row, plane in enumerate(slices):
        pixels = torch.from_numpy(np.array(plane, np.float32, order="C"))[None, None].to(device)
        level = pixels.median()  # taken off, so that a constant slice stays exactly constant
        coarse = pixels - level
        fine = made_consistent(_detail_by_tiles(generator, coarse), coarse, scale) + level
        if never_negative and fine.min() < 0:
            fine = _without_undershoot(fine, pixels, scale)
        upscaled[row] = fine[0, 0].cpu().numpy()
    return upscaled


def _detail_by_tiles(generator: Generator, coarse: torch.Tensor) -> torch.Tensor:
    """The same as one pass, in bounded memory: each tile brings all that its pixels can see."""
    scale, (height, width) = generator.scale, coarse.shape[-2:]
    detail = coarse.new_empty((1, 1, height * scale, width * scale))
    edge = _TILE_PX * scale
    for top in range(0, height, _TILE_PX):
        for left in range(0, width, _TILE_PX):
            above, before = min(top, _REACH_PX), min(left, _REACH_PX)
            rows = slice(top - above, top + _TILE_PX + _REACH_PX)
            columns = slice(left - before, left + _TILE_PX + _REACH_PX)
            tile = generator.detail(coarse[..., rows, columns])
            inner = tile[..., above * scale :, before * scale :][..., :edge, :edge]
            detail[..., top * scale :, left * scale :][..., :edge, :edge] = inner
    return detail


def _without_undershoot(fine: torch.Tensor, coarse: torch.Tensor, scale: int) -> torch.Tensor:
    """Clip at zero, and dim each block that was clipped until it has its mean again."""
    clipped = fine.clamp(min=0)
    means = functional.avg_pool2d(clipped, scale)
    gains = torch.where(means > 0, coarse / means, 0)
    return clipped * functional.interpolate(gains, scale_factor=scale)


@functools.lru_cache(maxsize=16)
def _undo_blur(size: int, scale: int) -> torch.Tensor:
    """The inverse, along one axis, of bicubic upsampling followed by block averaging."""
    impulses = torch.eye(size, dtype=torch.float64)[None, None]
    spread = functional.interpolate(impulses, scale_factor=(scale, 1), mode="bicubic")
    inverse = torch.linalg.inv(functional.avg_pool2d(spread, (scale, 1))[0, 0])
    # Far from the diagonal the entries would be denormal numbers, which are slow.
    return torch.where(inverse.abs() < 1e-12, 0, inverse).float()


def _convolution(channels: int) -> nn.Conv2d:
    return nn.Conv2d(_WIDTH, channels, 3, padding=1, bias=False)
