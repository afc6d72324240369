"""Reading a preset, or a PyRadiomics parameter file or dict."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from radmil.core.errors import InputError, did_you_mean
from radmil.io.yaml_file import read_yaml
from radmil.radiomics.feature_names import FEATURES, ONLY_BY_NAME, WITHDRAWN, default_features
from radmil.radiomics.presets import PRESETS
from radmil.radiomics.settings import ImageSettings, ScanSettings, parse_settings, setting_names

ParamsLike = str | os.PathLike[str] | Mapping[str, Any] | None

IMAGE_TYPES = (
    *("Original", "Wavelet", "LoG", "Square", "SquareRoot", "Logarithm", "Exponential"),
    *("Gradient", "LBP2D", "LBP3D"),
)
_SECTIONS = ("setting", "imageType", "featureClass")


@dataclass(frozen=True)
class Params:
    """What to compute: the settings, each image type's own, and the features by class."""

    settings: ScanSettings
    image_types: dict[str, ScanSettings]
    features: dict[str, tuple[str, ...]]


def params_as_dict(params: ParamsLike) -> Mapping[str, Any]:
    """The parameter file's content, from a preset's name, a path or the content itself."""
    if params is None:
        return PRESETS["default"]
    if isinstance(params, Mapping):
        return params
    if isinstance(params, str) and params.casefold() in PRESETS:
        return PRESETS[params.casefold()]
    if not isinstance(params, str | os.PathLike) or not Path(params).is_file():
        raise InputError(
            f"params='{params}' is neither a parameter file nor a preset. "
            + did_you_mean(params, PRESETS)
        )
    return _mapping(read_yaml(params), f"The parameter file '{params}'")


def parse_params(params: ParamsLike) -> Params:
    """Checked parameters. Whatever is unknown or not supported is refused by name."""
    content = params_as_dict(params)
    for name in content:
        if name in setting_names(ScanSettings):
            raise InputError(f"'{name}' belongs under 'setting': {{'setting': {{'{name}': …}}}}.")
        _require_known(name, _SECTIONS, "section")
    shared, image_types, classes = (_mapping(content.get(s), f"'{s}'") for s in _SECTIONS)
    classes = classes or dict.fromkeys(FEATURES)
    return Params(
        parse_settings(shared),
        {
            name: _image_settings(name, shared, _mapping(own, f"The image type '{name}'"))
            for name, own in (image_types or {"Original": {}}).items()
        },
        {family: _features(family, names) for family, names in classes.items()},
    )


def _image_settings(name: str, shared: Mapping[str, Any], own: Mapping[str, Any]) -> ScanSettings:
    _require_known(name, IMAGE_TYPES, "image type")
    settings = parse_settings({**shared, **own})
    for key in own:
        if key not in setting_names(ImageSettings):
            raise InputError(
                f"The setting '{key}' acts before any filter, so it cannot be set for the image "
                f"type {name} alone. Move it under 'setting'."
            )
    if name == "LoG" and not settings.sigma:
        raise InputError("The image type LoG needs its widths in mm, such as sigma: [1.0, 3.0].")
    return settings


def _features(family: str, names: Any) -> tuple[str, ...]:
    _require_known(family, tuple(FEATURES), "feature class")
    if not names:
        return default_features(family)
    names = [names] if isinstance(names, str) else list(names)
    for name in names:
        if name in WITHDRAWN.get(family, ()):
            raise InputError(
                f"The {family} feature '{name}' repeats another, and PyRadiomics has withdrawn it. "
                "Remove it from the parameters."
            )
        known = (*default_features(family), *ONLY_BY_NAME.get(family, ()))
        _require_known(name, known, f"{family} feature")
    return tuple(dict.fromkeys(names))


def _require_known(name: Any, known: tuple[str, ...], what: str) -> None:
    if name not in known:
        raise InputError(f"The {what} '{name}' is not supported. {did_you_mean(name, known)}")


def _mapping(value: Any, what: str) -> Mapping[str, Any]:
    if not isinstance(value, Mapping | None):
        raise InputError(f"{what} must hold name: value pairs.")
    return value or {}
