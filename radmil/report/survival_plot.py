"""Kaplan–Meier curves with their numbers at risk."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from radmil import stats
from radmil.core.outcomes import check_outcome, event_and_time
from radmil.report import style
from radmil.report.wording import interval, level_label, p_phrase
from radmil.stats.categories import as_groups
from radmil.stats.survival import STRATA

_CENSOR_MARKS = 80  # across the plot; more would hide the curve
_RISING_RISK = [0, 2, 1]  # blue, green and vermilion, so that the highest risk is always red


def plot_kaplan_meier(
    y: Any, group: ArrayLike | None = None, ax: Axes | None = None, *, time_label: str = "Time"
) -> Axes:
    """Each group's survival with its 95% band and censoring marks, and the numbers at risk.

    Beneath them stand the log-rank test and the hazard ratios against the first group.
    """
    ax = style.axes_for(ax, (6, 5))
    event, time = event_and_time(y)
    groups = as_groups(["All"] * len(y) if group is None else group)
    check_outcome(groups, y)
    names = list(groups.cat.categories)
    labels = [style.shortened(level_label(groups.name, name), 26) for name in names]
    end = time.max() or 1
    ticks = [
        tick for tick in MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(0, end) if tick <= end
    ]
    beneath = ax.get_xaxis_transform()
    style.write(ax, "Number at risk", (0, 0), beneath, (-18, -_row(0)), ha="right", weight="bold")
    lines = []
    for index, name in enumerate(names):
        inside = (groups == name).to_numpy()
        curve = stats.kaplan_meier(y[inside])
        look = style.line_style(_RISING_RISK[STRATA.index(name)] if name in STRATA else index)
        lines.append(_draw_curve(ax, curve, time[inside & ~event], look))
        drop = -_row(index + 1)
        style.write(ax, labels[index], (0, 0), beneath, (-18, drop), ha="right")
        for tick, count in curve.at(ticks)["at_risk"].items():
            style.write(ax, str(count), (tick, 0), beneath, (0, drop), ha="center")
    ax.set(xticks=ticks, xlim=(0, 1.02 * end), ylim=(0, 1.03))
    ax.set(xlabel=time_label, ylabel="Event-free probability")

    if len(names) > 1 and event.any():
        labels[0] += ": reference"
        for index, row in enumerate(stats.hazard_ratios(y, groups).itertuples(), 1):
            labels[index] += f": HR {interval(row.ratio, row.low, row.high)}"
        lines += ax.plot([], [], linestyle="none")
        labels.append(f"Log-rank {p_phrase(stats.logrank_test(y, groups).pvalue)}")
    style.legend_below(ax, lines, labels, _row(len(names) + 1))
    return ax


def _row(index: int) -> float:
    return style.BELOW_LABEL + 4 + index * style.LINE


def _draw_curve(
    ax: Axes, curve: stats.KaplanMeier, censored: np.ndarray, look: dict[str, Any]
) -> Any:
    times = np.concatenate([[0], curve.times, curve.follow_up[-1:]])
    steps = [np.append(1, values) for values in (curve.survival, curve.low, curve.high)]
    times, survival, low, high = style.thinned(times, *(np.append(s, s[-1]) for s in steps))
    colour = look["color"]
    ax.fill_between(times, low, high, step="post", color=colour, alpha=0.13, linewidth=0)
    slots = np.floor(_CENSOR_MARKS * censored / (times[-1] or 1))
    marks = censored[np.unique(slots, return_index=True)[1]]
    ax.plot(marks, curve.at(marks)["survival"], "|", color=colour, ms=4, markeredgewidth=0.5)
    return ax.step(times, survival, where="post", **look)[0]
