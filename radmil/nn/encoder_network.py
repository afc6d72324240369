"""An encoder as a trainable torch module that takes the images of a bag as they are."""

import copy
from typing import Any, Self

from radmil.core.errors import InputError, needs_extra
from radmil.nn.encoder import MAXVIT, Encoder
from radmil.nn.encoder_lookup import resolve_encoder
from radmil.nn.encoder_weights import load_weights_into, weights_file

with needs_extra("deep"):
    import torch
    from torch import nn

    from radmil.nn.state import seeded

_FULL_SCALE = {torch.uint8: 255, torch.uint16: 65535}


class EncoderNetwork(nn.Module):
    """Images to (n, width) vectors: scaling, resizing, normalisation, then `backbone`.

    Images are (n, H, W) or (n, H, W, C) with one or three channels, or (n, C, H, W); uint8,
    uint16, or floats from 0 to 1. Grey takes the first channel's mean and SD, and is repeated.

    With `fixed_statistics`, training leaves batch-norm statistics alone and drops nothing at
    random, so that gradients do not depend on how a bag is cut into sub-batches.
    """

    mean: torch.Tensor
    std: torch.Tensor

    def __init__(self, backbone: nn.Module, encoder: Encoder, fixed_statistics: bool) -> None:
        super().__init__()
        assert encoder.input_px is not None and encoder.width is not None
        self.backbone = backbone
        self.input_px, self.width = encoder.input_px, encoder.width
        self.fixed_statistics = fixed_statistics
        for name, values in (("mean", encoder.mean), ("std", encoder.std)):
            column = torch.tensor(values, dtype=torch.float32).view(-1, 1, 1)
            self.register_buffer(name, column, persistent=False)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.backbone.train(mode and not self.fixed_statistics)
        return self

    def prepare(self, images: torch.Tensor) -> torch.Tensor:
        """The backbone's input: normalised (n, 3, input_px, input_px) floats, channels last."""
        if images.ndim == 3:
            images = images[..., None]
        if images.ndim == 4 and images.shape[-1] in (1, 3):
            images = images.permute(0, 3, 1, 2)
        if images.ndim != 4 or images.shape[1] not in (1, 3):
            raise InputError(
                "An encoder takes images with one or three channels, but these instances have "
                f"shape {tuple(images.shape)}. Vectors need no encoder."
            )
        if not images.is_floating_point() and images.dtype not in _FULL_SCALE:
            raise InputError(
                f"Images must be uint8, uint16 or floats from 0 to 1, not {images.dtype}."
            )
        pixels = images.to(self.mean.dtype) / _FULL_SCALE.get(images.dtype, 1)
        size = (self.input_px, self.input_px)
        if pixels.shape[2:] != size:
            pixels = nn.functional.interpolate(pixels, size, mode="bilinear", antialias=True)
        channels = pixels.shape[1]
        pixels = (pixels - self.mean[:channels]) / self.std[:channels]
        return pixels.expand(-1, 3, -1, -1).contiguous(memory_format=torch.channels_last)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return vectors_of(self.backbone(self.prepare(images)))


def build_network(
    encoder: Any, *, load_weights: bool = True, fixed_statistics: bool = True
) -> EncoderNetwork:
    """A new module on the CPU, in eval mode. A user's own module is copied, never changed.

    `load_weights=False` is for a network whose state dict is about to be loaded.
    """
    encoder = resolve_encoder(encoder)
    return EncoderNetwork(build_backbone(encoder, load_weights), encoder, fixed_statistics).eval()


def build_backbone(encoder: Encoder, load_weights: bool = True) -> nn.Module:
    """The architecture without its classifier."""
    path = weights_file(encoder) if load_weights else None
    with seeded(encoder.random_state or 0):
        backbone, classifier = _architecture_of(encoder)
    if path is not None:
        load_weights_into(backbone, path, classifier)
    return backbone


def vectors_of(output: Any) -> torch.Tensor:
    """A backbone's output as (n, width). A feature map is averaged over its positions."""
    if not isinstance(output, torch.Tensor) or output.ndim not in (2, 4):
        found = tuple(output.shape) if isinstance(output, torch.Tensor) else type(output).__name__
        raise InputError(
            f"An encoder must return (n, width) vectors or (n, width, H, W) maps, not {found}. "
            "Wrap it in a module that picks the vector."
        )
    return output if output.ndim == 2 else output.mean((2, 3))


def _architecture_of(encoder: Encoder) -> tuple[nn.Module, tuple[str, ...]]:
    """The module, and the names of the classifier layers that it goes without."""
    if not isinstance(encoder.architecture, str):
        return copy.deepcopy(encoder.architecture).cpu(), ()
    with needs_extra("deep"):
        import timm
        import torchvision

    if encoder.architecture == MAXVIT:
        maxvit = torchvision.models.maxvit_t(input_size=(encoder.input_px or 224,) * 2)
        maxvit.classifier = maxvit.classifier[:4]
        return maxvit, ("classifier.5",)
    try:
        model = timm.create_model(encoder.architecture, num_classes=0, **encoder.options or {})
    except (RuntimeError, TypeError, OSError) as error:
        raise InputError(f"timm cannot build the encoder {encoder.name}: {error}") from error
    classifier = getattr(model, "pretrained_cfg", {}).get("classifier") or ()
    return model, (classifier,) if isinstance(classifier, str) else tuple(classifier)
