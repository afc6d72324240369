"""Finding the table in a text file or a workbook: below any title, above any notes."""

import csv
import datetime
import gzip
import io
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from radmil.core.errors import InputError
from radmil.io.cell_paths import has_image_suffix
from radmil.io.table_output import FORMULA_GUARD

MOST_BYTES = 2**30
MOST_CELLS = 50_000_000

_SAMPLE_ROWS = 100
_NUMBER = re.compile(r"[+-]?[\d.,]*\d")
_RULE = re.compile(r"```\w*|[-=_]{3,}|")
_CLOSING_WORD = re.compile(r"(total|sum|mean|average|median|(foot)?note|legend)s?:?", re.IGNORECASE)

Row = tuple[int, list[str]]


@dataclass(frozen=True)
class TextTable:
    """`cells` holds text, and is indexed by each row's number in the file."""

    cells: pd.DataFrame
    separator: str | None


def read_text_table(path: Path) -> TextTable:
    """The table in a CSV or TSV file, or on the first visible sheet of a workbook."""
    separator = None
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        rows = _filled_rows(_sheet_rows(path), path)
    else:
        text = _text_of(path)
        separator = _separator_of(text)
        rows = _filled_rows(_text_rows(text, separator, path), path)
    if not rows:
        raise InputError(f"'{path}' is empty.")
    start = _header_position([cells for _, cells in rows[:_SAMPLE_ROWS]])
    header = rows[start][1]
    _require_names(rows[start], path)
    # Tables that were pasted together repeat their header.
    body = _without_notes([row for row in rows[start + 1 :] if row[1] != header], len(header))
    width = max([len(header), *(len(cells) for _, cells in body)])
    if separator and width > len(header):
        number, cells = next(row for row in body if len(row[1]) > len(header))
        raise InputError(
            f"'{path}', row {number}: there are {len(cells)} values for {len(header)} column "
            f"names. Name every column, and put quotes around values that contain {separator!r}."
        )
    require_few_cells(len(body) * width, path)
    grid = np.full((len(body), width), "", dtype=object)
    for position, (_, cells) in enumerate(body):
        grid[position, : len(cells)] = cells
    header = header + [""] * (width - len(header))
    used = [column for column in range(width) if header[column] or grid[:, column].any()]
    names = [" ".join(header[column].split()) or f"column_{column + 1}" for column in used]
    numbers = [number for number, _ in body]
    return TextTable(pd.DataFrame(grid[:, used], numbers, names, dtype=object), separator)


def require_few_cells(count: int, path: Path) -> None:
    if count > MOST_CELLS:
        raise InputError(
            f"'{path}' has more than {MOST_CELLS:,} cells, the limit for a cohort table. "
            "Leave out the columns that the study does not use."
        )


def require_few_bytes(count: int, path: Path) -> None:
    if count > MOST_BYTES:
        raise InputError(
            f"'{path}' holds more than {MOST_BYTES / 2**30:g} GiB, the limit for a cohort table. "
            "Leave out the columns that the study does not use."
        )


def text_of_cell(value: Any) -> str:
    """A typed cell as a spreadsheet shows it."""
    if value is None:
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return str(value).strip()


def _text_of(path: Path) -> str:
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            content = file.read(MOST_BYTES + 1)
        require_few_bytes(len(content), path)
        return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read()
    except (EOFError, zlib.error) as error:
        raise InputError(f"'{path}' is cut short or damaged ({error}). Copy it again.") from None
    except UnicodeDecodeError as error:
        raise InputError(
            f"'{path}' is not text in the UTF-8 encoding (see byte {error.start}). "
            "Save it as 'CSV UTF-8' or as an Excel workbook (.xlsx)."
        ) from None


def _separator_of(text: str) -> str:
    """The separator that splits most rows into the same number of cells."""
    lines = list(islice(io.StringIO(text[: 2**22]), _SAMPLE_ROWS))
    unquoted = re.sub(r'"[^"]*"', "", "".join(lines)).split("\n")

    def agreeing_rows(separator: str) -> int:
        counts = Counter(line.count(separator) for line in unquoted if separator in line)
        return max(counts.values(), default=0)

    # In a tie the commas are decimal ones, so they come late.
    best = max("\t;,|", key=agreeing_rows)
    return best if agreeing_rows(best) else ","


