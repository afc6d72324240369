"""Finding the steps of a model that read the cohort table, however deep they sit."""

import itertools
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import Pipeline

from radmil.core.errors import RadmilError
from radmil.core.plugin_params import resolve_plugin
from radmil.evaluation.outcome_guard import columns_named_by
from radmil.evaluation.record import describe
from radmil.io.cell_paths import has_image_suffix

_MOST_CANDIDATES = 256
_PROBES = 50


@dataclass(frozen=True)
class Reader:
    """A step, and whether it gets the table as it is, with no other step before it."""

    step: Any
    is_first: bool

    def columns(self, X: pd.DataFrame) -> list[str]:
        if hasattr(self.step, "input_columns"):
            return list(dict.fromkeys(self.step.input_columns(X)))
        named = columns_named_by(self.step, X)
        return [column for column in X.columns if column in named]


def readers_of(models: Mapping[str, Any]) -> list[Reader]:
    """Each distinct step that can be handed the cohort's columns."""
    distinct: dict[Any, Reader] = {}
    for model in models.values():
        for reader in _readers(model, True):
            key = (type(reader.step), json.dumps(describe(reader.step)), _paths_of(reader.step))
            if reader.is_first or key not in distinct:
                distinct[key] = reader
    return list(distinct.values())


def file_columns(X: pd.DataFrame, columns: list[str]) -> list[str]:
    """Those of the columns that name files or folders."""
    return [
        column
        for column in columns
        if any(_names_a_file(p) for cell in X[column].dropna()[:_PROBES] for p in paths_in(cell))
    ]


def paths_in(cell: Any) -> list[str]:
    """The paths in a cell of a file column; none for an image in memory, or an address."""
    several = isinstance(cell, list | tuple) or (isinstance(cell, np.ndarray) and cell.ndim == 1)
    items = cell if several else [cell]
    paths = (os.fspath(item) for item in items if isinstance(item, str | os.PathLike))
    return [path for path in paths if path and "://" not in path]


def _names_a_file(text: str) -> bool:
    return os.path.isabs(text) or has_image_suffix(text) or os.path.isfile(text)  # noqa: PTH113, PTH117


def _paths_of(step: Any) -> tuple[str, ...]:
    # `describe` keeps a path's last part alone.
    return tuple(str(v) for v in step.get_params(deep=False).values() if isinstance(v, os.PathLike))


def _readers(value: Any, is_first: bool) -> Iterator[Reader]:
    if isinstance(value, Pipeline):
        for place, (_, step) in enumerate(value.steps):
            yield from _readers(step, is_first and place == 0)
    elif isinstance(value, Mapping):
        yield from _readers(list(value.values()), is_first)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _readers(item, is_first)
    elif isinstance(getattr(value, "param_grid", None), Mapping | list):
        for candidate in itertools.islice(ParameterGrid(value.param_grid), _MOST_CANDIDATES):
            tried = clone(value.estimator).set_params(**clone(candidate, safe=False))
            yield from _readers(tried, is_first)
    elif hasattr(value, "get_params") and not isinstance(value, type):
        inner = list(_readers(list(_resolved_params(value)), is_first))
        has_hook = any(hasattr(value, name) for name in ("input_columns", "inspect_cohort"))
        if has_hook or (is_first and not inner):
            yield Reader(value, is_first)
        yield from inner


def _resolved_params(step: Any) -> Iterator[Any]:
    kinds = getattr(step, "plugin_params", {})
    for name, value in step.get_params(deep=False).items():
        if kinds.get(name, "other") in (None, "extractor"):
            with suppress(RadmilError):  # the step says what is wrong with its own parameters
                yield [resolve_plugin(v) for v in (value if isinstance(value, list) else [value])]
        elif name not in kinds:
            yield value
