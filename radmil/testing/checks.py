"""What every plugin must do, so that validation, workers and model files can rely on it."""

import inspect
import os
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import cloudpickle
import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier
from sklearn.metrics import roc_auc_score

from radmil.core.bag import Bag
from radmil.core.errors import MissingExtraError, PluginError
from radmil.core.patients import patient_ids
from radmil.core.registry import find_plugin, list_plugins, plugin_name
from radmil.core.script_classes import script_classes_kept
from radmil.core.workers import UNSENDABLE_REMEDY
from radmil.evaluation.record import describe
from radmil.extractors.base import Extractor
from radmil.nn.encoder import Encoder
from radmil.persistence.model_file import load, save
from radmil.testing.examples import example_outcome, example_params, example_table, telling_table

_OUTPUTS = ("predict_proba", "decision_function", "predict", "transform")
_LEAKING_AUC = 0.9  # noise reaches this in 40 patients about twice in a million
_REVERSED = -0.5  # a correlation with the truth


def check_plugin(plugin: Any, X: pd.DataFrame | None = None, y: Any = None, **params: Any) -> None:
    """Raise a PluginError that names the first rule that the plugin breaks.

    Parameters
    ----------
    plugin : name, class, function or estimator
    X, y : optional
        A few patients to check it on. By default they are synthetic: features, bags, or files for
        the parameters called `image`, `images`, `mask`, `slide`, `tpef`, `shg` and `column`.
    **params
        The plugin's parameters.
    """
    list_plugins()
    name = plugin if isinstance(plugin, str) else None
    factory = find_plugin(plugin).load() if isinstance(plugin, str) else plugin
    is_built = not inspect.isclass(factory) and (
        hasattr(factory, "get_params") or not callable(factory)
    )

    def build() -> Any:
        if is_built:
            return clone(factory).set_params(**params)
        return factory(**example_params(name, factory) | params)

    label = name or getattr(factory, "__name__", type(factory).__name__)
    with (
        tempfile.TemporaryDirectory() as place,
        mock.patch.dict(os.environ, RADMIL_CACHE=str(Path(place, "cache"))),
        script_classes_kept(),
    ):
        checks = _Checks(label, Path(place))
        with checks.rule("it can be built from the parameters given to check_plugin"):
            step = build()
        name = name or plugin_name(step)
        kind = find_plugin(name).kind if name else _kind_of(step)
        if kind == "encoder":
            checks.encoder(step, build())
            return
        with checks.rule("it is registered under the kind of its base class"):
            _require(_kind_of(step) in (kind, "head"), f"it is of the kind {_kind_of(step)}")
        with checks.rule("__init__ keeps each parameter as it is, under its own name"):
            step = clone(step)
        with checks.rule("a classifier inherits ClassifierMixin, before BaseEstimator"):
            if hasattr(step, "decision_function") or hasattr(step, "predict_proba"):
                _require(is_classifier(step), "it scores classes, but is not tagged a classifier")
        if kind == "aggregator" and not hasattr(step, "fit"):
            from radmil.heads.mil_classifier import MILClassifier

            step = MILClassifier(step, epochs=2)
        table = example_table(kind, step, Path(place)) if X is None else X
        outcome = example_outcome(step, table) if y is None else y
        checks.step(step, table, outcome, is_registered=name is not None)
        if X is None and y is None and kind != "extractor":
            checks.no_leak(outcome)
            takes_numbers = (table.dtypes == "float64").all()
            if kind == "head" and takes_numbers and not hasattr(step, "transform"):
                checks.direction(step, table, outcome)


def _kind_of(step: Any) -> str:
    if isinstance(step, Encoder) or hasattr(step, "state_dict"):
        return "encoder"
    if isinstance(step, Extractor):
        return "extractor"
    return "aggregator" if hasattr(step, "build") or hasattr(step, "_describe") else "head"


