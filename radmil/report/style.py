"""The look that all plots share."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.transforms import ScaledTranslation

# Okabe and Ito's colours for colour-blind readers, less the yellow, which is faint on white.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
GREY = "#666666"
_DASHES = ["-", (0, (5, 1.5)), (0, (4, 1.2, 1, 1.2)), (0, (1.2, 1.2)), (0, (8, 1.5, 2, 1.5))]
_MARKERS = "os^DvP"
FONT_SIZE = 8
LINE = 1.45 * FONT_SIZE  # points from one line of text to the next
BELOW_LABEL = 34  # points from the axes' foot to beneath their tick labels and title

JOURNAL: dict[Any, Any] = {
    "font.size": FONT_SIZE,
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "radmil",
    "pdf.fonttype": 42,
    "savefig.dpi": 200,
}


def axes_for(ax: Axes | None, size: tuple[float, float] = (4.5, 5)) -> Axes:
    """The given axes, or new ones of a figure of `size` inches, in the shared style."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize=FONT_SIZE)
    for label in (ax.xaxis.label, ax.yaxis.label):
        label.set_fontsize(FONT_SIZE + 1)
    return ax


def line_style(index: int) -> dict[str, Any]:
    """Curves differ in dashes as well as colour, so that they survive printing in grey."""
    return {
        "color": COLOURS[index % len(COLOURS)],
        "linestyle": _DASHES[index % len(_DASHES)],
        "linewidth": 1.4,
    }


def marker(index: int) -> str:
    return _MARKERS[index % len(_MARKERS)]


def shortened(text: object, width: int = 40) -> str:
    """One line of at most `width` characters. The middle goes, as names differ at their ends."""
    line = " ".join(str(text).split())
    return line if len(line) <= width else f"{line[: width // 2 - 1]}…{line[-(width // 2) :]}"


def wrapped(text: object, width: int) -> str:
    return textwrap.fill(shortened(text, 3 * width), width)


def legend_below(
    ax: Axes, handles: Sequence[Artist], labels: Sequence[str], drop: float = BELOW_LABEL
) -> None:
    """A legend `drop` points beneath the axes, where it can cover no curve."""
    below = ax.transAxes + ScaledTranslation(0, -drop / 72, ax.figure.dpi_scale_trans)
    ax.legend(
        handles,
        labels,
        loc="upper left",
        bbox_to_anchor=(0, 0),
        bbox_transform=below,
        frameon=False,
        fontsize=FONT_SIZE,
        handlelength=2.8,
        borderaxespad=0,
        borderpad=0,
    )


def write(
    ax: Axes,
    text: str,
    at: tuple[float, float],
    coords: Any,
    offset: tuple[float, float] = (0, 0),
    **look: Any,
) -> Any:
    """Text `offset` points from a place, which may lie outside the axes."""
    look = {"fontsize": FONT_SIZE, "va": "center", "parse_math": False, **look}
    return ax.annotate(
        text, at, offset, coords, textcoords="offset points", annotation_clip=False, **look
    )


def text_width(text: str) -> float:
    """The width in points of the longest line, with a little room for a bolder font."""
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import text_to_path

    font = FontProperties(size=FONT_SIZE)
    measure = text_to_path.get_text_width_height_descent
    return 1.1 * max(measure(line or " ", font, False)[0] for line in text.split("\n"))


def thinned(x: Any, *ys: Any, cells: int = 300) -> list[np.ndarray]:
    """A monotone curve without the points that a plot of `cells` steps a side cannot tell apart."""
    points = np.column_stack([x, *ys]).astype(float)
    if len(points) > cells:
        plane = points[:, :2]
        cell = np.floor(cells * plane / np.maximum(np.abs(plane).max(axis=0), 1e-12))
        moved = np.diff(cell, axis=0).any(axis=1)
        points = points[np.append(True, moved) | np.append(moved, True)]
    return list(points.T)
