"""The base of all extractors: caching, parallel work, progress and errors."""

import numbers
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from radmil.core.bag import object_column
from radmil.core.cache import FeatureCache, Record, cache_folder
from radmil.core.code_identity import code_identity
from radmil.core.errors import ExtractionError, InputError, MissingExtraError, RadmilError
from radmil.core.fingerprint import fingerprint
from radmil.core.outcomes import check_outcome
from radmil.core.patients import patient_ids, require_columns
from radmil.core.plugin_params import CarriesPlugins
from radmil.core.progress import show_progress
from radmil.core.workers import OtherCodeError, delayed, process_identity, surviving_crashes


class Extractor(CarriesPlugins, TransformerMixin, BaseEstimator):
    """Turns each patient's files into features or bags, without seeing labels.

    A subclass implements `extract`, and may add `inspect(patient, found)`, a quick look for
    `radmil.check` (see `Findings`). It may take these three parameters, or leave their defaults:

    cache : bool
        Keep each patient's result, keyed by file content, parameters and `version`.
    n_jobs : int or None
        How many patients are worked on at once, as in joblib.
    on_error : "raise" or "nan"
        With "nan", a patient who fails keeps a row of NaN, and `errors_` says why.
    """

    version: ClassVar[int] = 1
    """Raise this when the same input would give another result."""

    runtime_params: ClassVar[tuple[str, ...]] = ("cache", "n_jobs", "on_error")
    """Parameters that do not change the result, and so stay out of the cache key."""

    patient_attributes: ClassVar[tuple[str, ...]] = ("errors_",)
    """Fitted attributes that tell of patients, and so stay out of model files."""

    cache: bool = True
    n_jobs: int | None = None
    on_error: str = "raise"

    def extract(self, patient: pd.Series) -> Mapping[str, Any]:
        """One patient's numbers or bags, by column name. `patient` holds `input_columns`."""
        raise NotImplementedError(f"{type(self).__name__} must implement extract(patient).")

    def input_columns(self, X: pd.DataFrame) -> list[str]:
        """The columns that `extract` sees: those that parameters name, or else all of them."""
        named = set(_words_in(list(self.get_params(deep=False).values())))
        return [column for column in X.columns if column in named] or list(X.columns)

    def cache_identity(self) -> Any:
        """What decides the result, besides the patient. Bad settings should be refused here."""
        params = self.get_params(deep=False)
        return {name: value for name, value in params.items() if name not in self.runtime_params}

    def finish(self, patient: pd.Series, record: Record) -> Record:
        """Add what must not be cached, such as a bag that reads from the patient's own file."""
        return record

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        """Extract, to learn the column names. Nothing else is learnt."""
        self.fit_transform(X, y)
        return self

    def fit_transform(self, X: pd.DataFrame, y: Any = None) -> pd.DataFrame:
        if y is not None:
            check_outcome(X, y)
        self.__dict__.pop("columns_", None)
        return self.transform(X)

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        """A row for each of X's, in order."""
        if self.on_error not in ("raise", "nan"):
            raise InputError(f"on_error must be 'raise' or 'nan', not {self.on_error!r}.")
        require_columns(X, [], type(self).__name__)
        columns = list(dict.fromkeys(self.input_columns(X)))
        require_columns(X, columns, type(self).__name__)
        ids = patient_ids(X)
        patients = [
            pd.Series(object_column(cells), index=columns, name=name, dtype=object)
            for name, cells in zip(ids, zip(*(X[c] for c in columns), strict=True), strict=True)
        ]
        results = self._results_for(patients)
        self.errors_ = {
            name: result
            for name, result in zip(ids, results, strict=True)
            if isinstance(result, str)
        }
        if self.errors_:
            error = ExtractionError(self.errors_, len(X))
            nothing_to_show = all(isinstance(result, str) for result in results)
            if self.on_error == "raise" or (nothing_to_show and not hasattr(self, "columns_")):
                raise error
            warnings.warn(f"{error}\nTheir rows are NaN.", stacklevel=2)
        records = [
            {} if isinstance(result, str) else self.finish(patient, result)
            for patient, result in zip(patients, results, strict=True)
        ]
        table = _table_of(records, X.index, getattr(self, "columns_", None))
        if len(X):
            self.columns_: list[str] = list(table.columns)
        return table

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        if not hasattr(self, "columns_"):
            raise NotFittedError(f"{type(self).__name__} learns its column names in fit.")
        return np.asarray(self.columns_, dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.string = tags.input_tags.allow_nan = True
        return tags

    def _results_for(self, patients: list[pd.Series]) -> list[Record | str]:
        """Each patient's record, or the reason why there is none."""
        identity = self.cache_identity()
        cache = FeatureCache(cache_folder()) if self.cache else None
        recipe = [code_identity(type(self)), self.version, identity]
        settings = fingerprint(recipe, folders=False) if cache else ""
        results: dict[int, Record | str] = {}
        keys = [""] * len(patients)
        for row, patient in enumerate(patients if cache else ()):
            try:
                keys[row] = fingerprint([settings, patient.to_dict()])
            except OSError as error:
                results[row] = f"'{error.filename}' cannot be read: {error.strerror}."
                continue
            if cache and (record := cache.read(keys[row])) is not None:
                results[row] = record
        pending = [row for row in range(len(patients)) if row not in results]
        if pending:
            sender = process_identity(), code_identity(type(self), whole=False)
            tasks = [
                delayed(_extract_one)(self, patients[row], cache, keys[row], sender)
                for row in pending
            ]
            done = show_progress(
                surviving_crashes(tasks, self.n_jobs), type(self).__name__, len(tasks)
            )
            results.update(zip(pending, done, strict=True))
            if cache:
                cache.trim()
        return [results[row] for row in range(len(patients))]


def _extract_one(
    extractor: Extractor,
    patient: pd.Series,
    cache: FeatureCache | None,
    key: str,
    sender: tuple[Any, str],
) -> Record | str:
    process, code = sender
    if process != process_identity() and code != code_identity(type(extractor), whole=False):
        raise OtherCodeError(type(extractor).__name__)
    if cache and (record := cache.read(key)) is not None:
        return record  # another run, or an earlier try, has finished it meanwhile
    try:
        record = _as_record(extractor.extract(patient))
    except (MissingExtraError, NotImplementedError):
        raise  # no patient's fault
    except RadmilError as error:
        return str(error)
    except Exception as error:  # the other patients are still to be finished
        hint = f" extract sees only the columns that its parameters name: {list(patient.index)}."
        return f"{type(error).__name__}: {error}{hint if isinstance(error, KeyError) else ''}"
    if cache is None:
        return record
    try:
        cache.write(key, record)
    except OSError as error:
        raise RadmilError(
            f"The cache in '{cache.folder}' cannot be written: {error.strerror}. Finished patients "
            "are kept. Make room there, or move it with RADMIL_CACHE, and run again."
        ) from error
    # Reading back swaps bags in memory for bags on disk.
    return cache.read(key) or record


def _as_record(extracted: Any) -> Record:
    if not isinstance(extracted, Mapping | pd.Series) or not len(extracted):
        raise InputError(f"extract must give a dict of features by name, not {extracted!r:.40}.")
    record = {}
    for name, cell in extracted.items():
        if isinstance(cell, np.ndarray) and cell.ndim:
            raise InputError(
                f"extract gave an array for '{name}'. Give each number a name of its own, or wrap "
                "instances in radmil.Bag."
            )
        is_number = isinstance(cell, float | numbers.Real | np.ndarray)
        record[str(name)] = float(cell) if is_number else cell
    return record


def _table_of(records: list[Record], index: pd.Index, columns: list[str] | None) -> pd.DataFrame:
    filled = [(row, record) for row, record in enumerate(records) if record]
    if columns is None:
        columns = list(filled[0][1]) if filled else []
    cells = np.full((len(records), len(columns)), np.nan, dtype=object)
    for row, record in filled:
        if list(record) != columns:
            if odd := sorted(set(record).symmetric_difference(columns)):
                raise InputError(
                    f"Patient {index.get_level_values(0)[row]} has other features than the rest, "
                    f"such as '{odd[0]}'. Check that all images have the same dimensions."
                )
            record = {column: record[column] for column in columns}
        cells[row] = object_column(list(record.values()))
    if all({float}.issuperset(map(type, record.values())) for record in records):
        return pd.DataFrame(cells.astype(float), index=index, columns=columns)
    return pd.DataFrame(cells, index=index, columns=columns).infer_objects()


def _words_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping):
        yield from _words_in([*value, *value.values()])
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _words_in(item)