class _Checks:
    def __init__(self, label: str, folder: Path) -> None:
        self._label, self._folder = label, folder
        self._in_training: Any = None

    @contextmanager
    def rule(self, text: str) -> Iterator[None]:
        try:
            yield
        except MissingExtraError:
            raise
        except Exception as error:
            raise PluginError(
                f"'{self._label}' breaks the rule that {text}.\n{type(error).__name__}: {error}"
            ) from error

    def step(self, template: Any, X: pd.DataFrame, y: Any, is_registered: bool) -> None:
        step, before = clone(template), _numbers(X)
        settings = describe(step.get_params(deep=False))
        with self.rule("it can be fitted, and fit returns self"):
            _require(step.fit(X, y) is step, "fit returned something else")
        with self.rule("fit leaves the parameters as they were"):
            _require(describe(step.get_params(deep=False)) == settings, "they have changed")
        with self.rule("it gives one row a patient, in order, with named columns"):
            method = next((name for name in _OUTPUTS if hasattr(step, name)), "predict")
            if method == "transform" and hasattr(step, "set_output"):
                step.set_output(transform="pandas")
            output = getattr(step, method)(X)
            _require_shape(step, method, output, X)
            expected = _numbers(output)
        with self.rule("it leaves X as it was"):
            _require_equal(_numbers(X), before)
        with self.rule("a patient's result does not depend on the other patients"):
            for rows in ([len(X) - 1, 1], [0]):
                _require_equal(_numbers(getattr(step, method)(X.iloc[rows])), expected[rows])
        with self.rule(f"it can be pickled, to be sent to a worker. {UNSENDABLE_REMEDY}"):
            copy = cloudpickle.loads(cloudpickle.dumps(step))
            _require_equal(_numbers(getattr(copy, method)(X[:2])), expected[:2])
        with self.rule("the same data and random_state give the same result, cached or not"):
            again = clone(template)
            with mock.patch.dict(os.environ, RADMIL_CACHE=str(self._folder / "other-cache")):
                if method == "transform" and hasattr(again, "fit_transform"):
                    self._in_training = again.fit_transform(X, y)
                else:
                    again.fit(X, y)
                _require_equal(_numbers(getattr(again, method)(X)), expected)
        if is_registered:
            with self.rule("a model file can hold it, and then holds no patient's ID"):
                save(step, path := self._folder / "model.radmil")
                with zipfile.ZipFile(path) as archive:
                    text = archive.read("model.json").decode()
                kept = [
                    name for name in patient_ids(X) if f'"{name}"' in text and not name.isdigit()
                ]
                _require(not kept, "list the attribute with the IDs in patient_attributes")
                _require_equal(_numbers(getattr(load(path), method)(X[:2])), expected[:2])

    def no_leak(self, y: np.ndarray) -> None:
        """y is noise, so what the next step is handed in training must not tell it."""
        if self._in_training is None or len(y) < 40:
            return
        with self.rule(
            "fit_transform does not hand the labels on; cross-fit with radmil.Signature"
        ):
            for _, values in pd.DataFrame(self._in_training).select_dtypes("number").items():
                auc = roc_auc_score(y, values.fillna(0))
                _require(max(auc, 1 - auc) < _LEAKING_AUC, f"random labels get AUC {auc:.2f}")

    def direction(self, template: Any, noise: pd.DataFrame, y: np.ndarray) -> None:
        """A reversed score passes every other rule, and turns an AUC of 0.8 into 0.2."""
        X, truth = telling_table(noise, y)
        with self.rule(
            "a higher score means the second of classes_, a larger number, or an earlier event"
        ):
            step = clone(template).fit(X, y)
            for method in ("predict_proba", "decision_function", "predict"):
                if hasattr(step, method):
                    scores = np.reshape(np.asarray(getattr(step, method)(X)), (len(X), -1))[:, -1]
                    is_reversed = np.ptp(scores) and np.corrcoef(scores, truth)[0, 1] < _REVERSED
                    _require(not is_reversed, f"{method} is reversed, on features that tell y")

    def encoder(self, encoder: Any, again: Any) -> None:
        from radmil.nn.encoder_frozen import frozen_encoder
        from radmil.nn.encoder_lookup import encoder_identity, resolve_encoder

        with self.rule("it is an Encoder, or a torch module from images to vectors"):
            pair = [resolve_encoder(each) for each in (encoder, again)]
        if pair[0].weights is None and isinstance(pair[0].architecture, str):
            pair = [each.replace(weights="random") for each in pair]  # nothing is downloaded
        with self.rule("it has the same weights each time: load them, or seed them"):
            _require(encoder_identity(pair[0]) == encoder_identity(pair[1]), "they differ")
        images = np.random.default_rng(0).integers(0, 256, (2, 40, 40, 3), dtype=np.uint8)
        with self.rule("it gives each image a finite vector, whatever else is in the batch"):
            frozen = frozen_encoder(pair[0], "cpu")
            vectors = frozen(images)
            tolerance = 1e-4 * np.abs(vectors).max()
            np.testing.assert_allclose(frozen(images[1:]), vectors[1:], atol=tolerance)
        with self.rule("it can be pickled, to be sent to a worker"):
            cloudpickle.dumps(encoder)


def _require_shape(step: Any, method: str, output: Any, X: pd.DataFrame) -> None:
    _require(len(output) == len(X), f"{len(X)} patients gave {len(output)} rows")
    if method == "transform":
        _require(isinstance(output, pd.DataFrame), "implement get_feature_names_out")
        _require(output.index.equals(X.index), "the index is not X's")
        _require(output.columns.is_unique and output.shape[1], "columns are missing or repeated")
        _require(list(output) == list(step.get_feature_names_out()), "their names differ")
    else:
        _require(np.isfinite(output).all(), "some scores are not finite")
    if method == "predict_proba":
        _require(np.shape(output)[1:] == (len(step.classes_),), "give a column for each class")
        _require(np.allclose(np.sum(output, axis=1), 1), "the probabilities do not sum to 1")


def _numbers(output: Any) -> np.ndarray:
    """A copy of each cell as an array of numbers, or as text."""

    def plain(cell: Any) -> np.ndarray:
        if isinstance(cell, Bag):
            return np.array(cell.instances, dtype=float)
        if hasattr(cell, "dataobj"):
            return np.array(cell.dataobj, dtype=float)
        if hasattr(cell, "GetSpacing"):
            from SimpleITK import GetArrayFromImage

            return GetArrayFromImage(cell).astype(float)
        values = np.array(cell)
        return values.astype(float) if values.dtype.kind in "fiub" else np.array(str(cell))

    return np.frompyfunc(plain, 1, 1)(pd.DataFrame(output).to_numpy(object))


def _require_equal(found: np.ndarray, expected: np.ndarray) -> None:
    _require(found.shape == expected.shape, f"the shape is {found.shape}, not {expected.shape}")
    for one, other in zip(map(np.asarray, found.flat), map(np.asarray, expected.flat), strict=True):
        is_equal = one.shape == other.shape and (
            np.allclose(one, other, rtol=1e-4, atol=1e-6, equal_nan=True)
            if one.dtype == other.dtype == float
            else np.array_equal(one, other)
        )
        if not is_equal:
            raise AssertionError(f"{one.ravel()[:3]} differs from {other.ravel()[:3]}")


def _require(condition: Any, problem: str) -> None:
    if not condition:
        raise AssertionError(problem)
