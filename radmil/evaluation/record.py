"""What was run, in a form that fits JSON: settings, models and versions."""

import os
import platform
import sys
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import PurePath
from typing import Any

import numpy as np
from sklearn.pipeline import FeatureUnion, Pipeline

from radmil.core.version import __version__

_LIBRARIES = {
    "numpy": "numpy",
    "scipy": "scipy",
    "pandas": "pandas",
    "sklearn": "scikit-learn",
    "imblearn": "imbalanced-learn",
    "lightgbm": "lightgbm",
    "statsmodels": "statsmodels",
    "SimpleITK": "SimpleITK",
    "numba": "numba",
    "torch": "torch",
    "timm": "timm",
    "openslide": "openslide-python",
}


def run_record(models: Mapping[str, Any], **settings: Any) -> dict[str, Any]:
    versions = {"radmil": __version__, "python": platform.python_version()}
    for module, package in _LIBRARIES.items():
        if version := getattr(sys.modules.get(module), "__version__", None):
            versions[package] = str(version)
    return {
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        **describe(settings),
        "models": {name: _steps_of(model) for name, model in models.items()},
        "versions": versions,
    }


def describe(value: Any) -> Any:
    """A parameter's value as plain data. An estimator becomes its class and parameters."""
    if isinstance(value, Pipeline | FeatureUnion):
        return {"class": type(value).__name__, "steps": _steps_of(value, split_union=True)}
    if hasattr(value, "get_params") and not isinstance(value, type):
        return {"class": type(value).__name__, "params": describe(value.get_params(deep=False))}
    if isinstance(value, Mapping):
        return {str(key): describe(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return describe(value.tolist())
    if isinstance(value, list | tuple | range):
        return [describe(item) for item in value]
    if isinstance(value, os.PathLike):
        return PurePath(value).name
    if isinstance(value, float) and not np.isfinite(value):
        return str(value)
    if isinstance(value, str | int | float | None):
        return value
    return getattr(value, "__name__", type(value).__name__)


def _steps_of(model: Any, split_union: bool = False) -> list[dict[str, Any]]:
    if isinstance(model, Pipeline):
        steps = model.steps
    else:
        steps = model.transformer_list if split_union else [(type(model).__name__.lower(), model)]
    return [
        {"name": name, **(describe(step) if hasattr(step, "get_params") else {"class": str(step)})}
        for name, step in steps
    ]
