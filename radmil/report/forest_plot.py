"""Forest plots: estimates and their intervals, one a row."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from radmil.report import style
from radmil.report.wording import interval, p_value

_GAP = 12
_WIDEST_RATIO = 100


def forest_size(rows: int) -> tuple[float, float]:
    """The size in inches of axes that give each row room."""
    return 2.4, 0.21 * (rows + 0.5)


def term_labels(table: pd.DataFrame) -> list[str]:
    """A label for each row of a regression or subgroup table."""
    labels = []
    for row in table.to_dict("records"):
        detail = style.shortened(row.get("subgroup", ""), 36)
        if row.get("level") and ("subgroup" not in row or table["level"].nunique() > 1):
            levels = (style.shortened(row[key], 22) for key in ("level", "reference"))
            detail = ", ".join(filter(None, [detail, " vs ".join(levels)]))
        labels.append(": ".join(filter(None, [style.shortened(row["variable"], 44), detail])))
    return labels


def plot_forest(
    table: pd.DataFrame,
    ax: Axes | None = None,
    *,
    measure: str = "Ratio",
    null: float | None = None,
    labels: Sequence[str] | None = None,
    columns: Mapping[str, Sequence[str]] | None = None,
) -> Axes:
    """Draw a table from `multivariable_table`, `treatment_effects`, `subgroup_table` or the like.

    A `ratio` column is drawn on a log scale about 1, and a `value` column on a plain one, with a
    line at `null`. `columns` adds text on the right, by heading. Arrows mark cut-off intervals.
    """
    ax = style.axes_for(ax, (8, forest_size(len(table))[1] + 0.9))
    is_ratio = "ratio" in table
    value, low, high = table[["ratio" if is_ratio else "value", "low", "high"]].to_numpy(float).T
    rows = np.arange(len(table))
    if is_ratio:
        null = 1
        _ratio_axis(ax, np.concatenate([low, high]))
        low_end, high_end = ax.get_xlim()
        for beyond, end, arrow in ((low < low_end, low_end, "<"), (high > high_end, high_end, ">")):
            ax.plot([end] * beyond.sum(), rows[beyond], arrow, color="black", ms=3, clip_on=False)
    else:
        ax.locator_params(axis="x", nbins=5, steps=[1, 2, 5, 10])
    if null is not None:
        ax.axvline(null, color=style.GREY, linewidth=0.7, linestyle="--")
    ax.hlines(rows, low, high, color="black", linewidth=0.9)
    ax.plot(value, rows, "s", color=style.COLOURS[0], markersize=4.5)
    ax.set_yticks(rows, term_labels(table) if labels is None else labels)
    ax.set(ylim=(len(table) - 0.25, -0.75), xlabel=measure)
    ax.spines["left"].set_visible(False)
    ax.tick_params(axis="y", length=0, pad=6)

    texts = {f"{measure} (95% CI)": [interval(*row) for row in zip(value, low, high, strict=True)]}
    if "pvalue" in table:
        texts["p"] = [p_value(p) for p in table["pvalue"]]
    offset, beside = float(_GAP), ax.get_yaxis_transform()
    for heading, cells in {**texts, **(columns or {})}.items():
        style.write(ax, heading, (1, 1), "axes fraction", (offset, 4), weight="bold")
        for row, cell in enumerate(cells):
            style.write(ax, cell, (1, row), beside, (offset, 0))
        offset += max(1.05 * style.text_width(heading), *map(style.text_width, cells)) + 0.8 * _GAP
    return ax


def _ratio_axis(ax: Axes, ends: np.ndarray) -> None:
    ends = np.clip(ends[~np.isnan(ends)], 1 / _WIDEST_RATIO, _WIDEST_RATIO)
    low, high = ends.min(initial=0.7) / 1.15, ends.max(initial=1.4) * 1.15
    base = next(b for b in (2.0, 4.0, 10.0) if np.log(high / low) / np.log(b) < 5.5)
    round_ratios = base ** np.arange(-6, 7) if high / low > 6 else [0.3, 0.5, 0.7, 1, 1.5, 2, 3]
    ticks = [tick for tick in round_ratios if low <= tick <= high]
    ax.set_xscale("log")
    ax.set_xticks(ticks, [f"{tick:.2g}" if tick < 10 else f"{tick:.0f}" for tick in ticks])
    ax.xaxis.set_minor_locator(NullLocator())
    ax.set_xlim(low, high)
