"""The cohort table: one row a patient, indexed by ID."""

import os
import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from radmil.core.bag import object_column
from radmil.core.errors import InputError, did_you_mean
from radmil.core.patients import name_some
from radmil.io.cell_paths import PathFinder
from radmil.io.cell_values import is_missing, number_columns, word_column
from radmil.io.table_input import (
    read_text_table,
    require_few_bytes,
    require_few_cells,
    text_of_cell,
)
from radmil.io.table_output import counts_rows

_ID = re.compile(r"(?i)((patient|subject|case)[\W_]?)?id|patient|subject")


def read_cohort(
    path: str | os.PathLike[str], id_column: str | None = None, group_column: str | None = None
) -> pd.DataFrame:
    """Read a table of patients from CSV, TSV, Excel (.xlsx) or Parquet.

    Paths are taken from the table's folder, and become absolute. Rows that repeat an ID are merged
    if they differ in paths alone; a patient's several paths are then a list.

    Parameters
    ----------
    id_column : str, optional
        The column of IDs, which become the index, as text. By default, the first column.
    group_column : str, optional
        A column whose rows must stay together in every split: a site, or the patient when rows are
        lesions. It stays a column, and is also the second level of the index.
    """
    file = Path(path).expanduser().absolute()
    if not file.is_file():
        raise InputError(f"The cohort table '{file}' is not a file. Check the path.")
    if file.suffix.lower() in (".xls", ".ods", ".xlsb", ".numbers"):
        raise InputError(f"'{file}' is in a format that is not read. Save it as .xlsx or as CSV.")
    typed = file.suffix.lower() in (".parquet", ".pq")
    try:
        require_few_bytes(file.stat().st_size, file)
        text = None if typed else read_text_table(file)
        table = text.cells if text else _read_parquet(file)
    except OSError as error:
        raise InputError(f"'{file}' cannot be read: {error.strerror or error}.") from error
    if not len(table):
        raise InputError(f"'{file}' has a header but no patients.")
    if twice := [name for name, count in Counter(table.columns).items() if count > 1]:
        raise InputError(f"'{file}' has several columns named {name_some(twice)}. Rename them.")

    if id_column is None and _has_row_numbers(table):
        table = _without_row_numbers(table, group_column, file)
    id_column = table.columns[0] if id_column is None else _column_named(id_column, table, file)
    ids = _labels_in(table[id_column], "ID", file)
    _refuse_near_twins(ids, file)
    columns = {name: table[name] for name in table.columns if name != id_column}
    values: dict[str, Any] = {}
    if group_column is not None:
        group_column = _column_named(group_column, table, file)
        values[group_column] = groups = _groups_in(table[group_column], file)
    if text:
        rest = {name: column for name, column in columns.items() if name not in values}
        values |= number_columns(rest, text.separator, f"'{file}'")
    finder, path_columns = PathFinder(file.parent), []
    for name, column in columns.items():
        if name in values:
            continue
        if (paths := _paths_in(column, finder)) is not None:
            values[name] = paths
            path_columns.append(name)
        else:
            values[name] = word_column(column) if text else column.array

    index = pd.Index(ids, name=id_column)
    if group_column is not None:
        # A level that shared a column's name would make groupby and reset_index fail.
        level = None if "group" in table.columns else "group"
        index = pd.MultiIndex.from_arrays([ids, groups], names=[id_column, level])
    cohort = pd.DataFrame({name: values[name] for name in columns}, index=pd.RangeIndex(len(ids)))
    cohort.index = index
    return _one_row_each(cohort, path_columns, table.index, file)


def _has_row_numbers(table: pd.DataFrame) -> bool:
    """Whether the IDs come second, after the unnamed count that pandas and R write by default."""
    if table.shape[1] < 2 or table.columns[0] != "column_1" or not _ID.fullmatch(table.columns[1]):
        return False
    offsets = pd.to_numeric(table.iloc[:, 0], errors="coerce") - np.arange(len(table))
    return set(offsets) in ({0}, {1})


def _without_row_numbers(table: pd.DataFrame, group_column: str | None, file: Path) -> pd.DataFrame:
    second = table.columns[1]
    if group_column is not None and _column_named(group_column, table, file) == second:
        return table  # the numbers are those of lesions
    if not table[second].is_unique:
        raise InputError(
            f"'{file}' starts with unnamed row numbers, and '{second}' repeats values, so it is "
            f"not clear what a row is. Remove that first column to merge a patient's rows, or "
            f"pass group_column='{second}' if each row is a lesion."
        )
    return table.iloc[:, 1:]


