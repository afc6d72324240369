"""From a fitted model to scores and labels, by a rule that training patients decide."""

import inspect
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier, is_regressor
from sklearn.pipeline import Pipeline

from radmil import stats
from radmil.core.errors import InputError
from radmil.core.outcomes import OutcomeKind, event_and_time, outcome_kind
from radmil.core.patients import groups_of, name_some, patient_ids
from radmil.stats.categories import positive_class

_CURVE_POINTS = 201


@dataclass(frozen=True)
class Task:
    """What is predicted. `classes` is empty, and `positive` None, where they do not apply."""

    kind: OutcomeKind
    classes: list[Any]
    positive: Any = None

    @property
    def negative(self) -> Any:
        return next(label for label in self.classes if label != self.positive)


def kind_to_predict(models: Mapping[str, Any], y: np.ndarray) -> OutcomeKind:
    """What y holds. Whole numbers can be either, so the models decide where they agree."""
    if y.dtype.kind in "fiu" and (y % 1 == 0).all():
        if all(map(is_regressor, models.values())):
            return "numbers"
        if all(map(is_classifier, models.values())) and len(np.unique(y)) <= len(y) / 4:
            return "classes"
    return outcome_kind(y)


def classification_task(y: np.ndarray, positive: Any) -> Task:
    """The classes of y. Unless named, the positive one of two is the last, or not 'control'."""
    classes = np.unique(y).tolist()
    if len(classes) < 2:
        raise InputError(f"Every patient has the outcome {classes[0]!r}: there is no other class.")
    spellings = pd.Series(classes).groupby([str(c).strip().casefold() for c in classes]).agg(list)
    if alike := [names for names in spellings if len(names) > 1]:
        raise InputError(f"The outcome has the classes {alike[0]}. Spell each class one way.")
    if len(classes) > 2:
        if positive is not None:
            raise InputError(f"positive= needs two classes, but there are: {name_some(classes)}.")
        return Task("classes", classes)
    return Task("classes", classes, positive_class(classes, positive))


def model_scores(model: Any, X: pd.DataFrame, task: Task) -> np.ndarray:
    """A score a patient, or one for each of three or more classes."""
    if task.kind != "classes":
        scores = np.asarray(model.predict(X), dtype=float).reshape(len(X))
    else:
        if hasattr(model, "predict_proba"):
            scores = np.asarray(model.predict_proba(X), dtype=float)
        elif hasattr(model, "decision_function"):
            scores = np.asarray(model.decision_function(X), dtype=float)
            scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
        else:
            raise InputError(
                f"The outcome has classes ({name_some(task.classes)}), but the model gives no "
                "scores for classes. End it with a classifier, such as 'ensemble'."
            )
        known = list(getattr(model, "classes_", task.classes))
        wanted = [known.index(label) for label in task.classes]
        scores = scores[:, wanted if task.positive is None else known.index(task.positive)]
    if (bad := ~np.isfinite(scores).reshape(len(X), -1).all(axis=1)).any():
        raise InputError(
            f"Patients {name_some(np.array(patient_ids(X))[bad])}: the model's score is not a "
            "number. Check their features for missing or infinite values."
        )
    return scores


def final_step(model: Any) -> Any:
    return final_step(model.steps[-1][1]) if isinstance(model, Pipeline) else model


def curve_times(outcomes: Iterable[np.ndarray], task: Task) -> np.ndarray | None:
    """The times at which survival curves are kept, for a survival outcome."""
    if task.kind != "survival":
        return None
    return np.linspace(0, max(event_and_time(y)[1].max() for y in outcomes), _CURVE_POINTS)


def survival_curves(model: Any, X: pd.DataFrame, times: np.ndarray) -> np.ndarray:
    """Each patient's chance of being event-free at the times; NaN if the head cannot say."""
    curves = getattr(final_step(model), "predict_survival_function", None)
    if curves is None or "times" not in inspect.signature(curves).parameters:
        return np.full((len(X), len(times)), np.nan)
    if isinstance(model, Pipeline):
        earlier = (step for _, step in model.steps[:-1] if hasattr(step, "transform"))
        for step in earlier:
            X = step.transform(X)
        return survival_curves(model.steps[-1][1], X, times)
    return np.asarray(curves(X, times=times), dtype=float)


def training_threshold(y: np.ndarray, scores: np.ndarray, task: Task) -> float | None:
    """The median risk, or the cut-off with the best sum of sensitivity and specificity."""
    if task.kind == "survival":
        return float(np.median(scores))
    if task.positive is None:
        return None
    is_positive = y == task.positive
    best = stats.youden_threshold(is_positive, scores)
    below, above = scores[scores < best], scores[scores >= best]
    if not (below.size and above.size):
        return float(np.clip(best, scores.min(), scores.max()))
    # A forest separates its own training patients, so a wide range of cut-offs ties. For true
    # probabilities the best one is the prevalence.
    are_probabilities = scores.min() >= 0 and scores.max() <= 1
    preferred = is_positive.mean() if are_probabilities else 0.0
    margin = (above.min() - below.max()) / 10
    return float(np.clip(preferred, below.max() + margin, above.min() - margin))


def prediction_table(
    X: pd.DataFrame, y: np.ndarray | None, scores: np.ndarray, threshold: float | None, task: Task
) -> pd.DataFrame:
    """A row a patient: who, the outcome if it is known, the score and the label."""
    columns: dict[str, Any] = {"patient": patient_ids(X), "group": groups_of(X)}
    if y is not None and task.kind == "survival":
        columns["event"], columns["time"] = event_and_time(y)
    elif y is not None:
        columns["outcome"] = y
    if scores.ndim == 2:
        columns |= {f"score_{c}": part for c, part in zip(task.classes, scores.T, strict=True)}
        predicted, scores = np.array(task.classes)[scores.argmax(axis=1)], scores.max(axis=1)
    elif threshold is None:
        predicted = scores
    elif task.kind == "survival":
        predicted = np.where(scores > threshold, "high", "low")
    else:
        predicted = np.where(scores >= threshold, task.positive, task.negative)
    cut = np.nan if threshold is None else threshold
    return pd.DataFrame({**columns, "score": scores, "threshold": cut, "predicted": predicted})


def decision_rule(model: Any) -> tuple[Task, float | None]:
    """What a fitted model predicts and its threshold: as `evaluate` stored them, or by its head."""
    if rule := getattr(model, "decision_rule_", None):
        return Task(rule["kind"], list(rule["classes"]), rule["positive"]), rule["threshold"]
    if is_classifier(model):
        if not hasattr(model, "classes_"):
            raise InputError("The model is not fitted. Fit it, or take it from `result.models`.")
        named = getattr(final_step(model), "positive_class_", None)
        task = classification_task(np.asarray(model.classes_.tolist()), named)
        even_odds = 0.5 if hasattr(model, "predict_proba") else 0.0
        return task, None if task.positive is None else even_odds
    head = final_step(model)
    if is_regressor(model) and not hasattr(head, "predict_survival_function"):
        return Task("numbers", []), None
    return Task("survival", []), getattr(head, "threshold_", None)
