"""A cohort's figures and tables for classes and for numbers."""

from functools import partial

import numpy as np
import pandas as pd

from radmil import stats
from radmil.report import prediction_plots as plots
from radmil.report.content import Figure, Part, Section, Table
from radmil.report.held_out import HeldOut, interval_columns
from radmil.report.wording import listing

_RATES = {
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "npv": "NPV",
    "accuracy": "Accuracy",
    "macro_f1": "Macro F1",
    "weighted_f1": "Weighted F1",
}


def class_parts(cohort: HeldOut) -> list[Part]:
    result = cohort.result
    if result.positive is not None:
        parts = _one_against_rest(cohort, result.positive, "score", cohort.name)
        rule = "at the cut-off that its own training patients gave"
    else:
        parts = [
            Section(
                f"{label} against the rest",
                _one_against_rest(cohort, label, f"score_{label}", f"{cohort.name}_{label}"),
            )
            for label in result.classes
        ]
        rule = "when it picks the likeliest class"
    caption = cohort.caption(f"Each model's error rates {rule}.")
    labelled: list[Part] = [Table(f"{cohort.name}_error_rates", _error_rates(cohort), caption)]
    side = max(1.3, 0.42 * len(result.classes))
    for model, rows in cohort.first.rows.items():
        draw = partial(plots.plot_confusion_matrix, rows["outcome"], rows["predicted"])
        caption = cohort.caption(f"Confusion matrix of “{model}”.{cohort.first_note}")
        labelled.append(Figure(f"{cohort.name}_confusion_{model}", draw, caption, (side, side)))
    return [*parts, Section("Predicted classes", labelled)]


def number_parts(cohort: HeldOut) -> list[Part]:
    rows, figures = [], []
    for model, score in cohort.scores.items():
        errors = stats.cross_validated_errors(cohort.y, score, **cohort.keys)
        rows.append({"Model": model})
        for key, name in {"r2": "R²", "mae": "Mean absolute error", "rmse": "RMSE"}.items():
            rows[-1] |= interval_columns(name, errors[key])
        draw = partial(plots.plot_predicted, cohort.first.y, cohort.first.scores[model])
        caption = cohort.caption(f"Predictions of “{model}”.{cohort.first_note}")
        figures.append(Figure(f"{cohort.name}_predicted_{model}", draw, caption))
    return [Table(f"{cohort.name}_errors", pd.DataFrame(rows), cohort.caption("Errors.")), *figures]


def _one_against_rest(cohort: HeldOut, label: object, column: str, name: str) -> list[Part]:
    y, first_y = ((part.common["outcome"] == label).to_numpy() for part in (cohort, cohort.first))
    if y.all() or not y.any():
        return [f"There are no curves, as {'all' if y.any() else 'no'} patients have {label}."]
    scores = {model: rows[column].to_numpy(float) for model, rows in cohort.rows.items()}
    probabilities = {
        model: rows[column].to_numpy(float)
        for model, rows in cohort.first.rows.items()
        if hasattr(cohort.result.models[model], "predict_proba")
    }
    mean = " Curves are the mean over folds." if cohort.name == "cv" else ""
    pooled = " Patients are pooled by their rank within their fold." if mean else ""
    roc, recall = (
        partial(plot, y, scores, **cohort.keys)
        for plot in (plots.plot_roc, plots.plot_precision_recall)
    )
    parts: list[Part] = [
        Figure(f"{name}_roc", roc, cohort.caption(f"ROC curves.{mean}")),
        Figure(
            f"{name}_precision_recall",
            recall,
            cohort.caption(f"Precision–recall curves; the grey line is the prevalence.{pooled}"),
        ),
        *probability_figures(cohort, name, first_y, probabilities),
    ]
    rows = []
    for model, score in scores.items():
        row: dict[str, object] = {"Model": model}
        row |= interval_columns("AUC", stats.cross_validated_auc(y, score, **cohort.keys))
        row |= interval_columns("PR AUC", stats.average_precision(y, score, **cohort.keys))
        if model in probabilities:
            line = stats.calibration_line(first_y, probabilities[model])
            test = stats.hosmer_lemeshow(first_y, probabilities[model], held_out=True)
            row |= interval_columns("Brier", stats.brier_score(y, score, cohort.keys["patient"]))
            row |= interval_columns("Calibration slope", line.slope)
            row |= interval_columns("Calibration intercept", line.intercept)
            row["p Hosmer–Lemeshow"] = test.pvalue
        rows.append(row)
    caption = "Ranking and calibration. The ideal slope is 1, and the ideal intercept 0."
    return [*parts, Table(f"{name}_calibration", pd.DataFrame(rows), cohort.caption(caption))]


def probability_figures(
    cohort: HeldOut,
    name: str,
    y: np.ndarray,
    probabilities: dict[str, np.ndarray],
    horizon: float | None = None,
    by: str = "",
) -> list[Part]:
    """Calibration and decision curves of the models that give probabilities."""
    parts: list[Part] = []
    if probabilities:
        for plot, key, text in (
            (plots.plot_calibration, "calibration", f"Calibration{by}, with 95% intervals."),
            (plots.plot_decision_curve, "decision_curve", f"Decision curves{by}."),
        ):
            draw = partial(plot, y, probabilities, horizon=horizon)
            parts.append(Figure(f"{name}_{key}", draw, cohort.caption(text + cohort.first_note)))
    if others := [model for model in cohort.rows if model not in probabilities]:
        parts.append(
            f"Calibration and decision curves need probabilities, and there are none from "
            f"{listing(others)}."
        )
    return parts


def _error_rates(cohort: HeldOut) -> pd.DataFrame:
    positive, table = cohort.result.positive, []
    for model, rows in cohort.rows.items():
        called = rows["predicted"] if positive is None else rows["predicted"] == positive
        found = stats.classification_metrics(cohort.y, called.to_numpy(), cohort.keys["patient"])
        table.append({"Model": model})
        for key, name in _RATES.items():
            if key in found and (positive is not None or key.endswith(("f1", "accuracy"))):
                table[-1] |= interval_columns(name, found[key])
    return pd.DataFrame(table)
