"""The built-in encoders. Each takes `weights` and any other parameter of `Encoder`."""

import os
from typing import Any

from radmil.nn.encoder import IMAGENET_MEAN, IMAGENET_STD, MAXVIT, Encoder

Weights = str | os.PathLike[str] | None


def uni(weights: Weights = None, **settings: Any) -> Encoder:
    """UNI, a ViT-L/16 trained on H&E tiles (Chen et al. 2024). Its weights are gated."""
    source = "MahmoodLab/UNI/pytorch_model.bin"
    entry = _entry("vit_large_patch16_224", 1024, "CC-BY-NC-ND-4.0", source)
    entry.options = {"init_values": 1e-5, "dynamic_img_size": True}
    return entry.replace(weights=weights, **settings)


def maxvit(weights: Weights = None, **settings: Any) -> Encoder:
    """torchvision's MaxViT-T (ImageNet), ending in pooling, LayerNorm and a linear layer."""
    source = "https://download.pytorch.org/models/maxvit_t-bc5ab103.pth"
    return _entry(MAXVIT, 512, "BSD-3-Clause", source).replace(weights=weights, **settings)


def resnet18(weights: Weights = None, **settings: Any) -> Encoder:
    """ResNet-18 (ImageNet), small enough for a CPU."""
    return _entry("resnet18.a1_in1k", 512, "Apache-2.0").replace(weights=weights, **settings)


def resnet101(weights: Weights = None, **settings: Any) -> Encoder:
    """ResNet-101 with torchvision's ImageNet weights."""
    return _entry("resnet101.tv_in1k", 2048, "BSD-3-Clause").replace(weights=weights, **settings)


def vgg19(weights: Weights = None, **settings: Any) -> Encoder:
    """VGG-19 with torchvision's ImageNet weights, up to its second dense layer."""
    return _entry("vgg19.tv_in1k", 4096, "BSD-3-Clause").replace(weights=weights, **settings)


def densenet201(weights: Weights = None, **settings: Any) -> Encoder:
    """DenseNet-201 with torchvision's ImageNet weights."""
    return _entry("densenet201.tv_in1k", 1920, "Apache-2.0").replace(weights=weights, **settings)


def _entry(architecture: str, width: int, licence: str, source: str | None = None) -> Encoder:
    return Encoder(
        architecture,
        input_px=224,
        mean=IMAGENET_MEAN,
        std=IMAGENET_STD,
        width=width,
        source=source or f"timm/{architecture}",
        licence=licence,
    )
