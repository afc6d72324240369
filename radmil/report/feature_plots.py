"""Plots of feature selection."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import PercentFormatter

from radmil.report import style

_MOST_NAMED = 7
_LONGEST_NAME = 84
_PENALTY = "log₁₀ of the penalty"


def plot_selection_frequency(shares: pd.Series, ax: Axes | None = None) -> Axes:
    """A bar for each feature in the index: the share of folds (0 to 1) that picked it."""
    ax = style.axes_for(ax, (8, 0.19 * len(shares) + 0.8))
    rows = np.arange(len(shares))
    ax.barh(rows, shares, height=0.7, color=style.COLOURS[0])
    ax.set_yticks(rows, [style.shortened(name, _LONGEST_NAME) for name in shares.index])
    ax.set(xlim=(0, 1), ylim=(len(shares) - 0.4, -0.6), xlabel="Folds that picked the feature")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.tick_params(axis="y", length=0)
    return ax


def plot_lasso_path(lasso: Any, ax: Axes | None = None) -> Axes:
    """A fitted `LassoSelector`'s coefficients by penalty; the largest at its choice are named."""
    ax = _penalty_axes(lasso, ax, "Coefficient")
    penalty, path = np.log10(lasso.alphas_), np.asarray(lasso.coef_path_)
    size = np.abs(path[:, np.abs(lasso.alphas_ - lasso.alpha_).argmin()])
    named = [feature for feature in np.argsort(-size)[:_MOST_NAMED] if size[feature]]
    others = np.delete(path, named, axis=0)
    faint = [np.column_stack([penalty, row]) for row in others[others.any(axis=1)]]
    ax.add_collection(LineCollection(faint, colors="#BBBBBB", linewidths=0.6))
    lines = [ax.plot(penalty, path[k], **style.line_style(i))[0] for i, k in enumerate(named)]
    ax.autoscale_view()
    names = getattr(lasso, "feature_names_in_", [f"x{k}" for k in range(len(path))])
    if named:
        style.legend_below(ax, lines, [style.shortened(names[k], _LONGEST_NAME) for k in named])
    return ax


def plot_lasso_error(lasso: Any, ax: Axes | None = None) -> Axes:
    """A fitted `LassoSelector`'s inner cross-validation error (± a standard error) by penalty."""
    ax = _penalty_axes(lasso, ax, "Held-out error")
    penalty, errors = np.log10(lasso.alphas_), np.asarray(lasso.mse_path_)
    mean, margin = errors.mean(axis=1), errors.std(axis=1, ddof=1) / np.sqrt(errors.shape[1])
    ax.fill_between(penalty, mean - margin, mean + margin, color=style.COLOURS[0], alpha=0.15, lw=0)
    ax.plot(penalty, mean, **style.line_style(0))
    return ax


def _penalty_axes(lasso: Any, ax: Axes | None, measure: str) -> Axes:
    ax = style.axes_for(ax)
    ax.axvline(np.log10(lasso.alpha_), color="black", linewidth=0.7, linestyle=":")
    ax.set(xlabel=_PENALTY, ylabel=measure)
    ax.locator_params(nbins=6)
    return ax