def _text_rows(text: str, separator: str, path: Path) -> Iterator[list[str]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    guarded = "'" in text or '="' in text
    first_line = 1
    try:
        for cells in reader:
            if reader.line_num > first_line:
                _refuse_swallowed_rows(cells, separator, f"'{path}', line {first_line}")
            first_line = reader.line_num + 1
            cells = [cell.strip() for cell in cells]
            yield [_unguarded(cell) for cell in cells] if guarded else cells
    except csv.Error as error:
        raise InputError(
            f"'{path}', line {first_line}: {error}. Look for a quote that is never closed."
        ) from None


def _refuse_swallowed_rows(cells: list[str], separator: str, place: str) -> None:
    """A stray quote turns the patients below it into the text of one cell."""
    for cell in cells:
        lines = cell.split("\n")[1:]
        if any(line.count(separator) >= max(len(cells) - 1, 1) for line in lines):
            raise InputError(
                f"{place}: a quote opens here and takes in the rows below. Close or remove it."
            )


def _unguarded(cell: str) -> str:
    """Undo the two ways in which exports keep a spreadsheet from interpreting text."""
    if cell.startswith("'") and FORMULA_GUARD.match(cell):
        return cell[1:]
    return cell[2:-1] if re.fullmatch(r'="[^"]*"', cell) else cell


def _sheet_rows(path: Path) -> Iterator[list[str]]:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            require_few_bytes(sum(part.file_size for part in archive.infolist()), path)
        book = openpyxl.load_workbook(path, read_only=True, data_only=True)
    except (zipfile.BadZipFile, KeyError, OSError, SyntaxError) as error:
        raise InputError(
            f"'{path}' cannot be opened as a workbook ({error}). "
            "Save it again as .xlsx, without a password."
        ) from error
    try:
        sheet = next(sheet for sheet in book.worksheets if sheet.sheet_state == "visible")
        sheet.reset_dimensions()  # some programs declare too few rows
        for row in sheet.iter_rows():
            yield [_shown_text(cell) for cell in row]
    finally:
        book.close()


def _shown_text(cell: Any) -> str:
    text = text_of_cell(cell.value)
    if type(cell.value) is int and re.fullmatch("00+", cell.number_format or ""):
        return text.zfill(len(cell.number_format))  # the ID 007, stored as 7
    return text


def _filled_rows(rows: Iterable[list[str]], path: Path) -> list[Row]:
    """The rows that hold something, numbered from 1, without their empty last cells."""
    filled, count = [], 0
    for number, cells in enumerate(rows, start=1):
        count += len(cells)
        require_few_cells(count, path)
        while cells and not cells[-1]:
            cells.pop()
        if cells and not all(map(_RULE.fullmatch, cells)):
            filled.append((number, cells))
    return filled


def _header_position(rows: list[list[str]]) -> int:
    """The fullest row above the first patient. Titles are the rows above it."""
    # R and pandas leave the first column unnamed, so an empty first cell counts as filled.
    widths = [1 + sum(map(bool, cells[1:])) for cells in rows]
    usual = sorted(widths)[len(widths) * 3 // 4]
    wide = [position for position, width in enumerate(widths) if 2 * width > usual]
    seen = Counter(cell for cells in rows for cell in enumerate(cells))
    best = wide[0]
    for position in wide[1:]:
        cells = rows[position]
        repeats = rows.count(cells)
        if any(
            _is_value(text) or seen[column, text] > repeats
            for column, text in enumerate(cells)
            if text
        ):
            break
        if widths[position] > widths[best]:
            best = position
    return best


def _without_notes(body: list[Row], width: int) -> list[Row]:
    """Drop the last rows if they are prose or totals. A row that may be a patient stays."""
    if width == 1:
        return body
    full = [cells for _, cells in body if len(cells) >= width] or [cells for _, cells in body[:1]]
    id_shapes = {_shape_of(cells[0]) for cells in full[:1000] if not _is_closing(cells)}
    end = len(body)
    for position in range(len(body) - 1, 0, -1):
        number, cells = body[position]
        texts = [text for text in cells if text]
        prose = texts[0].startswith(("#", "*")) or ": " in texts[0] or len(texts[0].split()) > 2
        sparse = len(texts) == 1 or (prose and not any(map(_is_value, texts[1:])))
        sparse = sparse and not _NUMBER.fullmatch(texts[0])
        if not _is_closing(cells) and (not sparse or _shape_of(texts[0]) in id_shapes):
            break
        if prose or _is_closing(cells) or number > body[position - 1][0] + 1:
            end = position
    return body[:end]


def _is_value(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text)) or has_image_suffix(text)


def _require_names(header: Row, path: Path) -> None:
    """Without a header, the first patient would be taken for one."""
    number, cells = header
    values = [text for text in cells if _is_value(text)]
    # Features may be numbered, and visits named after their years.
    counts_up = all(map(str.isdecimal, values)) and all(
        int(one) < int(other) for one, other in pairwise(values)
    )
    if values and not (counts_up and not any(map(str.isdigit, cells[0]))):
        raise InputError(
            f"'{path}' seems to have no header: row {number} holds '{values[0]}'. "
            "Put a row of column names, in words, above the first patient."
        )


def _is_closing(cells: list[str]) -> bool:
    return _CLOSING_WORD.fullmatch(cells[0]) is not None


def _shape_of(text: str) -> str:
    """'STS_001' and 'sts_12' have the same shape."""
    return re.sub(r"\d+", "9", re.sub(r"[^\W\d_]+", "a", text))
