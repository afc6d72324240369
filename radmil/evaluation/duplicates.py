"""One scan under two IDs, which would be trained on under one and tested under the other."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from radmil.core.errors import InputError
from radmil.core.fingerprint import fingerprint
from radmil.core.patients import groups_of, name_some, patient_ids
from radmil.evaluation.readers import Reader, file_columns, paths_in, readers_of


@dataclass(frozen=True)
class Row:
    cohort: str
    patient: str
    group: str | None


Listing = tuple[Row, str]
"""Where a scan is listed: the row, and the column."""


def rows_of(cohort: str, X: pd.DataFrame) -> list[Row]:
    groups = groups_of(X)
    return [
        Row(cohort, patient, None if groups is None else str(groups[place]))
        for place, patient in enumerate(patient_ids(X))
    ]


def whole_inputs(
    reader: Reader, cohorts: Mapping[str, pd.DataFrame]
) -> Iterator[tuple[Listing, list[Any]]]:
    """Each row's cells for a step that reads files. If all are equal, so are the features."""
    for name, X in cohorts.items():
        columns = [column for column in reader.columns(X) if column in X]
        if files := file_columns(X, columns):
            for row, *cells in zip(rows_of(name, X), *(X[c] for c in columns), strict=True):
                if paths_in(cells[columns.index(files[0])]):
                    yield (row, files[0]), cells


def by_content(inputs: Iterable[tuple[Listing, list[Any]]]) -> Iterator[tuple[Listing, str]]:
    """Digests of the inputs that could be equal. Files of different sizes are never read."""
    by_size = defaultdict(list)
    for listing, cells in inputs:
        paths = [Path(path) for cell in cells for path in paths_in(cell)]
        with suppress(OSError):  # what is missing is reported as such
            if sizes := tuple(_size_of(path) for path in paths if path.exists()):
                by_size[sizes].append((listing, cells))
    for alike in by_size.values():
        for listing, cells in alike if len(alike) > 1 else ():
            with suppress(OSError):
                yield listing, fingerprint(cells)


def shared_scans(digests: Iterable[tuple[Listing, Hashable]]) -> Iterator[tuple[Row, str]]:
    """Each row that shares a scan with one that a split can part it from, and what to tell it."""
    owners: dict[Hashable, dict[Row, str]] = defaultdict(dict)
    for (row, column), digest in digests:
        owners[digest].setdefault(row, column)
    for rows in owners.values():
        if len({(row.cohort, row.group or row) for row in rows}) < 2:
            continue
        first_few = list(rows)[:6]
        for row, column in rows.items():
            others = [
                other.patient + (f" (cohort '{other.cohort}')" * (other.cohort != row.cohort))
                for other in first_few
                if other != row
            ]
            more = " and others" * (len(rows) > len(first_few))
            yield (
                row,
                f"{column}: the same scan is also listed for {name_some(others)}{more}. A model "
                "would be tested on what it was trained on. Correct the path or remove the "
                "duplicate; for one patient's lesions, give the patient as their group.",
            )


def require_own_scans(models: Mapping[str, Any], cohorts: Mapping[str, pd.DataFrame]) -> None:
    """Refuse rows whose files are, byte for byte, another's. `check` also compares voxels."""
    lines = {
        row: f"Patient {row.patient}: {message}"
        for reader in readers_of(models)
        if hasattr(reader.step, "input_columns")
        for row, message in shared_scans(by_content(whole_inputs(reader, cohorts)))
    }
    if lines:
        raise InputError("\n".join([*lines.values(), "allow_duplicates=True overrides this."]))


def _size_of(path: Path) -> int:
    files = [file for file in path.rglob("*") if file.is_file()] if path.is_dir() else [path]
    return sum(file.stat().st_size for file in files)
