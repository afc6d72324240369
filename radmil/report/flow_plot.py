"""The diagram of where the patients went."""

from collections.abc import Mapping, Sequence

from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from radmil.report import style

_HEIGHT = 0.36  # of a box, in axes that are 1 high
_MARGIN = 0.05


def flow_size(flow: Mapping[str, Sequence[str]]) -> tuple[float, float]:
    return 1.9 * sum(map(len, flow.values())), 2.1


def plot_patient_flow(flow: Mapping[str, Sequence[str]], ax: Axes | None = None) -> Axes:
    """A box for each source of patients, with arrows to a box for each use: {source: [uses]}."""
    ax = style.axes_for(ax, flow_size(flow))
    left = 0
    for source, uses in flow.items():
        _box(ax, source, left, len(uses), 1 - _HEIGHT)
        for use in uses:
            _box(ax, use, left, 1, 0)
            arrow = {"arrowstyle": "-|>", "color": "black", "linewidth": 0.7}
            ax.annotate("", (left + 0.5, _HEIGHT), (left + 0.5, 1 - _HEIGHT), arrowprops=arrow)
            left += 1
    ax.set(xlim=(0, left), ylim=(0, 1))
    ax.set_axis_off()
    return ax


def _box(ax: Axes, text: str, left: int, width: int, foot: float) -> None:
    look = {"facecolor": "#EEF4F9", "edgecolor": "black", "linewidth": 0.7, "clip_on": False}
    ax.add_patch(Rectangle((left + _MARGIN, foot), width - 2 * _MARGIN, _HEIGHT, **look))  # type: ignore[arg-type]
    lines = "\n".join(style.shortened(line, 26 * width) for line in text.splitlines())
    style.write(ax, lines, (left + width / 2, foot + _HEIGHT / 2), "data", ha="center")
