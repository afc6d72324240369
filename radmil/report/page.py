"""Turning sections into an HTML file, and into the figure and table files beside it."""

import base64
import io
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import count, groupby
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2
import matplotlib.figure
import matplotlib.style
import numpy as np
import pandas as pd
from PIL import Image

from radmil.core.atomic import atomic_path
from radmil.core.errors import InputError
from radmil.io.table_output import write_table
from radmil.report import style, wording
from radmil.report.content import Figure, Part, Picture, Section, Table

FIGURE_FORMATS = ("svg", "pdf", "png")
_MANIFEST = ".written"
_MOST_ROWS = 300
_FOLDED_ROWS = 40
_UNDATED: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": None}


def write_page(
    path: Path, title: str, subtitle: str, sections: Sequence[Section], figure_format: str = "svg"
) -> Path:
    """Write the page, and remove the files of an earlier one that this one does not have."""
    if figure_format not in FIGURE_FORMATS:
        raise InputError(f"figure_format must be svg, pdf or png, not {figure_format!r}.")
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The report is a web page, so its name must end in .html, not '{path}'.")
    folder = path.with_name(f"{path.stem}_files")
    renderer = _Renderer(folder.name, figure_format)
    with matplotlib.style.context(["default", style.JOURNAL]):
        blocks = list(renderer.blocks(sections, level=2))
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("radmil.report", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    page = environment.get_template("report.html").render(
        title=title, subtitle=subtitle, blocks=blocks
    )
    try:
        _write_files(folder, renderer.files)
        _write_bytes(path, page.encode())
    except OSError as error:
        raise InputError(f"'{path}' cannot be written: {error.strerror or error}.") from error
    return path


def drawn(figure: Figure) -> matplotlib.figure.Figure:
    """Axes of just the size asked for. Saving widens the canvas, so labels never squeeze them."""
    canvas = matplotlib.figure.Figure(figsize=figure.size)
    ax = canvas.add_axes((0, 0, 1, 1))
    figure.draw(ax)
    if figure.title:
        ax.set_title(figure.title, loc="left", fontsize=style.FONT_SIZE, color=style.GREY)
    return canvas


class _Renderer:
    """Turns parts into the template's blocks, and gathers their files."""

    def __init__(self, folder: str, figure_format: str) -> None:
        self.folder, self.figure_format = folder, figure_format
        self.files: dict[str, bytes | pd.DataFrame] = {}
        self.numbers: Counter[str] = Counter()

    def blocks(self, parts: Sequence[Part], level: int) -> Iterator[dict[str, Any]]:
        for visual, run in groupby(parts, lambda part: isinstance(part, Figure | Picture)):
            if visual:
                yield {"type": "figures", "figures": [self._figure(part) for part in run]}
                continue
            for part in run:
                if isinstance(part, Table):
                    yield self._table(part)
                elif isinstance(part, str):
                    yield {"type": "paragraph", "text": part}
                elif not isinstance(part, Section):
                    raise InputError(
                        "A section holds text, Figure, Picture, Table and Section, "
                        f"not {type(part).__name__}."
                    )
                elif inner := list(self.blocks(part.parts, level + 1)):
                    heading = {"title": part.title, "level": min(level, 6)}
                    yield {"type": "heading", "number": self._number("heading"), **heading}
                    yield from inner

    def _figure(self, part: Any) -> dict[str, Any]:
        if isinstance(part, Picture):
            if np.asarray(part.pixels).dtype != np.uint8:
                raise InputError(f"The picture '{part.name}' must be 8-bit (numpy.uint8).")
            stream = io.BytesIO()
            Image.fromarray(np.asarray(part.pixels)).save(stream, "png", compress_level=3)
            shown = kept = stream.getvalue()
            media, suffix = "image/png", "png"
        else:
            canvas, media, suffix = drawn(part), "image/svg+xml", self.figure_format
            shown = _saved(canvas, "svg")
            kept = shown if suffix == "svg" else _saved(canvas, suffix)
        source = f"data:{media};base64,{base64.b64encode(shown).decode()}"
        return {"source": source, **self._listed(part, "figure", suffix, kept)}

    def _table(self, part: Table) -> dict[str, Any]:
        frame = part.frame
        if any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index):
            frame = frame.reset_index(allow_duplicates=True)
        columns = list(_shown_columns(frame.head(_MOST_ROWS)))
        return {
            "type": "table",
            "headings": [(heading, numeric) for heading, numeric, _ in columns],
            "rows": list(zip(*(cells for _, _, cells in columns), strict=True)),
            "total": len(frame),
            "folded": part.folded or len(frame) > _FOLDED_ROWS,
            **self._listed(part, "table", "csv", frame),
        }

    def _listed(self, part: Any, kind: str, suffix: str, content: Any) -> dict[str, Any]:
        stem = re.sub(r"[\W_]+", "_", part.name.casefold()).strip("_")[:60] or kind
        names = (f"{stem}{f'_{n}' if n > 1 else ''}.{suffix}" for n in count(1))
        name = next(name for name in names if name not in self.files)
        self.files[name] = content
        link = quote(f"{self.folder}/{name}")
        number = self._number(kind)
        return {"number": number, "caption": part.caption, "link": link, "format": suffix.upper()}

    def _number(self, kind: str) -> int:
        self.numbers[kind] += 1
        return self.numbers[kind]


