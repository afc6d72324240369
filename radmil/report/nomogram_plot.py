"""The drawing of a nomogram."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from radmil.heads.nomogram import TOTAL_POINTS, Nomogram
from radmil.report import style

_WIDTH = 5.5  # inches for 100 points, for which labels are spaced
_RISKS = [0.5, 0.1, 0.9, 0.3, 0.7, 0.01, 0.99, 0.05, 0.95, 0.2, 0.8, 0.4, 0.6, 0.001, 0.999]
_TICK = 0.3  # in lines of text, as all heights here are


class _Ruler(NamedTuple):
    title: str
    ends: tuple[float, float]
    marks: list[tuple[float, str, int]]  # place, label, and tier: 0 above, 1 below, 2 higher…


def nomogram_size(nomogram: Nomogram, times: Sequence[float] = ()) -> tuple[float, float]:
    """The size in inches of axes that give each ruler room."""
    lines = sum(sum(_room(ruler)) for ruler in _rulers(nomogram, times, ""))
    return _WIDTH, lines * style.LINE / 72


def plot_nomogram(
    nomogram: Nomogram | Pipeline,
    ax: Axes | None = None,
    *,
    times: Sequence[float] = (),
    time_unit: str = "",
) -> Axes:
    """Draw a fitted `Nomogram`. For survival, it gets a risk ruler for each of `times`."""
    head = nomogram[-1] if isinstance(nomogram, Pipeline) else nomogram
    check_is_fitted(head)
    width, height = nomogram_size(head, times)
    ax = style.axes_for(ax, (width + 2.5, height + 0.3))
    level, strokes = 0.0, []
    for ruler in _rulers(head, times, time_unit):
        above, below = _room(ruler)
        level += above
        strokes.append([(ruler.ends[0], level), (ruler.ends[1], level)])
        for place, label, tier in ruler.marks:
            side, reach = (1 if tier % 2 else -1), _TICK + tier // 2
            strokes.append([(place, level), (place, level + side * reach)])
            middle = (place, level + side * (reach + 0.55))
            style.write(ax, label, middle, "data", ha=_alignment(place, label))
        title = style.wrapped(ruler.title, 28)
        style.write(ax, title, (0, level), "data", (-24, 0), ha="right", weight="bold")
        level += below
    ax.add_collection(LineCollection(strokes, colors="black", linewidths=0.7, clip_on=False))
    ax.set(xlim=(0, 100), ylim=(level, 0))
    ax.set_axis_off()
    return ax


def _rulers(nomogram: Nomogram, times: Sequence[float], time_unit: str) -> list[_Ruler]:
    rulers = [_number_ruler("Points", (0, 100), (0, 100))]
    most = 0.0
    for name, scale in nomogram.scales_.items():
        points = (np.array(scale["effects"]) - min(scale["effects"])) * nomogram.points_per_unit_
        most += points.max()
        if "slope" in scale:
            rulers.append(_number_ruler(name, scale["values"], points, scale["whole"]))
        else:
            levels = zip(points, (style.shortened(v, 28) for v in scale["values"]), strict=True)
            rulers.append(_Ruler(name, (0, points.max()), _tiered(sorted(levels), every=True)))
    total = MaxNLocator(10, steps=[1, 2, 5, 10]).tick_values(0, most or 100)[-1]
    rulers.append(_number_ruler(TOTAL_POINTS, (0, total), (0, 100)))
    readings: dict[str, Any] = {f"Risk by {time:g} {time_unit}".strip(): time for time in times}
    if hasattr(nomogram, "classes_"):
        readings = {f"Probability of outcome {nomogram.positive_class_}": None}
    for title, time in readings.items():
        places = 100 * nomogram.points_for_risk(_RISKS, time) / total
        marks = ((x, f"{r:g}") for x, r in zip(places, _RISKS, strict=True) if 0 <= x <= 100)
        shown = _tiered(list(marks), every=False)
        reached = [place for place, _, _ in shown] or [0]
        rulers.append(_Ruler(title, (min(reached), max(reached)), shown))
    return rulers


def _number_ruler(title: str, values: Any, places: Any, whole: bool = True) -> _Ruler:
    """A ruler marked at round values; only at whole ones if the variable takes no others."""
    span = abs(places[1] - places[0])
    ticks = MaxNLocator(max(1, int(span / 9)), steps=[1, 2, 5, 10], integer=whole)
    inside = [tick for tick in ticks.tick_values(*values) if values[0] <= tick <= values[1]]
    if len(inside) < 2 or span < 9:
        inside = [float(f"{value:.3g}") for value in values]
    slope = (places[1] - places[0]) / (values[1] - values[0])
    marks = [(places[0] + slope * (v - values[0]), f"{v:zg}".replace("-", "−")) for v in inside]
    return _Ruler(title, (min(places), max(places)), _tiered(marks, every=True))


def _tiered(marks: list[tuple[float, str]], every: bool) -> list[tuple[float, str, int]]:
    """Give each label the nearest tier with room. Unless `every`, crowded labels are left off."""
    taken: list[tuple[int, float, float]] = []
    placed = []
    for place, label in marks:
        width = 100 * (style.text_width(label) + 3) / (72 * _WIDTH)
        start = place - {"left": 0, "center": width / 2, "right": width}[_alignment(place, label)]
        blocked = {tier for tier, left, right in taken if left < start + width and start < right}
        tier = min(set(range(len(taken) + 1)) - blocked)
        if every or tier == 0:
            taken.append((tier, start, start + width))
            placed.append((place, label, tier))
    return placed


def _alignment(place: float, label: str) -> str:
    """A long label near the left end would otherwise run into the titles."""
    reach = style.text_width(label) / 2 - place / 100 * 72 * _WIDTH
    return "left" if reach > 18 else "center"


def _room(ruler: _Ruler) -> tuple[float, float]:
    tiers = [tier for _, _, tier in ruler.marks]
    above = max((tier // 2 for tier in tiers if tier % 2 == 0), default=0) + 1.9
    below = max((tier // 2 + 1.7 for tier in tiers if tier % 2), default=0.8)
    return above, max(below, 0.6 * len(style.wrapped(ruler.title, 28).splitlines()))
