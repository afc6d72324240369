"""What a report is made of. A study adds its own `Section`s, built from these parts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class Figure:
    """A plot: `draw(ax)` fills axes of `size` inches, and the figure grows to hold their labels.

    `name` becomes the file's name. The `caption` stays on the page, and a `title` goes into the
    figure itself. Text is drawn as it is written, never as a formula.
    """

    name: str
    draw: Callable[["Axes"], object]
    caption: str
    size: tuple[float, float] = (3.0, 3.0)
    title: str = ""


@dataclass(frozen=True, eq=False)
class Picture:
    """An 8-bit grey, RGB or RGBA image, saved as PNG at its own resolution."""

    name: str
    pixels: np.ndarray
    caption: str


@dataclass(frozen=True, eq=False)
class Table:
    """A table, rounded on the page and exact in its CSV file.

    On the page, columns `X`, `X low` and `X high` merge into one with an interval, and columns
    named `p` or `p …` are shown as p-values. A long or `folded` table opens on a click.
    """

    name: str
    frame: pd.DataFrame
    caption: str
    folded: bool = False


@dataclass(frozen=True)
class Section:
    """A heading and its parts, in order: paragraphs (text), figures, pictures, tables, sections."""

    title: str
    parts: Sequence["Part"]


Part = str | Figure | Picture | Table | Section
