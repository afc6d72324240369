import pytest

from radmil.report import page
from tests.report.reading import overlapping_labels


@pytest.fixture(autouse=True)
def _no_figure_has_overlapping_labels(monkeypatch):
    draw = page.drawn

    def checked(figure):
        canvas = draw(figure)
        assert not overlapping_labels(canvas), figure.name
        return canvas

    monkeypatch.setattr(page, "drawn", checked)
