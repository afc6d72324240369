"""Outcomes: labels, numbers, or survival as scikit-survival's structured array."""

from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from radmil.core.errors import InputError
from radmil.core.patients import name_some, patient_ids

OutcomeKind = Literal["classes", "survival", "numbers"]

_EVENT_WORDS = {"yes": 1, "y": 1, "true": 1, "no": 0, "n": 0, "false": 0}
_MOST_WHOLE_NUMBER_CLASSES = 10


def survival(event: ArrayLike, time: ArrayLike) -> np.ndarray:
    """A survival outcome: whether each patient had the event, and when or how long they were seen.

    `event` is 1 (or true, or yes) for the event and 0 for censoring.
    """
    events, times = pd.Series(event), pd.Series(time)
    if len(events) != len(times):
        raise InputError(f"There are {len(events)} events but {len(times)} times.")
    if isinstance(event, pd.Series) and isinstance(time, pd.Series):
        _require_same_patients(events, times, "event", "time")
    ids = np.array(patient_ids(events))
    words = events.astype(str).str.strip().str.casefold().map(_EVENT_WORDS)
    flags = pd.to_numeric(events, errors="coerce").astype(float).fillna(words).to_numpy(float)
    lengths = pd.to_numeric(times, errors="coerce").astype(float).to_numpy()
    if (bad := ~np.isin(flags, (0, 1))).any():
        raise InputError(
            f"Patients {name_some(ids[bad])}: the event is {name_some(events[bad].unique())}. "
            "Code it as 1 for the event and 0 for censoring (for 1/2 coding, pass event == 2), "
            "and remove patients whose outcome is missing."
        )
    if (bad := ~(np.isfinite(lengths) & (lengths >= 0))).any():
        raise InputError(
            f"Patients {name_some(ids[bad])}: the time is {name_some(times[bad].unique())}. "
            "Give each a follow-up time of zero or more, or remove them."
        )
    outcome = np.empty(len(ids), dtype=[("event", bool), ("time", float)])
    outcome["event"], outcome["time"] = flags, lengths
    return outcome


def is_survival(y: Any) -> bool:
    return isinstance(y, np.ndarray) and len(y.dtype.names or ()) == 2


def event_and_time(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """The two fields of a survival outcome, whatever their names."""
    if not is_survival(y) or y.dtype[0].kind != "b":
        raise InputError("This needs a survival outcome: radmil.survival(event=…, time=…).")
    return y[y.dtype.names[0]], y[y.dtype.names[1]].astype(float)


def outcome_kind(y: Any) -> OutcomeKind:
    """What y holds. Numbers are classes when they are whole and take at most ten values."""
    if is_survival(y):
        return "survival"
    values = np.asarray(y)
    if values.dtype.kind in "fiu":
        distinct = np.unique(values)
        if len(distinct) > _MOST_WHOLE_NUMBER_CLASSES or (distinct % 1 != 0).any():
            return "numbers"
    return "classes"


def check_outcome(X: Any, y: Any) -> np.ndarray:
    """y as an array, once it is known to be complete and to match X's rows."""
    if y is None:
        raise InputError("This step requires y to be passed, but the target y is None.")
    if isinstance(y, pd.DataFrame) and y.shape[1] == 1:
        y = y.iloc[:, 0]
    values = np.asarray(y.tolist() if isinstance(y, pd.Series) and y.dtype == object else y)
    rows = X.shape[0] if hasattr(X, "shape") else len(X)
    if len(values) != rows:
        raise InputError(
            f"X has {rows} patients but y has {len(values)}: inconsistent numbers of samples."
        )
    if isinstance(y, pd.Series) and isinstance(X, pd.DataFrame | pd.Series):
        _require_same_patients(X, y, "X", "y")
    missing = (
        np.isnan(event_and_time(y)[1])
        if is_survival(y)
        else np.asarray(pd.isna(y if isinstance(y, pd.Series) else values))
    )
    if missing.any():
        ids = np.array(patient_ids(X))[missing.reshape(rows, -1).any(axis=1)]
        raise InputError(
            f"Patients {name_some(ids)}: the outcome is missing (NaN). "
            "Fill it in, or remove these patients from the cohort."
        )
    return values


def _require_same_patients(first: Any, second: Any, first_name: str, second_name: str) -> None:
    if first.index is second.index:
        return
    for row, (one, other) in enumerate(zip(patient_ids(first), patient_ids(second), strict=True)):
        if one != other:
            raise InputError(
                f"The index of {second_name} disagrees with that of {first_name}: row {row} is "
                f"'{other}' in one and '{one}' in the other. "
                f"Align them with {second_name}.loc[{first_name}.index]."
            )
