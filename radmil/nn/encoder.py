"""The description of an image encoder: plain data, from which its network is built."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Self

from sklearn.base import BaseEstimator

from radmil.core.errors import PluginError, did_you_mean

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
MAXVIT = "torchvision:maxvit_t"


class Encoder(BaseEstimator):
    """A network that turns an image into a vector. `resolve_encoder` fills in what is left None.

    Parameters
    ----------
    architecture : str or torch.nn.Module
        A timm model's name, or a module that maps normalised (n, 3, H, W) images to (n, width).
    weights : path, "random" or None
        A file with a state dict; None takes the publisher's weights, or a module's own.
    input_px : int
        The edge, in pixels, to which images are resized.
    mean, std : three numbers each
        The normalisation of red, green and blue, on a scale from 0 to 1.
    width : int
        The length of the vector.
    options : mapping
        Arguments for `timm.create_model`.
    source : str
        The publisher's weights: a Hugging Face repository ("owner/name", or "owner/name/file"),
        or a URL.
    licence : str
        The terms of the publisher's weights.
    random_state : int
        The seed of `weights="random"`.
    """

    def __init__(
        self,
        architecture: Any,
        weights: str | os.PathLike[str] | None = None,
        *,
        input_px: int | None = None,
        mean: Sequence[float] | None = None,
        std: Sequence[float] | None = None,
        width: int | None = None,
        options: Mapping[str, Any] | None = None,
        source: str | None = None,
        licence: str | None = None,
        random_state: int = 0,
    ) -> None:
        self.architecture = architecture
        self.weights = weights
        self.input_px = input_px
        self.mean = mean
        self.std = std
        self.width = width
        self.options = options
        self.source = source
        self.licence = licence
        self.random_state = random_state

    @property
    def name(self) -> str:
        """The architecture's name, for messages and file attributes."""
        is_named = isinstance(self.architecture, str)
        return self.architecture if is_named else type(self.architecture).__name__

    def replace(self, **settings: Any) -> Self:
        """A copy with other settings. A torch module is shared, not copied."""
        params = self.get_params(deep=False)
        for key in settings.keys() - params.keys():
            raise PluginError(f"An encoder has no parameter '{key}'. {did_you_mean(key, params)}")
        return type(self)(**params | settings)
