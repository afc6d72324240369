"""Small synthetic inputs for a plugin, chosen by its kind and by its parameters' names."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier, is_regressor

from radmil import datasets
from radmil.core.bag import Bag, object_column
from radmil.core.errors import PluginError
from radmil.core.outcomes import survival
from radmil.core.registry import plugin_name

_PATIENTS = 40
_IMAGED_PATIENTS = 8
_ONLY_EXTRACTED_PATIENTS = 3

_REQUIRED = {
    **{name: name for name in ("image", "scan", "mask", "slide", "tpef", "shg", "column")},
    "images": {"image": "mask"},
    "columns": ["age", "sex"],
    "estimator": "logistic",
    "extractor": {"radiomics": {"image": "image", "mask": "mask"}},
}
_ENCODER = {"test_resnet": {"weights": "random", "input_px": 32}}
_SLICES = {"offsets": (0,), "size_px": 32, "classifier": "logistic"}
_FEATURES = {"featureClass": {"firstorder": None}, "setting": {"binCount": 8}}
_STUDY = {"params": _FEATURES, "rings_mm": [2], "classifier": "logistic", "cv": 2}
_TREES = {"grid": {"n_estimators": [5]}}
# Built-in plugins whose defaults would train for long, or download weights.
_QUICK: dict[str, dict[str, Any]] = {
    **dict.fromkeys(("extra_trees", "random_forest", "lightgbm", "xgboost"), _TREES),
    **{f"mil_{kind}": {"epochs": 2} for kind in ("classifier", "regressor", "survival")},
    "ensemble": {"n_estimators": 5},
    "inner_choice": {"candidates": ["logistic", "svm"], "cv": 2},
    "icc": {"extractor": {"radiomics": {"image": "image", "mask": "mask", "params": _FEATURES}}},
    "super_resolution": {"images": "image", "scale": 2, "steps": 1, "denoise": False},
    "paired_tiles": {"tile_px": 256, "out_px": 32},
    "slide_tiles": {"tile_px": 64},
    "hibrid": {"features": "features", "epochs": 1},
    "mpmrecnet": {"encoder": _ENCODER, "tile_px": 256, "out_px": 32, "epochs": 1},
    "fiber_baseline": {"classifier": "logistic"},
    "peritumoral_radiomics": _STUDY,
    "slice_mil": {"encoder": _ENCODER, "epochs": 1, "cv": 2, **_SLICES},
    "rectal_pni": {"encoder": _ENCODER, "epochs": 1, "mil": _SLICES, **_STUDY},
}


def example_params(name: str | None, factory: Callable[..., Any]) -> dict[str, Any]:
    """Values for the parameters that have no default, and quick settings for built-in plugins."""
    parameters = inspect.signature(factory).parameters.values()
    required = [known.name for known in parameters if known.default is known.empty]
    return {key: _REQUIRED[key] for key in required if key in _REQUIRED} | _QUICK.get(
        name or "", {}
    )


def example_table(kind: str, step: Any, folder: Path) -> pd.DataFrame:
    """X for the step: a cohort, bags, or a table of features."""
    if columns := dict(_file_columns(step)):
        count = _ONLY_EXTRACTED_PATIENTS if kind == "extractor" else _IMAGED_PATIENTS
        return _cohort(columns, count, folder)
    if kind in ("extractor", "study"):
        raise PluginError(
            f"It is not known what files {type(step).__name__} reads. Give a few patients: "
            "check_plugin(plugin, X=cohort)."
        )
    if plugin_name(step) == "plh":
        chances = np.random.default_rng(0).random((_PATIENTS, 9, 1))
        return pd.DataFrame({"bag": object_column([Bag(bag) for bag in chances])}, _ids(_PATIENTS))
    if kind == "aggregator" or hasattr(step, "aggregator"):
        count = getattr(getattr(step, "aggregator", None), "bag_columns", 1)
        names = tuple(f"bag{number}" for number in range(count))
        return datasets.make_bags(_PATIENTS, n_features=4, columns=names, signal=0)[0]
    names = tuple(f"t2_{region}_original_glcm_{n}" for region in ("tumor", "ring3mm") for n in "AB")
    values = np.random.default_rng(0).normal(size=(_PATIENTS, len(names)))
    return pd.DataFrame(values, _ids(_PATIENTS), names)


def example_outcome(step: Any, X: pd.DataFrame) -> Any:
    """An outcome that X says nothing of: classes, numbers, or else survival."""
    order = np.random.default_rng(1).permutation(len(X))
    if is_classifier(step) or not hasattr(step, "predict") or hasattr(step, "predict_proba"):
        return order % 2
    return order + 0.5 if is_regressor(step) else survival(order % 5 > 0, order + 1.0)


def telling_table(noise: pd.DataFrame, y: np.ndarray) -> tuple[pd.DataFrame, np.ndarray]:
    """The table with y's signal in every column, and that signal, which a score should follow."""
    truth = -y[y.dtype.names[1]] if y.dtype.names else y
    truth = (truth - truth.mean()) / truth.std()
    return noise.add(truth, axis=0), truth


def _file_columns(step: Any) -> Iterator[tuple[str, str]]:
    """The cohort's columns that the step's parameters name, each with its kind of content."""
    kinds = {"image": "scan", "images": "scan", "scan": "scan", "column": "features"}
    kinds |= {name: name for name in ("mask", "slide", "tpef", "shg")} | {"columns": "clinical"}
    params = step if isinstance(step, Mapping) else step.get_params()
    for path, value in params.items():
        name = str(path).split("__")[-1]
        if name not in kinds:
            if isinstance(value, Mapping):
                yield from _file_columns(value)
            continue
        is_multiphoton = name == "image" and path.replace("image", "channel") in params
        for column in [value] if isinstance(value, str) else value or ():
            yield column, "shg" if is_multiphoton else kinds[name]
            if kinds[name] == "scan":
                mask = value[column] if isinstance(value, Mapping) else f"{column}_mask"
                yield mask, "mask"


def _cohort(columns: Mapping[str, str], count: int, folder: Path) -> pd.DataFrame:
    kinds = set(columns.values())
    cells: dict[str, Any] = {"clinical": np.random.default_rng(0).normal(60, 9, count)}
    if kinds & {"scan", "mask"}:
        scans = datasets.make_ring_cohort(folder / "scans", count)
        cells |= {"scan": scans["scan"], "mask": scans["scan_mask"]}
    if kinds & {"tpef", "shg"}:
        fields = datasets.make_multiphoton_cohort(folder / "fields", count, n_fields=1, size=96)
        cells |= {"tpef": fields["tpef"], "shg": fields["shg"]}
    if "slide" in kinds:
        cells["slide"] = datasets.make_slide_cohort(folder, count, tiles_across=2)["slide"]
    if "features" in kinds:
        cells["features"] = [str(folder / f"{number}.npy") for number in range(count)]
        for path, bag in zip(cells["features"], datasets.make_bags(count)[0]["bag"], strict=True):
            np.save(path, bag.instances)
    return pd.DataFrame({name: list(cells[kind]) for name, kind in columns.items()}, _ids(count))


def _ids(count: int) -> pd.Index:
    return pd.Index([f"MRN{number:04d}" for number in range(count)], name="patient")
