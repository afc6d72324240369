"""Numbers as a paper prints them."""

from collections.abc import Iterable

import numpy as np

NO_VALUE = "–"


def number(value: float, decimals: int = 2) -> str:
    """`decimals` places, or two significant digits where that would show none or too many."""
    if np.isnan(value):
        return NO_VALUE
    if abs(value) >= 1e5 or 1e-12 < abs(value) < 0.5 * 10.0**-decimals:
        text = f"{value:.2g}"
    else:
        text = f"{value:z.{0 if abs(value) >= 100 else decimals}f}"
    return "−" + text[1:] if text.startswith("-") else text


def interval(value: float, low: float, high: float, decimals: int = 2) -> str:
    if np.isnan(value) or np.isnan(low):
        return number(value, decimals)
    if max(abs(low), abs(high)) < 0.1 or 0 < high - low < 0.03:
        decimals += 1
    joint = " to " if low < 0 else "–"
    return f"{number(value, decimals)} ({number(low, decimals)}{joint}{number(high, decimals)})"


def p_value(p: float) -> str:
    if np.isnan(p):
        return NO_VALUE
    return "< 0.001" if p < 0.001 else f"{p:.3f}" if p < 0.1 else f"{p:.2f}"


def p_phrase(p: float) -> str:
    return f"p {p_value(p)}" if p < 0.001 else f"p = {p_value(p)}"


def listing(items: Iterable[object]) -> str:
    """'a', 'a and b', 'a, b and c'."""
    *others, last = [str(item) for item in items]
    return f"{', '.join(others)} and {last}" if others else last


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def level_label(variable: object, level: str) -> str:
    """A level that says nothing on its own, such as 1 or yes, gets its variable's name."""
    bare = level.isdigit() or level.casefold() in ("yes", "no", "true", "false")
    return f"{variable} = {level}" if bare and variable is not None else level
