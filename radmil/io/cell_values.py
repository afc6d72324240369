"""Reading a column of text as numbers, truth values or categories."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping

import numpy as np
import pandas as pd

from radmil.core.errors import InputError

# "None" is not here: it is a treatment, or a grade of invasion.
_MISSING = {"", "na", "n/a", "n.a.", "nan", "null", "#n/a", "<na>", "--", "---"}
_MISSING_AMONG_NUMBERS = {"-", "–", "—", ".", "?", "none", "unknown", "missing", "nd", "#null!"}
_MISSING_AMONG_NUMBERS |= {"#div/0!", "#value!", "#num!", "#ref!"}
_SURE_POINT = re.compile(r"\.(?!\d{3}\b)\d")
_CODE = re.compile(r"0\d+|\d{16,}")  # as a number, it would lose digits
_SPACES_AND_SIGNS = str.maketrans({"−": "-", "\u00a0": " ", "\u202f": " ", "\u2019": "'"})
_SPACES_AND_SIGNS |= {0xFEE0 + ord(plain): plain for plain in "0123456789.,+-"}  # full-width


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{thousands} ']\d{{3}})+"
    digits = rf"(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+"
    return re.compile(rf"[+-]?(?:(?:{digits})(?:e[+-]?\d+)?|inf)", re.IGNORECASE | re.ASCII)


_NUMBER_WITH = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


def is_missing(text: str) -> bool:
    return text.casefold() in _MISSING


def number_columns(
    columns: Mapping[str, pd.Series], separator: str | None, source: str
) -> dict[str, np.ndarray]:
    """Those columns of text that hold numbers, read with the table's decimal mark."""
    numbers, undecided, marks_in_use = {}, {}, set()
    for name, column in columns.items():
        if (decimals := _plain_decimals(column.to_numpy(object))) is not None:
            marks_in_use.add(".")
            numbers[name] = decimals
            continue
        codes, distinct = pd.factorize(column.to_numpy(object))
        texts = [_number_text(text) for text in distinct]
        filled = [text for text in texts if text]
        if any(map(_CODE.fullmatch, filled)) or not (filled or all(map(is_missing, distinct))):
            continue
        marks = [mark for mark in ".," if all(map(_NUMBER_WITH[mark].fullmatch, filled))]
        if len(marks) == 1:
            marks_in_use.add(marks[0])
            numbers[name] = _parse(texts, marks[0])[codes]
        elif marks:
            undecided[name] = texts, codes
    if not marks_in_use and separator == ";":  # spreadsheets use it where the comma is taken
        marks_in_use = {","}
    for name, (texts, codes) in undecided.items():
        example = next((text for text in texts if "." in text or "," in text), "")
        mark = "," if "," in example else "."
        if mark == "," and marks_in_use == {"."}:
            mark = "."
        elif example and marks_in_use == ({","} if mark == "." else set()):
            row = columns[name].index[np.argmax(codes == texts.index(example))]
            raise InputError(
                f"{source}, row {row}: '{example}' in the column '{name}' may be "
                f"{example.replace(',', '.')} or {re.sub('[.,]', '', example)}. Save the table "
                "with decimal points and no thousands separators, or as a workbook (.xlsx)."
            )
        numbers[name] = _parse(texts, mark)[codes]
    return numbers


def word_column(column: pd.Series) -> list[object]:
    """Truth values or text, with NaN for gaps and one spelling for each word."""
    counts = Counter(text for text in column if not is_missing(text))
    usual: dict[str, object] = {}
    if {text.casefold() for text in counts} <= {"true", "false"}:
        usual = {"true": True, "false": False}
    spelling = {
        text: usual.setdefault(category_key(text), text) for text, _ in counts.most_common()
    }
    return [spelling.get(text, np.nan) for text in column]


def category_key(text: str) -> str:
    """What is left of a word without its letter case, stray spaces and full stop."""
    key = " ".join(unicodedata.normalize("NFKC", text).split()).casefold()
    key = key.removesuffix(".") or key
    return text if len(key) == 2 and key[0] == key[1] != "i" else key  # genotypes: AA, Aa, aa


def _plain_decimals(cells: np.ndarray) -> np.ndarray | None:
    """The usual column of features, at once: it has a point that cannot mark thousands."""
    joined = "\n".join(cells)
    if not _SURE_POINT.search(joined) or joined.encode().translate(None, b"0123456789.eE+-\n"):
        return None
    try:
        return np.where(cells == "", "nan", cells).astype(float)
    except ValueError:
        return None


def _number_text(text: str) -> str:
    if not text[-1:].isdigit() and (is_missing(text) or text.casefold() in _MISSING_AMONG_NUMBERS):
        return ""
    return text if text.isascii() else text.translate(_SPACES_AND_SIGNS)


def _parse(texts: list[str], mark: str) -> np.ndarray:
    """Whole numbers if all are written so, and floats otherwise."""
    thousands = "," if mark == "." else "."
    joined = "\n".join(texts).translate(str.maketrans(mark, ".", f"{thousands} '"))
    values = np.array([text or "nan" for text in joined.split("\n")], dtype=object).astype(float)
    whole = all(texts) and not re.search("[.eEiI]", joined)
    return values.astype(np.int64) if whole else values
