"""The simple models that an image model has to beat."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from radmil.core.errors import ExtractionError
from radmil.core.outcomes import check_outcome
from radmil.core.registry import plugin_name
from radmil.evaluation.extraction import entry_steps
from radmil.evaluation.scoring import kind_to_predict
from radmil.heads.ridge import ridge
from radmil.pipeline import make_pipeline

_MASK_SETTINGS = ("label", "label_channel", "correctMask", "geometryTolerance")


def baseline_models(
    models: Mapping[str, Any],
    X: pd.DataFrame,
    y: Any,
    clinical: Sequence[str] = (),
    with_volume: bool = True,
) -> dict[str, Any]:
    """The models "clinical alone" and "volume alone", where the study has what they need.

    The clinical columns are `clinical`, or else all that the models' `Clinical` steps use. The
    volume is that of the first `Radiomics` step's mask.
    """
    inputs = {}
    steps = list(_steps_called("clinical", models))
    used = [
        c
        for step in steps
        for c in ([step.columns] if isinstance(step.columns, str) else step.columns)
    ]
    if columns := list(dict.fromkeys(clinical or used)):
        like = steps[0].get_params() if len(steps) == 1 and not clinical else {}
        inputs["clinical alone"] = {"clinical": like | {"columns": columns}}
    radiomics = next(_steps_called("radiomics", models), None) if with_volume else None
    if radiomics is not None and (volume := _volume_extractor(radiomics, X)) is not None:
        inputs["volume alone"] = volume
    return {
        name: make_pipeline(step, _head_for(check_outcome(X, y), models))
        for name, step in inputs.items()
        if name not in models
    }


def _steps_called(name: str, models: Mapping[str, Any]) -> Iterator[Any]:
    return (s for model in models.values() for s in entry_steps(model) if plugin_name(s) == name)


def _head_for(y: Any, models: Mapping[str, Any]) -> Any:
    kind = kind_to_predict(models, y)
    return ridge() if kind == "numbers" else "cox" if kind == "survival" else "logistic"


def _volume_extractor(radiomics: Any, X: pd.DataFrame) -> Any:
    settings = radiomics.portable_params()["params"].get("setting") or {}
    params = {
        "setting": {name: settings[name] for name in _MASK_SETTINGS if name in settings},
        "featureClass": {"shape": ["VoxelVolume"]},
    }
    where = {
        name: getattr(radiomics, name)
        for name in ("mask", "mask_label", "volume", "cache", "on_error")
    }
    volume = type(radiomics)(radiomics.image, params=params, **where)
    try:
        volume.transform(X.iloc[:1])
    except ExtractionError as error:
        if any("2-D" in reason for reason in error.failures.values()):
            warnings.warn("The images are 2-D, so there is no volume baseline.", stacklevel=2)
            return None
    return volume
