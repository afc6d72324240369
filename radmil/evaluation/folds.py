"""The outer splits, which all models share."""

import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.model_selection import train_test_split

from radmil.core.errors import InputError
from radmil.core.outcomes import event_and_time
from radmil.core.patients import groups_of, name_some
from radmil.core.splits import Split, patient_folds, strata_of
from radmil.evaluation.result import Cohort
from radmil.evaluation.scoring import Task

_GROUPED_HOLDOUT_TRIES = 200


@dataclass(frozen=True)
class Fold:
    repeat: int
    number: int
    train: np.ndarray
    test: np.ndarray


def take(cohort: Cohort, rows: np.ndarray) -> Cohort:
    return Cohort(cohort.X.iloc[rows], cohort.y[rows])


def split_holdout(cohort: Cohort, share: float, task: Task, seed: int) -> tuple[Cohort, Cohort]:
    """Training and held-out patients, stratified, with each group on one side."""
    if not (isinstance(share, numbers.Real) and 0 < share < 1):
        raise InputError(f"holdout is the share of patients to hold out, like 0.3, not {share!r}.")
    _require_enough(cohort.y, task, 2, "a hold-out split")
    strata, groups = _strata(cohort.y, task), groups_of(cohort.X)
    if groups is None:
        _, test = train_test_split(
            np.arange(len(strata)), test_size=share, stratify=strata, random_state=seed
        )
        held_out = np.isin(np.arange(len(strata)), test)
    else:
        held_out = _balanced_groups(strata, groups, share, seed)
    train, test = np.flatnonzero(~held_out), np.flatnonzero(held_out)
    _require_usable([Fold(0, 0, train, test)], cohort, task)
    return take(cohort, train), take(cohort, test)


def make_folds(cohort: Cohort, cv: Any, repeats: int, task: Task, seed: int) -> list[Fold]:
    """Folds from their number, a scikit-learn splitter, or (train, test) positions."""
    if not isinstance(repeats, numbers.Integral) or repeats < 1:
        raise InputError(f"repeats must be a whole number from 1, not {repeats!r}.")
    if isinstance(cv, numbers.Real | str):
        splits = _own_splits(cohort, cv, repeats, task, seed)
    elif repeats > 1:
        raise InputError("repeats= needs cv to be a number. Or use a splitter that repeats.")
    elif hasattr(cv, "split"):
        splits = list(cv.split(cohort.X, _strata(cohort.y, task), groups_of(cohort.X)))
    else:
        splits = list(cv)
    folds: list[Fold] = []
    tested = np.zeros(len(cohort.y), dtype=bool)
    repeat = number = 0
    for train, test in splits:
        if tested[test].any():  # a patient who is tested again starts the next repeat
            repeat, number, tested[:] = repeat + 1, 0, False
        tested[test] = True
        folds.append(Fold(repeat, number, *(np.arange(len(tested))[s] for s in (train, test))))
        number += 1
    _require_usable(folds, cohort, task)
    return folds


def _own_splits(cohort: Cohort, count: Any, repeats: int, task: Task, seed: int) -> list[Split]:
    if not isinstance(count, int | np.integer) or count < 2:
        raise InputError(f"cv must be 2 or more folds, a splitter, or 0 for none, not {count!r}.")
    _require_enough(cohort.y, task, int(count), f"{count} folds")
    groups = groups_of(cohort.X)
    if groups is not None and len(set(groups)) < count:
        raise InputError(
            f"There are {len(set(groups))} groups, too few for {count} folds that keep each "
            "group whole. Ask for fewer folds."
        )
    strata = _strata(cohort.y, task, int(count))
    # As text, any number of labels counts as classes.
    return [
        split
        for repeat in range(repeats)
        for split in patient_folds(cohort.X, strata.astype(str), int(count), seed + repeat)
    ]


def _strata(y: np.ndarray, task: Task, least: int = 2) -> np.ndarray:
    if task.kind == "classes":
        return np.unique(y, return_inverse=True)[1]
    if task.kind == "survival" and (~event_and_time(y)[0]).sum() >= least:
        return strata_of(y)
    return np.zeros(len(y), dtype=int)


def _require_enough(y: np.ndarray, task: Task, least: int, purpose: str) -> None:
    if task.kind == "classes":
        counts = {f"the outcome {label!r}": int((y == label).sum()) for label in task.classes}
    elif task.kind == "survival":
        counts = {"the event": int(event_and_time(y)[0].sum())}
    else:
        counts = {"an outcome": len(y)}
    for what, count in counts.items():
        if count < least:
            raise InputError(
                f"Only {count} of {len(y)} patients have {what}, too few for {purpose}. "
                "Check the outcome column, merge rare classes, or ask for fewer folds."
            )


def _balanced_groups(strata: np.ndarray, groups: np.ndarray, share: float, seed: int) -> np.ndarray:
    """Of many random choices of groups, that which holds out nearest `share` of every stratum."""
    codes = np.unique(groups.astype(str), return_inverse=True)[1]
    counts = np.zeros((codes.max() + 1, strata.max() + 1))
    np.add.at(counts, (codes, strata), 1)
    if len(counts) < 2:
        raise InputError("All patients are in one group, so none can be held out.")
    random = np.random.default_rng(seed)
    choices = []
    for _ in range(_GROUPED_HOLDOUT_TRIES):
        order = random.permutation(len(counts))
        misfit = np.abs(counts[order[:-1]].cumsum(axis=0) / counts.sum(axis=0) - share).max(axis=1)
        choices.append((misfit.min(), order[: misfit.argmin() + 1]))
    return np.isin(codes, min(choices, key=lambda choice: choice[0])[1])


def _require_usable(folds: list[Fold], cohort: Cohort, task: Task) -> None:
    groups, y = groups_of(cohort.X), cohort.y
    for fold in folds:
        if np.intersect1d(fold.train, fold.test).size:
            raise InputError("A split of cv trains on some of the patients that it tests.")
        if groups is not None and (both := set(groups[fold.train]) & set(groups[fold.test])):
            raise InputError(
                f"A split of cv puts the groups {name_some(sorted(both))} on both sides. "
                "Give cv as a number, or a splitter that keeps groups whole."
            )
        if task.kind == "classes" and (absent := set(task.classes) - set(y[fold.train].tolist())):
            raise InputError(
                f"One split leaves no training patient with the outcome {name_some(absent)}. "
                "Each class must occur in at least two groups, or folds."
            )
    if task.kind != "numbers" and not any(_comparable(y[fold.test], task) for fold in folds):
        raise InputError(
            "No test fold holds two patients with different outcomes, and scores are compared "
            "within a fold only. Use fewer, larger folds."
        )


def _comparable(y: np.ndarray, task: Task) -> bool:
    if task.kind == "survival":
        return len(y) > 1 and bool(event_and_time(y)[0].any())
    return len(np.unique(y)) > 1