def _read_parquet(file: Path) -> pd.DataFrame:
    import pyarrow.parquet

    try:
        header = pyarrow.parquet.read_metadata(file)
        require_few_cells(header.num_rows * header.num_columns, file)
        parts = map(header.row_group, range(header.num_row_groups))
        require_few_bytes(sum(part.total_byte_size for part in parts), file)
        table = pd.read_parquet(file)
    except pyarrow.ArrowException as error:
        raise InputError(
            f"'{file}' is not a whole Parquet file ({error}). Save it again."
        ) from None
    redundant = counts_rows(table.index) or set(table.index.names) <= set(table.columns)
    table = table.reset_index(drop=redundant)
    return table.rename(index=lambda row: row + 1, columns=lambda name: str(name).strip())


def _column_named(name: str, table: pd.DataFrame, file: Path) -> str:
    alike = [column for column in table.columns if column.casefold() == name.strip().casefold()]
    if name not in alike and len(alike) != 1:
        raise InputError(f"'{file}' has no column '{name}'. {did_you_mean(name, table.columns)}")
    return name if name in alike else alike[0]


def _labels_in(column: pd.Series, role: str, file: Path) -> list[str]:
    labels = ["" if pd.isna(cell) else text_of_cell(cell) for cell in column]
    if empty := [row for row, label in zip(column.index, labels, strict=True) if not label]:
        raise InputError(
            f"'{file}', row {name_some(empty)}: the {role} (column '{column.name}') is empty. "
            "Fill it in, or delete the row."
        )
    return labels


def _groups_in(column: pd.Series, file: Path) -> list[str]:
    """Groups as text. 'Leeds' and 'leeds' are one site, and must not part in a split."""
    first_spelling: dict[str, str] = {}
    labels = _labels_in(column, "group", file)
    return [first_spelling.setdefault(label.casefold(), label) for label in labels]


def _refuse_near_twins(ids: list[str], file: Path) -> None:
    first_spelling: dict[str, str] = {}
    for name in ids:
        if (other := first_spelling.setdefault(name.casefold(), name)) != name:
            raise InputError(
                f"'{file}' has the IDs '{other}' and '{name}', which differ in letter case alone. "
                "Spell them alike if they are one patient, and rename one if they are two."
            )


def _paths_in(column: pd.Series, finder: PathFinder) -> np.ndarray | None:
    """The column with absolute paths, or None if it does not hold paths."""
    if column.dtype.kind != "O":
        return None
    cells = [_texts_in(cell) for cell in column]
    if not finder.are_paths([text for cell in cells for text in cell]):
        return None
    return object_column([_cell_of(finder.paths_in(cell)) for cell in cells])


def _texts_in(cell: Any) -> list[str]:
    items = cell if isinstance(cell, np.ndarray | list) else [cell]
    texts = (item.strip() for item in items if isinstance(item, str))
    return [text for text in texts if not is_missing(text) and text not in ("-", ".")]


def _cell_of(paths: list[str]) -> str | list[str] | float:
    distinct = list(dict.fromkeys(paths))
    return distinct if len(distinct) > 1 else distinct[0] if distinct else np.nan


def _one_row_each(
    cohort: pd.DataFrame, path_columns: list[str], row_numbers: pd.Index, file: Path
) -> pd.DataFrame:
    ids = cohort.index.get_level_values(0)
    if ids.is_unique:
        return cohort
    patients, _ = pd.factorize(ids)
    first_rows = np.unique(patients, return_index=True)[1]
    for name in cohort.columns.difference(path_columns, sort=False):
        codes, _ = pd.factorize(cohort[name])
        if (conflicts := np.flatnonzero(codes != codes[first_rows[patients]])).size:
            rows = [first_rows[patients[conflicts[0]]], conflicts[0]]
            one, other = cohort[name].iloc[rows]
            raise InputError(
                f"Patient {ids[rows[0]]}: rows {row_numbers[rows[0]]} and {row_numbers[rows[1]]} "
                f"of '{file}' disagree on '{name}' ({one} and {other}). Rows that repeat an ID may "
                "differ in paths alone. If rows are lesions, give each its own ID (id_column=) "
                "and name the patients' column with group_column=."
            )
    merged = cohort.iloc[first_rows].copy()
    for name in path_columns:
        paths: list[list[str]] = [[] for _ in first_rows]
        for patient, cell in zip(patients, cohort[name], strict=True):
            paths[patient] += _texts_in(cell)
        merged[name] = object_column([_cell_of(own) for own in paths])
    return merged
