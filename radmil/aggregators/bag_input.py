"""Reading X as columns of bags, for every step that takes bags."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, check_is_fitted

from radmil.core.bag import Bag, faulty_instances
from radmil.core.errors import InputError
from radmil.core.outcomes import check_outcome
from radmil.core.patients import name_some, patient_ids, require_columns

_UNNAMED = "bag"


@dataclass(frozen=True)
class BagTable:
    """Bags by column, and the patients that they belong to."""

    columns: dict[str, list[Bag]]
    index: pd.Index
    _sound: set[tuple[str, int]] = field(default_factory=set)

    def __len__(self) -> int:
        return len(self.index)

    def read(self, column: str, row: int) -> np.ndarray:
        """A bag's instances, which must all be finite."""
        instances = self.columns[column][row].instances
        if instances.dtype.kind not in "fiub":
            raise self.error(column, row, f"holds {instances.dtype} values, not numbers")
        if (column, row) not in self._sound and len(bad := faulty_instances(instances)):
            raise self.error(
                column, row, f"has NaN or infinite values in instances {name_some(bad)}"
            )
        self._sound.add((column, row))
        return instances

    def each(self, column: str) -> Iterator[np.ndarray]:
        """A column's bags, read one at a time."""
        return (self.read(column, row) for row in range(len(self)))

    def check(self, column: str) -> None:
        """Read every bag once, so that a bad one is reported before any training."""
        for row in range(len(self)):
            if (column, row) not in self._sound:
                self.read(column, row)

    def check_outcome(self, X: Any, y: Any) -> np.ndarray:
        """y as an array, checked against X's index if it has one, and else against its length."""
        return check_outcome(X if isinstance(X, pd.DataFrame | pd.Series) else self.index, y)

    def error(self, column: str, row: int, problem: str) -> InputError:
        patient = self.index.get_level_values(0)[row]
        return InputError(
            f"Patient {patient}: the bag in '{column}' {problem}. Mend it, or remove the patient."
        )


def training_bags(step: BaseEstimator, X: Any, *, images: bool = False) -> BagTable:
    """X's bags. The step learns `widths_` (by column), `n_features_in_` and any column names."""
    table = _table_of(step, X, images)
    step.widths_ = {name: bags[0].shape[1] for name, bags in table.columns.items()}
    step.n_features_in_ = sum(step.widths_.values())
    vars(step).pop("feature_names_in_", None)
    if isinstance(X, pd.DataFrame) and all(isinstance(name, str) for name in X.columns):
        step.feature_names_in_ = X.columns.to_numpy(object)
    return table


def new_bags(step: BaseEstimator, X: Any, *, images: bool = False) -> BagTable:
    """X's bags, which must be like those that the step was fitted on."""
    check_is_fitted(step)
    owner = type(step).__name__
    if isinstance(X, pd.DataFrame) and hasattr(step, "feature_names_in_"):
        require_columns(X, step.feature_names_in_, owner)
        X = X[list(step.feature_names_in_)]
    table = _table_of(step, X, images)
    if len(table.columns) != len(step.widths_):
        raise InputError(
            f"{owner} was fitted on {len(step.widths_)} bag columns, not {len(table.columns)}."
        )
    columns = dict(zip(step.widths_, table.columns.values(), strict=True))
    for name, width in step.widths_.items():
        if not images and columns[name][0].shape[1] != width:
            raise InputError(
                f"X has {columns[name][0].shape[1]} features, but {owner} is expecting {width} "
                f"features as input in '{name}'. Use the encoder that it was trained with."
            )
    return BagTable(columns, table.index)


def _table_of(step: BaseEstimator, X: Any, images: bool) -> BagTable:
    cells = _cells_of(step, X)
    rows = len(next(iter(cells.values())))
    index = X.index if isinstance(X, pd.DataFrame | pd.Series) else pd.RangeIndex(rows)
    table = BagTable({}, index)
    for name, column in cells.items():
        if absent := [row for row, cell in enumerate(column) if not _is_bag(cell)]:
            ids = np.array(patient_ids(pd.Series(index=index, dtype=float)))
            raise InputError(
                f"Patients {name_some(ids[absent])}: '{name}' holds {column[absent[0]]!r:.60}, not "
                f"a bag. {type(step).__name__} takes only columns of bags or 2-D arrays: put an "
                "extractor such as FeatureFiles before it, and remove patients who have no bag."
            )
        bags = [cell if isinstance(cell, Bag) else Bag(cell) for cell in column]
        table.columns[name] = bags
        _check_shapes(table, name, images)
    return table


def _check_shapes(table: BagTable, name: str, images: bool) -> None:
    usual = Counter(bag.shape[1:] for bag in table.columns[name]).most_common(1)[0][0]
    if (len(usual) > 1) != images:
        raise InputError(
            f"The bags in '{name}' hold vectors, but encoder= needs images. Give the encoder to "
            "the extractor or to this step, not to both."
            if images
            else f"The bags in '{name}' hold images of shape {usual}, not vectors. Give encoder=."
        )
    for row, bag in enumerate(table.columns[name]):
        if 0 in bag.shape:
            raise table.error(name, row, "is empty")
        if bag.shape[1:] != usual:
            found, expected = (" × ".join(map(str, shape)) for shape in (bag.shape[1:], usual))
            raise table.error(name, row, f"has {found} features, where others have {expected}")


def _cells_of(step: BaseEstimator, X: Any) -> Mapping[str, Sequence[Any]]:
    if isinstance(X, pd.Series):
        cells = {X.name if isinstance(X.name, str) else _UNNAMED: list(X)}
    elif isinstance(X, pd.DataFrame):
        cells = {} if _is_numeric(X) else {str(name): list(X[name]) for name in X.columns}
    else:
        rows = X if isinstance(X, list | tuple) else [] if sparse.issparse(X) else np.asarray(X)
        cells = _cells_of_rows(rows) if getattr(rows, "ndim", 1) else {}
    if cells and len(X):
        return cells
    # A table of numbers holds bags of one instance.
    return {_UNNAMED: list(check_array(X, estimator=step, input_name="X")[:, None])}


def _cells_of_rows(rows: Any) -> dict[str, list[Any]]:
    if len(rows) and _is_nested_list(rows[0]):
        rows = [np.asarray(row) for row in rows]
    if any(map(_is_bag, rows)):
        return {_UNNAMED: list(rows)}
    if len(rows) and isinstance(rows[0], tuple | list | np.ndarray) and any(map(_is_bag, rows[0])):
        columns = [list(column) for column in zip(*rows, strict=True)]
        return {f"{_UNNAMED}{number or ''}": column for number, column in enumerate(columns)}
    return {}


def _is_nested_list(cell: Any) -> bool:
    return isinstance(cell, list) and bool(cell) and all(isinstance(row, list) for row in cell)


def _is_numeric(table: pd.DataFrame) -> bool:
    return all(map(pd.api.types.is_numeric_dtype, table.dtypes))


def _is_bag(cell: Any) -> bool:
    return isinstance(cell, Bag) or (getattr(cell, "ndim", 0) >= 2 and not sparse.issparse(cell))
