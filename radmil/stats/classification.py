"""Curves and error rates of a classifier. Rows that share a `patient` count once in intervals."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.stats import rankdata
from statsmodels.stats.proportion import proportion_confint

from radmil.core.errors import InputError
from radmil.core.outcomes import check_outcome
from radmil.stats.estimate import PROPORTION, UNDEFINED, Estimate, from_influence
from radmil.stats.inputs import binary_and_scores, fold_rows, positives

_GRID = np.linspace(0, 1, 501)


def average_precision(
    y: Any,
    score: ArrayLike,
    patient: ArrayLike | None = None,
    fold: ArrayLike | None = None,
    repeat: ArrayLike | None = None,
) -> Estimate:
    """The area under the precision–recall curve. The arguments are `cross_validated_auc`'s.

    A mean over small folds would lie well above the prevalence by chance alone, so each repeat's
    patients are pooled by their rank within their fold, and the repeats are averaged.
    """
    positive, scores = _ranked_within_folds(y, score, fold, repeat)
    repeats = _folds_with_both(positive, None, repeat)
    if not repeats:
        return UNDEFINED
    values, influence, share = [], np.zeros(len(scores)), np.zeros(len(scores))
    for rows in repeats:
        hit = positive[rows]
        rank, hits, called = _counts_from_the_top(hit, scores[rows])
        precision, new_hits = hits / called, np.diff(hits, prepend=0)
        values.append(new_hits @ precision / hits[-1])
        # A patient also moves the precision of every positive who scores no higher.
        pull = new_hits / called
        gain, loss = (part[::-1].cumsum()[::-1][rank] for part in (pull, pull * precision))
        influence[rows] = (hit * (precision[rank] + gain) - loss) / hits[-1]
        share[rows] = hit / hits[-1]
    value = float(np.mean(values))
    return from_influence(value, (influence - value * share) / len(repeats), patient, PROPORTION)


def roc_curve(
    y: Any, score: ArrayLike, fold: ArrayLike | None = None, repeat: ArrayLike | None = None
) -> pd.DataFrame:
    """`false_positive_rate` and `sensitivity`. Folds' curves are averaged, as their AUCs are."""
    positive, scores = binary_and_scores(y, score)
    curves = []
    for rows in _folds_with_both(positive, fold, repeat):
        _, hits, called = _counts_from_the_top(positive[rows], scores[rows])
        false = called - hits
        curves.append((np.append(0, false / false[-1]), np.append(0, hits / hits[-1])))
    if len(curves) > 1:
        mean = np.mean([np.interp(_GRID, *curve) for curve in curves], axis=0)
        curves = [(np.append(0, _GRID), np.append(0, mean))]
    return _curve_table(curves, ["false_positive_rate", "sensitivity"])


def precision_recall_curve(
    y: Any, score: ArrayLike, fold: ArrayLike | None = None, repeat: ArrayLike | None = None
) -> pd.DataFrame:
    """`precision` at each `recall` on a fine grid, pooled as in `average_precision`."""
    positive, scores = _ranked_within_folds(y, score, fold, repeat)
    precisions = []
    for rows in _folds_with_both(positive, None, repeat):
        _, hits, called = _counts_from_the_top(positive[rows], scores[rows])
        reached = hits.searchsorted(np.maximum(_GRID * hits[-1], 1))
        precisions.append((hits / called)[reached])
    curves = [(_GRID, np.mean(precisions, axis=0))] if precisions else []
    return _curve_table(curves, ["recall", "precision"])


def confusion_matrix(y: Any, predicted: ArrayLike) -> pd.DataFrame:
    """Counts with a row for each observed class and a column for each predicted one."""
    classes, observed, called = _indicators(y, predicted)
    return pd.DataFrame(
        observed.T.astype(int) @ called.astype(int),
        index=pd.Index(classes, name="observed"),
        columns=pd.Index(classes, name="predicted"),
    )


