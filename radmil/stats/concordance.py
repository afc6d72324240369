"""The AUC and the C-index: how often a model ranks a pair of patients rightly."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from radmil.core.errors import InputError
from radmil.core.outcomes import event_and_time
from radmil.stats.estimate import (
    PROPORTION,
    UNDEFINED,
    Comparison,
    Estimate,
    compare,
    from_influence,
)
from radmil.stats.inputs import binary_and_scores, fold_rows, outcome_and_scores

# For each patient: the rightly ranked pairs that they are in (a tie is half), and all their pairs.
PairCounts = tuple[np.ndarray, np.ndarray]


def concordance_index(y: Any, risk: ArrayLike) -> float:
    """Harrell's C-index: the share of comparable pairs whose higher `risk` has the event first.

    Tied risks count half. A patient censored at the time of another's event outlived it; two
    events at one time are not comparable. With no comparable pair, the result is NaN.
    """
    outcome, scores = outcome_and_scores(y, risk)
    right, pairs = _survival_pairs(outcome, scores.reshape(len(outcome)))
    return float(right.sum() / pairs.sum()) if pairs.any() else float("nan")


def cross_validated_concordance(
    y: Any,
    score: ArrayLike,
    patient: ArrayLike | None = None,
    fold: ArrayLike | None = None,
    repeat: ArrayLike | None = None,
) -> Estimate:
    """The mean of the folds' C-indices, with an infinitesimal-jackknife interval.

    The arguments are those of `cross_validated_auc`; `y` is a survival outcome and `score` a risk.
    """
    outcome, scores = outcome_and_scores(y, score)
    folds = fold_rows(len(scores), fold, repeat)
    value, influence = _mean_over_folds(_survival_pairs, outcome, scores.ravel(), folds)
    influence *= _shared_training_factor(len(folds), repeat)
    return UNDEFINED if np.isnan(value) else from_influence(value, influence, patient, PROPORTION)


def cross_validated_auc(
    y: Any,
    score: ArrayLike,
    patient: ArrayLike | None = None,
    fold: ArrayLike | None = None,
    repeat: ArrayLike | None = None,
) -> Estimate:
    """The mean of the folds' ROC AUCs, with DeLong's interval.

    Each argument has one entry for each held-out prediction. Patients are compared within a fold
    only, and a fold of one class is passed over. Rows that share a `patient` count once in the
    interval, which is widened by √(1 + k/(k − 1)) for k folds. Without `fold` and `repeat`, the
    rows are a single test set.

    `score` is for the positive class. With three or more classes it has a column for each,
    in sorted order, and the result is the mean of the one-against-the-rest AUCs.
    """
    if np.ndim(score) == 2 and np.shape(score)[1] > 2:
        outcome, scores = outcome_and_scores(y, score)
        classes = np.unique(outcome)
        if len(classes) != scores.shape[1]:
            raise InputError(
                f"The score has {scores.shape[1]} columns, but the outcome has {len(classes)} "
                "classes. Pass one column for each class that occurs, in sorted order."
            )
        contests = [(outcome == label, scores[:, k]) for k, label in enumerate(classes)]
    else:
        contests = [binary_and_scores(y, score)]
    rows = len(contests[0][0])
    folds = fold_rows(rows, fold, repeat)
    units = np.arange(rows) if patient is None else pd.factorize(np.asarray(patient))[0]
    values, influences = [], []
    for positive, column in contests:
        value, influence = _mean_over_folds(_class_pairs, positive, column, folds)
        if np.isnan(value):
            return UNDEFINED
        for members in (positive, ~positive):  # DeLong divides each class's variance by n - 1
            count = len(np.unique(units[members]))
            influence[members] *= np.sqrt(count / (count - 1)) if count > 1 else np.nan
        values.append(value)
        influences.append(influence * _shared_training_factor(len(folds), repeat))
    return from_influence(float(np.mean(values)), np.mean(influences, axis=0), patient, PROPORTION)


def roc_auc(y: Any, score: ArrayLike) -> Estimate:
    """The ROC AUC on one test set, with DeLong's interval."""
    return cross_validated_auc(y, score)


def delong_test(y: Any, a: ArrayLike, b: ArrayLike) -> Comparison:
    """DeLong's paired test of two scores on the same patients; `statistic` > 0 favours `a`."""
    return compare(roc_auc(y, a), roc_auc(y, b))


