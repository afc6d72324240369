"""What a user may ask of a report, and the checks that can run before any training."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from radmil.core.errors import InputError, did_you_mean
from radmil.stats.categories import MOST_LEVELS, as_categories, as_groups, learn_encoding
from radmil.stats.survival import marker_levels

_MOST_ARMS = 5
_MOST_TIMES = 12


@dataclass(frozen=True)
class Options:
    """`write_report`'s choices of analysis, with their defaults filled in."""

    model: str
    subgroups: Sequence[str] = ()
    covariates: Sequence[str] = ()
    marker: str | None = None
    treatment: str | None = None
    reference: Mapping[str, Any] = field(default_factory=dict)
    landmarks: Sequence[float] = ()
    times: Sequence[float] = ()
    horizon: float | None = None
    time_unit: str | None = None

    @property
    def columns(self) -> list[str]:
        """Every cohort column that is named."""
        named = [*self.covariates, *self.subgroups, self.marker, self.treatment]
        return [name for name in dict.fromkeys(named) if name is not None]

    def time_text(self, time: float) -> str:
        return f"{time:g} {self.time_unit}" if self.time_unit else f"time {time:g}"

    def time_label(self, what: str = "Time") -> str:
        return f"{what} ({self.time_unit})" if self.time_unit else what


def check_columns(
    *tables: pd.DataFrame,
    subgroups: str | Sequence[str] = (),
    covariates: str | Sequence[str] = (),
    marker: str | None = None,
    treatment: str | None = None,
    reference: Mapping[str, Any] | None = None,
) -> None:
    """Refuse report options that name a column which no cohort has, or that do not suit it."""
    reference = reference or {}
    roles = {
        "subgroup": names_in(subgroups),
        "covariate": names_in(covariates),
        "marker": names_in(marker),
        "treatment": names_in(treatment),
        "reference": list(reference),
    }
    for role, names in roles.items():
        for name in names:
            found = [table[name].dropna() for table in tables if name in table.columns]
            if not found:
                known = [column for table in tables for column in table.columns]
                raise InputError(
                    f"The report's {role} '{name}' is not a column of any cohort. "
                    + did_you_mean(name, known)
                )
            values = pd.concat([part for part in found if len(part)] or found, ignore_index=True)
            _check_values(role, values, reference.get(name))


def names_in(value: Any) -> list[Any]:
    """A list from none, one or several values."""
    return [] if value is None else [value] if np.isscalar(value) else list(dict.fromkeys(value))


def times_in(value: Any, option: str) -> list[float]:
    times = pd.to_numeric(pd.Series(names_in(value), dtype=object), errors="coerce").astype(float)
    if len(times) > _MOST_TIMES or not (np.isfinite(times) & (times > 0)).all():
        raise InputError(
            f"{option} takes up to {_MOST_TIMES} times above zero, in the unit of the follow-up "
            f"column, but is {value!r}."
        )
    return sorted(times)


def _check_values(role: str, values: pd.Series, reference: Any) -> None:
    if role == "marker":
        marker_levels(values, reference)
    elif role == "covariate":
        learn_encoding(values.to_frame())
    elif role == "reference":
        as_categories(values, reference)
    else:
        fewest, most = (2, _MOST_ARMS) if role == "treatment" else (1, MOST_LEVELS)
        count = (as_categories if role == "treatment" else as_groups)(values).nunique()
        if not fewest <= count <= most:
            raise InputError(
                f"The {role} '{values.name}' must have {fewest} to {most} different values, "
                f"but has {count}. Name another column, or merge its categories."
            )
