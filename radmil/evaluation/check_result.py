"""What `radmil.check` returns."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import pandas as pd

from radmil.core.errors import InputError

Level = Literal["error", "warning"]


class Problem(NamedTuple):
    level: Level
    cohort: str
    patient: str
    message: str


@dataclass(repr=False, eq=False)
class Check:
    """Printing it lists every problem.

    Attributes
    ----------
    problems : DataFrame
        A row a problem: `level`, `cohort`, `patient` (empty if it is not one patient's) and
        `message`. An "error" stops a run, and a "warning" deserves a look.
    measures : DataFrame
        A row for each cohort and patient: pixel sizes, mask sizes, grey levels and so on.
    counts : dict
        Each cohort's patients, and its classes or events, in words.
    """

    problems: pd.DataFrame
    measures: pd.DataFrame
    counts: dict[str, str]

    @property
    def ok(self) -> bool:
        """Whether there are no errors."""
        return not self.lines("error")

    def lines(self, level: Level) -> list[str]:
        chosen = self.problems[self.problems["level"] == level]
        return [
            _whose(cohort, patient) + message
            for _, cohort, patient, message in chosen.itertuples(index=False)
        ]

    def raise_errors(self) -> None:
        """Raise one InputError that lists all errors, if there are any."""
        if errors := self.lines("error"):
            raise InputError("\n".join([f"The check found {_many(errors, 'error')}.", *errors]))

    def summary(self) -> list[str]:
        """The counts, the range of each measure, and the number of problems."""
        lines = [f"Cohort '{name}': {counts}." for name, counts in self.counts.items()]
        for name, values in self.measures.items():
            low, middle, high = (f"{v:,.0f}" if v >= 100 else f"{v:.3g}" for v in _spread(values))
            lines.append(f"{name}: {low}" + f" to {high}, median {middle}" * (low != high))
        errors, warnings = self.lines("error"), self.lines("warning")
        return [*lines, f"{_many(errors, 'error')}, {_many(warnings, 'warning')}."]

    def __repr__(self) -> str:
        *facts, tally = self.summary()
        warnings = [f"Warning: {line}" for line in self.lines("warning")]
        errors = [f"Error: {line}" for line in self.lines("error")]
        return "\n".join([*facts, *warnings, *errors, tally])


def _spread(values: pd.Series) -> list[float]:
    return values.quantile([0, 0.5, 1]).tolist()


def _whose(cohort: str, patient: str) -> str:
    if cohort in ("", "training"):
        return f"Patient {patient}: " if patient else ""
    return f"Patient {patient} of '{cohort}': " if patient else f"Cohort '{cohort}': "


def _many(items: list[str], noun: str) -> str:
    return f"{len(items)} {noun}{'s' * (len(items) != 1)}"