def youden_threshold(y: Any, score: ArrayLike) -> float:
    """The cut that maximises sensitivity + specificity, for the rule `score >= cut`.

    It lies midway between two neighbouring scores; of equally good cuts, it is the lowest.
    """
    positive, scores = binary_and_scores(y, score)
    if positive.all() or not positive.any():
        raise InputError("A threshold needs patients of both classes, but only one class occurs.")
    levels, rank = np.unique(scores, return_inverse=True)
    if len(levels) == 1:
        return float(levels[0])
    missed = np.bincount(rank[positive], minlength=len(levels)).cumsum()
    cleared = np.bincount(rank[~positive], minlength=len(levels)).cumsum()
    best = np.argmax(
        (cleared * missed[-1] - missed * cleared[-1])[:-1]
    )  # whole numbers tie exactly
    middle = levels[best : best + 2].mean()
    return float(middle if middle > levels[best] else levels[best + 1])


def _shared_training_factor(folds: int, repeat: ArrayLike | None) -> float:
    """Nadeau and Bengio's (2003) widening, for folds whose models share training patients."""
    per_repeat = folds / (1 if repeat is None else len(np.unique(np.asarray(repeat))))
    return 1.0 if per_repeat < 2 else float(np.sqrt(1 + per_repeat / (per_repeat - 1)))


def _mean_over_folds(
    count_pairs: Callable[[np.ndarray, np.ndarray], PairCounts],
    outcome: np.ndarray,
    scores: np.ndarray,
    folds: list[np.ndarray],
) -> tuple[float, np.ndarray]:
    right, pairs, values = np.zeros(len(scores)), np.zeros(len(scores)), []
    for rows in folds:
        fold_right, fold_pairs = count_pairs(outcome[rows], scores[rows])
        if total := fold_pairs.sum() / 2:
            right[rows], pairs[rows] = fold_right / total, fold_pairs / total
            values.append(fold_right.sum() / fold_pairs.sum())
    if not values:
        return float("nan"), right
    value = float(np.mean(values))
    # Centring on each fold's own value would give a fold with one event no variance at all.
    return value, (right - value * pairs) / len(values)


def _class_pairs(positive: np.ndarray, scores: np.ndarray) -> PairCounts:
    right = np.empty(len(scores))
    for members, signed in ((positive, scores), (~positive, -scores)):
        others, own = np.sort(signed[~members]), signed[members]
        right[members] = (others.searchsorted(own, "left") + others.searchsorted(own, "right")) / 2
    return right, np.where(positive, (~positive).sum(), positive.sum())


def _survival_pairs(outcome: np.ndarray, scores: np.ndarray) -> PairCounts:
    event, time = event_and_time(outcome)
    turn = 2 * np.unique(time, return_inverse=True)[1] + ~event
    rank = np.unique(scores, return_inverse=True)[1]
    reverse = len(rank) - 1 - rank
    # A patient is paired with every earlier event and, having had the event, with all who outlive.
    right, pairs = _earlier_and_lower(turn[event], reverse[event], turn, reverse)
    as_first = _earlier_and_lower(-turn, rank, -turn[event], rank[event])
    right[event] += as_first[0]
    pairs[event] += as_first[1]
    return right, pairs


def _earlier_and_lower(
    turn: np.ndarray, rank: np.ndarray, asked_turn: np.ndarray, asked_rank: np.ndarray
) -> PairCounts:
    """For each asker, the points with an earlier turn and a lower rank, and all the earlier points.

    The earlier points are a prefix, which splits into one sorted block for each bit of its length.
    """
    order = np.argsort(turn)
    earlier = turn[order].searchsorted(asked_turn)
    width = max(rank.max(initial=0), asked_rank.max(initial=0)) + 1
    ranks, places, lower = rank[order], np.arange(len(turn)), np.zeros(len(asked_turn))
    for bit in range(len(turn).bit_length()):
        blocks = np.sort((places >> bit) * width + ranks)
        askers = np.flatnonzero((earlier >> bit) & 1)
        block = (earlier[askers] >> bit) - 1
        sought = block * width + asked_rank[askers]
        found = blocks.searchsorted(sought, "left") + blocks.searchsorted(sought, "right")
        lower[askers] += found / 2 - (block << bit)
    return lower, earlier