def _saved(canvas: matplotlib.figure.Figure, suffix: str) -> bytes:
    stream = io.BytesIO()
    with warnings.catch_warnings():
        if suffix == "svg":  # its text stays text, for which the browser finds a font
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
        canvas.savefig(
            stream, format=suffix, bbox_inches="tight", pad_inches=0.06, metadata=_UNDATED[suffix]
        )
    return stream.getvalue()


def _shown_columns(frame: pd.DataFrame) -> Iterator[tuple[str, bool, list[str]]]:
    """Each column's heading, whether it holds numbers, and its cells as text."""
    columns = [(str(name), values) for name, values in frame.items()]
    floats = {name: values.astype(float) for name, values in columns if values.dtype.kind == "f"}
    ranged = [name for name in floats if {f"{name} low", f"{name} high"} <= floats.keys()]
    ends = {f"{name} {end}" for name in ranged for end in ("low", "high")}
    for name, values in columns:
        if name in ranged:
            rows = zip(floats[name], floats[f"{name} low"], floats[f"{name} high"], strict=True)
            yield (
                f"{name} (95%\N{NO-BREAK SPACE}CI)",
                True,
                [wording.interval(*row) for row in rows],
            )
        elif name in floats and (name == "p" or name.startswith("p ")):
            yield name, True, ["" if np.isnan(p) else wording.p_value(p) for p in floats[name]]
        elif name in floats and name not in ends:
            yield name, True, [wording.number(v, 3 if abs(v) < 10 else 1) for v in floats[name]]
        elif values.dtype.kind == "b":
            yield name, False, ["yes" if value else "no" for value in values.fillna(False)]
        elif name not in ends:
            texts = values.astype(object).where(values.notna(), "")
            yield name, values.dtype.kind in "iu", [str(text) for text in texts]


def _write_files(folder: Path, files: dict[str, bytes | pd.DataFrame]) -> None:
    manifest = folder / _MANIFEST
    earlier = manifest.read_text(encoding="utf-8").split() if manifest.exists() else []
    for name, content in files.items():
        if isinstance(content, bytes):
            _write_bytes(folder / name, content)
        else:
            write_table(content, folder / name, index=False)
    _write_bytes(manifest, "\n".join(files).encode())
    for file in list(folder.iterdir()):
        if file.name in earlier and file.name not in files:
            file.unlink()


def _write_bytes(path: Path, content: bytes) -> None:
    with atomic_path(path) as partial:
        partial.write_bytes(content)
