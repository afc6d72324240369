"""Plots of predictions against outcomes.

`scores` and `probabilities` are one model's values, or a dict of them by the model's name.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from radmil import stats
from radmil.report import style
from radmil.report.wording import interval
from radmil.stats.decision import TREAT_ALL, TREAT_NONE
from radmil.stats.inputs import positives

Scores = ArrayLike | Mapping[str, ArrayLike]
_UNIT = (-0.02, 1.02)


def plot_roc(y: Any, scores: Scores, ax: Axes | None = None, **keys: Any) -> Axes:
    """ROC curves with AUCs. `patient`, `fold` and `repeat` are as in `cross_validated_auc`."""
    ax = _unit_square(ax, "1 − specificity", "Sensitivity")
    _diagonal(ax, *_UNIT)
    _curves(ax, y, scores, keys, stats.roc_curve, stats.cross_validated_auc, "AUC")
    return ax


def plot_precision_recall(y: Any, scores: Scores, ax: Axes | None = None, **keys: Any) -> Axes:
    """Precision–recall curves with their average precision; the level line is the prevalence."""
    ax = _unit_square(ax, "Recall (sensitivity)", "Precision")
    ax.axhline(positives(np.asarray(y)).mean(), color=style.GREY, linewidth=0.6)
    _curves(ax, y, scores, keys, stats.precision_recall_curve, stats.average_precision, "AP")
    return ax


def plot_calibration(
    y: Any,
    probabilities: Scores,
    ax: Axes | None = None,
    *,
    horizon: float | None = None,
    groups: int | None = None,
) -> Axes:
    """Observed against predicted risk with 95% intervals; by default in 3 to 10 groups."""
    ax = _unit_square(ax, "Predicted risk", "Observed risk")
    _diagonal(ax, *_UNIT)
    models, lines = _by_name(probabilities), []
    for index, p in enumerate(models.values()):
        curve = stats.calibration_curve(
            y, p, groups or min(10, max(3, len(y) // 25)), horizon=horizon
        )
        look = style.line_style(index)
        bars = (curve["predicted"], curve["low"], curve["high"])
        ax.vlines(*bars, color=look["color"], linewidth=0.7, alpha=0.5)
        lines += ax.plot(
            curve["predicted"],
            curve["observed"],
            marker=style.marker(index),
            markersize=3.5,
            **look,
        )
    style.legend_below(ax, lines, [style.shortened(name) for name in models])
    return ax


def plot_decision_curve(
    y: Any,
    probabilities: Scores,
    ax: Axes | None = None,
    *,
    horizon: float | None = None,
    thresholds: ArrayLike | None = None,
) -> Axes:
    """Net benefit by threshold, beside treating everyone and treating nobody."""
    ax = style.axes_for(ax)
    curves = stats.decision_curve(y, _by_name(probabilities), thresholds, horizon=horizon)
    references = {
        TREAT_ALL: {"color": style.GREY, "linewidth": 0.9},
        TREAT_NONE: {"color": "black", "linewidth": 0.9, "linestyle": ":"},
    }
    lines = []
    for index, (name, benefit) in enumerate(curves.items()):
        lines += ax.plot(benefit.index, benefit, **references.get(name, style.line_style(index)))
    top = max(0.01, curves.max().fillna(0).max())
    ax.set(xlabel="Threshold probability", ylabel="Net benefit", ylim=(-0.2 * top, 1.08 * top))
    ax.set_xlim((0, 1) if thresholds is None else (curves.index.min(), curves.index.max()))
    style.legend_below(ax, lines, [style.shortened(name) for name in curves.columns])
    return ax


def plot_confusion_matrix(y: Any, predicted: ArrayLike, ax: Axes | None = None) -> Axes:
    """Counts of observed against predicted classes, shaded by their share of the row."""
    ax = style.axes_for(ax, (4, 3.5))
    counts = stats.confusion_matrix(y, predicted)
    shares = counts.div(counts.sum(axis=1).clip(lower=1), axis=0).to_numpy()
    places = np.arange(len(counts))
    ax.pcolormesh(places, places, shares, cmap="Blues", vmin=0, vmax=1, edgecolors="white")
    for (row, column), count in np.ndenumerate(counts):
        colour = "white" if shares[row, column] > 0.6 else "black"
        style.write(ax, f"{count:,}", (column, row), "data", ha="center", color=colour)
    names = [style.shortened(name, 24) for name in counts.index]
    slant: Any = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(places, names, **(slant if max(map(len, names)) > 5 else {}))
    ax.set_yticks(places, names)
    ax.set(xlabel="Predicted", ylabel="Observed", ylim=(len(counts) - 0.5, -0.5))
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    return ax


def plot_predicted(y: Any, predicted: ArrayLike, ax: Axes | None = None) -> Axes:
    """Observed against predicted numbers, with the line on which they would agree."""
    ax = style.axes_for(ax, (4, 4))
    points = np.array([np.ravel(predicted), np.ravel(y)], dtype=float)
    many = points.shape[1] > 500
    look: Any = {"alpha": 0.25, "rasterized": True, "s": 6} if many else {"alpha": 0.7, "s": 14}
    ax.scatter(points[0], points[1], color=style.COLOURS[0], linewidths=0, **look)
    _diagonal(ax, points.min(), points.max())
    ax.locator_params(nbins=5)
    ax.set(xlabel="Predicted", ylabel="Observed")
    return ax


def _curves(
    ax: Axes, y: Any, scores: Scores, keys: dict[str, Any], curve: Any, area: Any, measure: str
) -> None:
    lines, labels = [], []
    for index, (name, score) in enumerate(_by_name(scores).items()):
        points = curve(y, score, keys.get("fold"), keys.get("repeat"))
        lines += ax.plot(*style.thinned(*points.to_numpy().T), **style.line_style(index))
        found = area(y, score, **keys)
        value = interval(found.value, found.low, found.high)
        labels.append(f"{style.shortened(name, 30)}: {measure} {value}")
    style.legend_below(ax, lines, labels)


def _by_name(scores: Scores) -> Mapping[str, ArrayLike]:
    return scores if isinstance(scores, Mapping) else {"Model": scores}


def _unit_square(ax: Axes | None, across: str, up: str) -> Axes:
    ax = style.axes_for(ax)
    ax.set(xlim=_UNIT, ylim=_UNIT, xlabel=across, ylabel=up)
    return ax


def _diagonal(ax: Axes, start: float, end: float) -> None:
    ax.plot([start, end], [start, end], color=style.GREY, linewidth=0.6)
