"""Looking at every patient's files, once for all the steps that read them."""

import io
import os
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from PIL import Image

from radmil.core.bag import object_column
from radmil.core.cache import FeatureCache, cache_folder
from radmil.core.code_identity import code_identity
from radmil.core.errors import RadmilError
from radmil.core.findings import Findings
from radmil.core.fingerprint import fingerprint
from radmil.core.progress import show_progress
from radmil.core.version import __version__
from radmil.core.workers import delayed, surviving_crashes
from radmil.evaluation.check_result import Level
from radmil.evaluation.duplicates import Row, rows_of
from radmil.evaluation.readers import Reader, file_columns, paths_in
from radmil.evaluation.record import describe

_KEPT = ("warnings", "measures", "digests", "files")


@dataclass
class Seen:
    """What all steps found in one row. Its pictures are JPEG files."""

    found: Findings = field(default_factory=Findings)
    errors: list[str] = field(default_factory=list)

    def add(self, level: Level, message: str) -> None:
        (self.errors if level == "error" else self.found.warnings).append(message)


def inspect_patients(
    readers: Mapping[str, list[Reader]],
    cohorts: Mapping[str, pd.DataFrame],
    pictures: bool,
    remember: bool,
    n_jobs: int | None,
) -> dict[Row, Seen]:
    """With `remember`, a row that passed is not looked at again until something changes."""
    # What is kept is mostly digests of voxels, and is cleared with the others.
    cache = FeatureCache(cache_folder(), "digests")
    seen: dict[Row, Seen] = {}
    tasks = {}
    for name, X in cohorts.items():
        columns = [(reader, reader.columns(X)) for reader in readers[name]]
        files = [file_columns(X, read) for _, read in columns]
        steps = [reader.step for reader in readers[name]]
        is_cached = remember and all(getattr(step, "cache", True) for step in steps)
        settings = _settings_of(readers[name]) if is_cached else None
        cells = {column: X[column].to_numpy(object) for _, read in columns for column in read}
        for place, row in enumerate(rows_of(name, X)):
            patient = {column: values[place] for column, values in cells.items()}
            seen[row], jobs = Seen(), []
            for (reader, read), with_files in zip(columns, files, strict=True):
                is_sure = (
                    hasattr(reader.step, "inspect") or read != list(X.columns) or len(read) < 3
                )
                has_files = _note_files(seen[row], reader, patient, with_files, is_sure)
                if has_files and hasattr(reader.step, "inspect"):
                    jobs.append((reader, read))
            key = None
            if jobs and settings:
                with suppress(OSError):  # the step says what cannot be read
                    key = fingerprint([settings, repr(patient), patient])
            if key and (kept := cache.read(key)) is not None:
                seen[row].found = Findings(**kept)
            elif jobs:
                tasks[row] = delayed(_inspect)(seen[row], row, patient, jobs, pictures, cache, key)
    done = show_progress(surviving_crashes(list(tasks.values()), n_jobs), "Checking", len(tasks))
    for row, result in zip(tasks, done, strict=True):
        if isinstance(result, str):
            seen[row].add(min(_level_of(reader) for reader in readers[row.cohort]), result)
        else:
            seen[row] = result
    return seen


def _settings_of(readers: list[Reader]) -> str:
    recipes: list[Any] = [
        [
            code_identity(type(r.step)),
            describe(r.step),
            r.is_first,
            getattr(r.step, "cache_identity", tuple)(),
        ]
        for r in readers
    ]
    return fingerprint([__version__, recipes], folders=False)


def _level_of(reader: Reader) -> Level:
    """A step before this one may mend the fault, and on_error="nan" bears with it."""
    stops = reader.is_first and getattr(reader.step, "on_error", "raise") != "nan"
    return "error" if stops else "warning"


def _note_files(
    seen: Seen, reader: Reader, patient: Mapping[str, Any], columns: list[str], is_sure: bool
) -> bool:
    """Whether all files are there. A step that names no columns may not need them all."""
    stops = is_sure and getattr(reader.step, "on_error", "raise") != "nan"
    faults = []
    for column in columns:
        if not hasattr(reader.step, "inspect") and pd.isna(patient[column]) is True:
            seen.add("warning", f"{column}: the cell is empty. Fill in its path.")
        for path in paths_in(patient[column]):
            if not os.path.exists(path):  # noqa: PTH110 (Path raises on text too long for a name)
                faults.append(f"{column}: '{path}' does not exist. Correct the path in the cohort.")
            elif not os.access(path, os.R_OK):
                faults.append(f"{column}: '{path}' cannot be read. Ask for permission to read it.")
    for fault in faults:
        seen.add("error" if stops else "warning", fault)
    return not faults


def _inspect(
    seen: Seen,
    row: Row,
    cells: Mapping[str, Any],
    jobs: list[tuple[Reader, list[str]]],
    pictures: bool,
    cache: FeatureCache,
    key: str | None,
) -> Seen:
    found = seen.found
    found.pictures = {} if pictures else None
    for reader, columns in jobs:
        values = object_column([cells[column] for column in columns])
        patient = pd.Series(values, index=columns, name=row.patient, dtype=object)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            try:
                reader.step.inspect(patient, found)
            except RadmilError as error:
                seen.add(_level_of(reader), str(error))
            except Exception as error:  # the other patients are still to be checked
                seen.add(_level_of(reader), f"{type(error).__name__}: {error}")
        found.warnings += [str(each.message) for each in caught if each.category is UserWarning]
    found.shared = {}
    if found.pictures:
        found.pictures = {caption: _jpeg(pixels) for caption, pixels in found.pictures.items()}
    if key and not seen.errors:
        with suppress(OSError):  # extraction reports a full cache
            cache.write(key, {name: getattr(found, name) for name in _KEPT})
    return seen


def _jpeg(pixels: Any) -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=85, subsampling=0)
    return file.getvalue()
