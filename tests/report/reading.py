"""Reading reports and figures back, as a reader would see them."""

from collections import Counter
from html.parser import HTMLParser
from itertools import combinations

import pandas as pd
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text


class Page(HTMLParser):
    def __init__(self, path, markup=None):
        super().__init__()
        self.folder = path.with_name(f"{path.stem}_files")
        self.tags, self.pieces, self.sources, self.links = Counter(), [], [], []
        self.feed(markup or path.read_text(encoding="utf-8"))
        self.text = " ".join(" ".join(self.pieces).split())

    def handle_starttag(self, tag, attributes):
        self.tags[tag] += 1
        self.sources += [value for name, value in attributes if name == "src"]
        self.links += [value for name, value in attributes if name == "href"]

    def handle_data(self, data):
        self.pieces.append(data)

    def table(self, name):
        return pd.read_csv(self.folder / f"{name}.csv")

    def has_figures(self, *names):
        return all((self.folder / f"{name}.svg").exists() for name in names)


def overlapping_labels(figure):
    renderer = FigureCanvasAgg(figure).get_renderer()
    figure.draw_without_rendering()  # puts every label in its place
    labels = []
    for ax in figure.axes:
        labels += [*ax.texts, *(ax.get_legend().texts if ax.get_legend() else [])]
        labels += [t for t in ax.get_children() if type(t) is Text and t not in labels]
        for axis in (ax.xaxis, ax.yaxis) if ax.axison else ():
            low, high = sorted(axis.get_view_interval())
            ticks = zip(axis.get_majorticklocs(), axis.get_majorticklabels(), strict=True)
            labels += [axis.label, *(label for place, label in ticks if low <= place <= high)]
    boxes = [
        (label.get_text(), label.get_window_extent(renderer).padded(-0.5))
        for label in labels
        if label.get_text() and not label.get_rotation() % 90
    ]
    return [(a, b) for (a, one), (b, other) in combinations(boxes, 2) if one.overlaps(other)]
