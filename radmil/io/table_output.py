"""Writing tables in which users' text stays text when a spreadsheet opens them."""

import os
import re
from pathlib import Path
from typing import Any

import pandas as pd

from radmil.core.atomic import atomic_path
from radmil.core.errors import InputError

FORMULA_GUARD = re.compile(r"'*\s*[=+\-@]")
"""Text that gets an apostrophe in front in a CSV file, which `read_cohort` takes off again."""


def write_table(
    frame: pd.DataFrame, path: str | os.PathLike[str], index: bool | None = None
) -> None:
    """Write a table as .csv, .tsv, .xlsx or .parquet. An unfinished file never bears the name.

    Parameters
    ----------
    index : bool, optional
        Whether the index is written, as the first columns. By default it is, unless it is unnamed
        and holds whole numbers, which only count the rows.
    """
    suffix = Path(path).suffix.lower()
    if suffix not in (".csv", ".tsv", ".xlsx", ".parquet"):
        raise InputError(f"The name '{path}' must end in .csv, .tsv, .xlsx or .parquet.")
    if index is None:
        index = not counts_rows(frame.index)
    table = frame.set_axis([_flat_name(name) for name in frame.columns], axis="columns")
    if index:
        names = [
            str(name) if name is not None else "group" if level else "id"
            for level, name in enumerate(frame.index.names)
        ]
        # A level that is also a column, as groups are, is written once.
        levels = {
            name: frame.index.get_level_values(level)
            for level, name in enumerate(names)
            if not _is_column(frame.index.get_level_values(level), name, table)
        }
        leading = pd.DataFrame({_unused(name, table): cells for name, cells in levels.items()})
        table = pd.concat([leading, table.reset_index(drop=True)], axis="columns")
    try:
        with atomic_path(path) as partial:
            if suffix == ".parquet":
                _map_text(table, _joined).to_parquet(partial, index=False)
            elif suffix == ".xlsx":
                _write_workbook(_map_text(table, _joined), partial)
            else:
                guarded = _map_text(table, lambda cell: _guarded(_joined(cell)))
                separator = "\t" if suffix == ".tsv" else ","
                guarded.rename(columns=_guarded).to_csv(partial, sep=separator, index=False)
    except OSError as error:
        raise InputError(f"'{path}' cannot be written: {error.strerror or error}.") from error


def counts_rows(index: pd.Index) -> bool:
    return list(index.names) == [None] and pd.api.types.is_integer_dtype(index)


def _flat_name(name: Any) -> str:
    parts = name if isinstance(name, tuple) else (name,)
    return "_".join(str(part) for part in parts if part != "")


def _is_column(level: pd.Index, name: str, table: pd.DataFrame) -> bool:
    return name in table.columns and table[name].to_numpy().tolist() == level.tolist()


def _unused(name: str, table: pd.DataFrame) -> str:
    return _unused(f"{name}_", table) if name in table.columns else name


def _map_text(table: pd.DataFrame, change: Any) -> pd.DataFrame:
    changed = table.copy(deep=False)
    for position, dtype in enumerate(table.dtypes):
        if dtype.kind == "O":
            changed.isetitem(position, table.iloc[:, position].astype(object).map(change))
    return changed


def _joined(cell: Any) -> Any:
    """Several paths as `read_cohort` takes them in one cell."""
    if isinstance(cell, list):
        return "|".join(map(str, cell))
    return os.fspath(cell) if isinstance(cell, os.PathLike) else cell


def _guarded(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and FORMULA_GUARD.match(cell) else cell


def _write_workbook(table: pd.DataFrame, path: Path) -> None:
    with pd.ExcelWriter(path, engine="openpyxl") as writer:
        table.to_excel(writer, index=False)
        for row in writer.book.active.iter_rows():
            for cell in row:
                if cell.data_type in ("f", "e"):  # openpyxl takes '=…' for a formula
                    cell.data_type = "s"
                    cell.quotePrefix = True