def classification_metrics(
    y: Any, predicted: ArrayLike, patient: ArrayLike | None = None
) -> dict[str, Estimate]:
    """`accuracy`, `macro_f1` and `weighted_f1` of predicted labels.

    Two classes also give `sensitivity`, `specificity`, `ppv` and `npv`, for the positive class.
    Proportions have Wilson's interval, and F1 scores the delta method's.
    """
    classes, observed, called = _indicators(y, predicted)
    right = observed & called
    correct = right.any(axis=1)
    units = np.arange(len(correct)) if patient is None else pd.factorize(np.asarray(patient))[0]
    weights = 1 / np.bincount(units)[units]
    among = {"accuracy": np.ones(len(correct), dtype=bool)}
    if len(classes) == 2:
        yes = int(positives(classes).argmax())
        among |= {"sensitivity": observed[:, yes], "specificity": observed[:, 1 - yes]}
        among |= {"ppv": called[:, yes], "npv": called[:, 1 - yes]}
    metrics = {name: _proportion(correct[rows], weights[rows]) for name, rows in among.items()}

    involved = observed.astype(int) + called
    f1 = 2 * right.sum(axis=0) / involved.sum(axis=0)
    influence = (2 * right - f1 * involved) / involved.sum(axis=0)
    metrics["macro_f1"] = from_influence(f1.mean(), influence.mean(axis=1), patient, PROPORTION)
    shares = observed.mean(axis=0)
    weighted = influence @ shares + (observed - shares) @ f1 / len(correct)
    metrics["weighted_f1"] = from_influence(f1 @ shares, weighted, patient, PROPORTION)
    return metrics


def _proportion(correct: np.ndarray, weights: np.ndarray) -> Estimate:
    if not len(correct):
        return UNDEFINED
    value, patients = correct.mean(), weights.sum()
    low, high = proportion_confint(value * patients, patients, method="wilson")
    return Estimate(float(value), float(min(low, value)), float(max(high, value)))


def _indicators(y: Any, predicted: ArrayLike) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    outcome = np.asarray(check_outcome(predicted, y).tolist())
    labels = np.asarray(pd.Series(predicted).tolist())
    classes = np.union1d(outcome, labels)
    if (outcome.dtype.kind in "US") != (labels.dtype.kind in "US"):
        raise InputError(
            f"The outcome's labels are like '{outcome[0]}' and the predicted ones like "
            f"'{labels[0]}'. Spell both the same way."
        )
    if labels.dtype.kind == "f" and (np.setdiff1d(labels, outcome) % 1 != 0).any():
        raise InputError("This needs predicted labels, not scores. Pass score >= threshold.")
    return classes, outcome[:, None] == classes, labels[:, None] == classes


def _ranked_within_folds(
    y: Any, score: ArrayLike, fold: ArrayLike | None, repeat: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray]:
    positive, scores = binary_and_scores(y, score)
    ranks = np.empty(len(scores))
    for rows in fold_rows(len(scores), fold, repeat):
        ranks[rows] = (rankdata(scores[rows]) - 0.5) / len(rows)
    return positive, ranks


def _folds_with_both(
    positive: np.ndarray, fold: ArrayLike | None, repeat: ArrayLike | None
) -> list[np.ndarray]:
    folds = fold_rows(len(positive), fold, repeat)
    return [rows for rows in folds if 0 < positive[rows].sum() < len(rows)]


def _counts_from_the_top(positive: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each row's rank among the distinct scores; the positives and all rows down to each rank."""
    rank = np.unique(-scores, return_inverse=True)[1]
    return rank, np.bincount(rank, weights=positive).cumsum(), np.bincount(rank).cumsum()


def _curve_table(curves: list[tuple[np.ndarray, np.ndarray]], names: list[str]) -> pd.DataFrame:
    return pd.DataFrame(np.column_stack(curves[0]) if curves else np.empty((0, 2)), columns=names)
