"""Plots of a fused model: its modality weights, its embeddings and its variants' predictions."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from radmil.core.errors import InputError, needs_extra
from radmil.report import style

FEWEST_FOR_UMAP = 5
_NEIGHBOURS = 15
_BAR_WIDTH = 0.16  # of the distance between two bars
_GAP = 0.06  # between a bar's classes, as a share of the patients


def plot_modality_weights(weights: pd.DataFrame, correct: Any, ax: Axes | None = None) -> Axes:
    """Each column of `weights`, in patients whose prediction was `correct` and in the others."""
    ax = style.axes_for(ax)
    correct, rng, dots = np.asarray(correct, bool), np.random.default_rng(0), []
    groups = {"Correct": correct, "Wrong": ~correct}
    for index, name in enumerate(weights):
        places = np.where(correct, 0, 1) + 0.4 * index - 0.2
        values = weights[name].to_numpy()
        spread = places + rng.uniform(-0.1, 0.1, len(places))
        look: dict[str, Any] = {"color": style.COLOURS[index], "marker": style.marker(index)}
        dots.append(ax.scatter(spread, values, 9, alpha=0.6, linewidths=0, **look))
        for rows in filter(np.any, groups.values()):
            middle = places[rows][0]
            ax.hlines(values[rows].mean(), middle - 0.15, middle + 0.15, "black", linewidth=1.2)
    ax.set_xticks([0, 1], [f"{name} (n = {rows.sum()})" for name, rows in groups.items()])
    ax.set(xlim=(-0.5, 1.5), ylim=(-0.03, 1.03), xlabel="Prediction", ylabel="Weight in the fusion")
    style.legend_below(ax, dots, [style.shortened(name) for name in weights])
    return ax


def umap_layout(embeddings: ArrayLike, random_state: int = 0) -> np.ndarray:
    """Two UMAP coordinates a patient, found without the outcome. It needs the extra `umap`."""
    vectors = np.asarray(embeddings, np.float32)
    if len(vectors) < FEWEST_FOR_UMAP:
        raise InputError(f"UMAP needs at least {FEWEST_FOR_UMAP} patients, not {len(vectors)}.")
    with needs_extra("umap"):
        from umap import UMAP

    neighbours = min(_NEIGHBOURS, len(vectors) - 1)
    umap = UMAP(neighbours, random_state=random_state, n_jobs=1, compatibility_layout=True)
    return umap.fit_transform(vectors)


def plot_embedding(y: ArrayLike, layout: np.ndarray, ax: Axes | None = None) -> Axes:
    """Patients at the coordinates that `umap_layout` gave, marked by their class."""
    ax = style.axes_for(ax)
    classes, codes = np.unique(y, return_inverse=True)
    dots = []
    for index in range(len(classes)):
        look: dict[str, Any] = {"color": _colour(index), "marker": style.marker(index)}
        across, up = layout[codes == index].T
        dots.append(ax.scatter(across, up, 14, alpha=0.8, linewidths=0, **look))
    ax.set(xticks=[], yticks=[], xlabel="UMAP 1", ylabel="UMAP 2")
    style.legend_below(ax, dots, _outcome_labels(classes), drop=20)
    return ax


def plot_prediction_flow(
    y: ArrayLike, predicted: Mapping[str, ArrayLike], ax: Axes | None = None
) -> Axes:
    """A Sankey diagram from each model's predicted class to the next one's, and at last to `y`.

    Bands are coloured by the true class, so a band that meets another class's bar is an error.
    """
    ax = style.axes_for(ax, (6, 3.5))
    labels = np.column_stack([*predicted.values(), y])
    classes, codes = np.unique(labels, return_inverse=True)
    paths, counts = np.unique(codes.reshape(labels.shape), axis=0, return_counts=True)
    stages = labels.shape[1]
    tops = np.empty(paths.shape)
    for stage in range(stages):
        # Within a bar, bands lie by outcome and then by their next steps, so that few cross.
        order = np.lexsort([*paths.T[::-1], paths[:, -1], paths[:, stage]])
        above = np.cumsum(counts[order]) - counts[order]
        tops[order, stage] = above + paths[order, stage] * _GAP * len(labels)
        for code in np.unique(paths[:, stage]):
            here = paths[:, stage] == code
            top, size = tops[here, stage].min(), counts[here].sum()
            ax.bar(stage, size, _BAR_WIDTH, top, color=_colour(code), edgecolor="white", zorder=2)
            text = f"{style.shortened(classes[code], 14)}: {size}"
            box = {"facecolor": "white", "edgecolor": "none", "alpha": 0.85, "pad": 1}
            style.write(ax, text, (stage, top + size / 2), "data", ha="center", bbox=box)
    along = np.linspace(0, 1, 24)
    eased = along**2 * (3 - 2 * along)
    for path, top, count in zip(paths, tops, counts, strict=True):
        for stage in range(stages - 1):
            x = stage + _BAR_WIDTH / 2 + along * (1 - _BAR_WIDTH)
            edge = top[stage] + eased * (top[stage + 1] - top[stage])
            ax.fill_between(x, edge, edge + count, color=_colour(path[-1]), alpha=0.35, linewidth=0)
    ax.set_xticks(range(stages), [style.wrapped(name, 16) for name in [*predicted, "Outcome"]])
    ax.set(yticks=[], xlim=(-0.2, stages - 0.8), ylim=((tops.T + counts).max(), tops.min()))
    ax.spines[["left", "bottom"]].set_visible(False)
    ax.tick_params(length=0)
    bands = [Patch(color=_colour(code), alpha=0.35, linewidth=0) for code in range(len(classes))]
    style.legend_below(ax, bands, _outcome_labels(classes), drop=28)
    return ax


def _colour(index: int) -> str:
    return style.COLOURS[index % len(style.COLOURS)]


def _outcome_labels(classes: np.ndarray) -> list[str]:
    return [f"Outcome {style.shortened(label)}" for label in classes]
