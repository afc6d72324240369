"""Checks on the settings that users give."""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

from radmil.core.errors import InputError, did_you_mean


def require_count(name: str, value: Any, least: int = 1, *, optional: bool = False) -> None:
    if not (value is None and optional) and not (
        isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value)
    ):
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def require_number(name: str, value: Any, least: float = 0, below: float = math.inf) -> None:
    if not (isinstance(value, Real) and least <= float(value) < below):
        limit = f" and below {below}" if below < math.inf else ""
        raise InputError(f"{name} must be a number of at least {least}{limit}, not {value!r}.")


def require_choice(name: str, value: Any, choices: Sequence[Any]) -> None:
    if value not in choices:
        raise InputError(f"{name} cannot be {value!r}. {did_you_mean(value, choices)}")


def require_share(name: str, value: Any) -> None:
    if not isinstance(value, Real) or value < 0 or not value <= 1:
        raise InputError(f"{name} must be a number from 0 to 1, not {value!r}.")
