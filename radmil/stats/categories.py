"""Categorical variables: their levels, their reference level, and their indicator columns."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from radmil.core.errors import InputError, did_you_mean
from radmil.core.patients import name_some

MOST_LEVELS = 30
MISSING = "Missing"
_MOST_NUMBERED_GROUPS = 6
_ABSENCE = {
    *("0", "false", "no", "n", "-", "neg", "negative", "absent", "low", "low risk"),
    *("none", "obs", "observation", "control", "placebo", "untreated"),
    *("undetected", "not detected", "wt", "wild type", "wild-type", "wildtype"),
}
_SOUNDS_NEGATIVE = re.compile(
    r"(no|not|without)\b.*|non.*|neg(ative)?|benign|controls?|normal|healthy|low\b.*|alive|absent|-"
)

# Each variable's levels, the reference first; None for a number.
Encoding = dict[str, list[str] | None]


def is_number(values: pd.Series) -> bool:
    kind = pd.api.types.infer_dtype(values, skipna=True)
    return kind in ("integer", "floating", "mixed-integer-float")


def level_text(value: Any) -> str:
    """A level's name, the same for 1 and 1.0."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value).strip()


def means_absence(level: str) -> bool:
    return level.casefold() in _ABSENCE


def positive_class(classes: Sequence[Any], named: Any = None) -> Any:
    """Of two sorted classes, the one named; else the last, unless it reads like "control"."""
    if named is None:
        first, last = (_SOUNDS_NEGATIVE.fullmatch(str(c).strip().casefold()) for c in classes)
        return classes[0] if last and not first else classes[1]
    for label in classes:
        if label == named or str(label).casefold() == str(named).casefold():
            return label
    raise InputError(f"The outcome has no class {named!r}. {did_you_mean(named, classes)}")


def as_categories(values: Any, reference: Any = None) -> pd.Series:
    """The values as a pandas categorical of text, with the reference level first.

    Spellings that differ in case or outer spaces are one level. The reference is the one given,
    else a categorical's own first, else a word for absence ("no", "negative", "control"…), else
    the first in sorted order.
    """
    series = pd.Series(values)
    coded = series.astype("category").cat.remove_unused_categories()
    texts = [level_text(level) for level in coded.cat.categories]
    names: dict[str, str] = {}
    for text in filter(None, texts):
        names.setdefault(text.casefold(), text)
    levels = list(names.values())
    if reference is not None:
        if (first := names.get(level_text(reference).casefold())) is None:
            raise InputError(
                f"'{series.name}' has no level '{reference}' to serve as the reference. "
                + did_you_mean(reference, levels)
            )
        levels.sort(key=lambda level: level != first)
    elif not isinstance(series.dtype, pd.CategoricalDtype) and not is_number(series):
        levels.sort(key=lambda level: not means_absence(level))
    place = {level.casefold(): code for code, level in enumerate(levels)}
    codes = np.array([*(place.get(text.casefold(), -1) for text in texts), -1])[coded.cat.codes]
    return pd.Series(pd.Categorical.from_codes(codes, levels), index=series.index, name=series.name)


def as_groups(values: Any, reference: Any = None) -> pd.Series:
    """Subgroups that hold everyone: a measurement is cut at its median, and gaps form a group."""
    series = pd.Series(values)
    if is_number(series) and series.nunique() > _MOST_NUMBERED_GROUPS:
        numbers = series.astype(float)
        cut = numbers.median()
        series = pd.cut(numbers, [-np.inf, cut, np.inf], labels=[f"≤ {cut:g}", f"> {cut:g}"])
    groups = as_categories(series, reference)
    if groups.isna().any():
        levels = list(dict.fromkeys([*groups.cat.categories, MISSING]))
        groups = groups.cat.set_categories(levels).fillna(MISSING)
    return groups


def learn_encoding(
    X: pd.DataFrame, categorical: Collection[str] = (), reference: Mapping[str, Any] | None = None
) -> Encoding:
    """Text is categorical, as are the columns named in `categorical` or `reference`."""
    reference = reference or {}
    encoding: Encoding = {}
    for name, values in X.items():
        if is_number(values) and name not in categorical and name not in reference:
            encoding[name] = None
            continue
        levels = list(as_categories(values, reference.get(name)).cat.categories)
        if len(levels) > MOST_LEVELS:
            raise InputError(
                f"'{name}' has {len(levels)} categories ({name_some(levels, 3)}), and at most "
                f"{MOST_LEVELS} can be fitted. If it is a measurement, make every cell a number; "
                "if it is an ID or a path, leave it out."
            )
        encoding[name] = levels
    return encoding


def level_codes(values: pd.Series, levels: list[str]) -> np.ndarray:
    """Each value's place among `levels`; -1 where it is missing or not among them."""
    codes, distinct = pd.factorize(values)
    place = {level.casefold(): code for code, level in enumerate(levels)}
    return np.array([*(place.get(level_text(v).casefold(), -1) for v in distinct), -1])[codes]
