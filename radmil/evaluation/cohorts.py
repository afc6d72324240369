"""Cohorts in one form, checked for what would make a validation meaningless."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from radmil.core.bag import Bag, object_column
from radmil.core.errors import InputError
from radmil.core.outcomes import check_outcome, is_survival
from radmil.core.patients import groups_of, name_some, patient_ids, require_columns
from radmil.evaluation.result import Cohort
from radmil.evaluation.scoring import Task

RESERVED_NAMES = ("training", "cv", "holdout")


def as_cohort(X: Any, y: Any, groups: Any = None, id_prefix: str = "") -> Cohort:
    """X as a table indexed by text IDs and groups. Rows without IDs get `id_prefix` + position."""
    if isinstance(y, str):
        raise InputError(f"y holds the outcomes, not their column's name. Pass X[{y!r}].")
    outcome = check_outcome(X, y)
    if outcome.ndim != 1:
        raise InputError(
            f"y must hold one outcome a patient, but has shape {outcome.shape}. "
            "For survival, pass radmil.survival(event=…, time=…)."
        )
    if outcome.dtype == object:
        outcome = np.asarray(outcome.tolist())
    return Cohort(as_patients(X, groups, id_prefix), outcome)


def as_patients(X: Any, groups: Any = None, id_prefix: str = "") -> pd.DataFrame:
    """The table of `as_cohort`."""
    table = _as_table(X)
    ids = pd.Index(patient_ids(table), name=table.index.names[0])
    if ids.has_duplicates:
        raise InputError(
            f"Patients {name_some(ids[ids.duplicated()].unique())} have several rows, which could "
            "fall on both sides of a split. Give each row its own ID, and the patient as groups=."
        )
    if _has_no_ids(table):
        ids = id_prefix + ids
    members = _groups(table, groups)
    index = ids if members is None else pd.MultiIndex.from_arrays([ids, members])
    return table.set_axis(index)


def external_cohorts(
    external: Mapping[str, Any] | None, groups: Any, training: Cohort, task: Task
) -> dict[str, Cohort]:
    """The external cohorts, once they are known to be new patients with the same outcome."""
    if not isinstance(external, Mapping | None):
        raise InputError("external must name its cohorts: external={'centre2': (X, y)}.")
    cohorts = {}
    for name, pair in (external or {}).items():
        if name in RESERVED_NAMES or not isinstance(pair, tuple | list) or len(pair) != 2:
            raise InputError(
                f"The external cohort '{name}' must be a pair (X, y), under a name other than "
                f"{name_some(RESERVED_NAMES)}."
            )
        X, y = pair
        named = isinstance(groups, str) and groups in getattr(X, "columns", ())
        cohort = as_cohort(X, y, groups if named else None, id_prefix=f"{name} ")
        if _has_no_ids(X) and _repeats_rows(cohort.X, training.X):
            raise InputError(f"The patients of the cohort '{name}' are all training patients.")
        require_same_outcome(name, cohort.y, task)
        cohorts[str(name)] = cohort
    for pair in itertools.combinations({"training": training, **cohorts}.items(), 2):
        _require_apart(*pair[0], *pair[1])
    return cohorts


def require_same_outcome(name: str, y: np.ndarray, task: Task) -> None:
    """Refuse a cohort whose outcomes cannot be compared with the model's predictions."""
    if is_survival(y) != (task.kind == "survival") or (
        task.kind == "numbers" and y.dtype.kind not in "fiu"
    ):
        raise InputError(f"The outcome of the cohort '{name}' is not {task.kind}, as in training.")
    if task.kind == "classes" and (odd := set(y.tolist()) - set(task.classes)):
        raise InputError(
            f"The cohort '{name}' has the outcomes {name_some(sorted(odd))}, but the training "
            f"cohort has {name_some(task.classes)}. Code them alike."
        )


def _as_table(X: Any) -> pd.DataFrame:
    if isinstance(X, pd.DataFrame):
        return X
    if isinstance(X, pd.Series):
        return X.to_frame(X.name or "bag")
    if len(X) and (isinstance(X[0], Bag) or np.ndim(X[0]) > 1):
        bags = [cell if isinstance(cell, Bag) else Bag(cell) for cell in X]
        return pd.DataFrame({"bag": object_column(bags)})
    return pd.DataFrame(np.asarray(X)).add_prefix("x")


def _has_no_ids(X: Any) -> bool:
    if not isinstance(X, pd.DataFrame | pd.Series):
        return True
    return isinstance(X.index, pd.RangeIndex) and X.index.start == 0 and X.index.name is None


def _repeats_rows(table: pd.DataFrame, training: pd.DataFrame) -> bool:
    """Without IDs, measurements that all recur give the same patients away."""
    measured = training.select_dtypes("float").columns.intersection(table.columns)
    if measured.empty or training[measured].duplicated().any():
        return False
    new, known = (pd.util.hash_pandas_object(X[measured], index=False) for X in (table, training))
    return bool(new.isin(known).all())


def _groups(X: pd.DataFrame, groups: Any) -> pd.Index | None:
    if groups is None or (isinstance(groups, str) and groups in X.index.names[1:]):
        return X.index.get_level_values(groups or 1) if X.index.nlevels > 1 else None
    if isinstance(groups, str):
        require_columns(X, [groups], "groups=")
        groups = X[groups]
    if len(groups) != len(X):
        raise InputError(f"X has {len(X)} rows but there are {len(groups)} groups.")
    if isinstance(groups, pd.Series) and patient_ids(groups) != patient_ids(X):
        raise InputError("The index of groups disagrees with X's. Pass groups.loc[X.index].")
    members = pd.Index(groups)
    if members.hasnans:
        missing = np.array(patient_ids(X))[members.isna()]
        raise InputError(f"Patients {name_some(missing)}: the group is missing. Fill it in.")
    return members.astype(str).rename(members.name or "group")


def _require_apart(one_name: str, one: Cohort, other_name: str, other: Cohort) -> None:
    where = f"in both the cohorts '{one_name}' and '{other_name}'"
    if shared := _shared(patient_ids(one.X), patient_ids(other.X)):
        raise InputError(
            f"Patients {name_some(shared)} are {where}. Remove them from one. If these are "
            "different people with the same IDs, give the IDs a prefix for each centre."
        )
    groups = groups_of(one.X), groups_of(other.X)
    if one_name == "training" and (shared := _shared(*groups)):
        raise InputError(
            f"The groups {name_some(shared)} are {where}. If a group is a patient, remove them "
            f"from one. If it is a site, rename it in '{other_name}' or leave its column out."
        )


def _shared(first: Any, second: Any) -> list[str]:
    if first is None or second is None:
        return []
    known = {str(name).strip().casefold() for name in first}
    return list(dict.fromkeys(str(n) for n in second if str(n).strip().casefold() in known))
