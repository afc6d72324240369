"""One web page with every patient's outlines and problems."""

import base64
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import jinja2
import pandas as pd

from radmil.core.atomic import atomic_path
from radmil.core.errors import InputError


def write_contact_sheet(
    path: str | os.PathLike[str],
    summary: Sequence[str],
    problems: pd.DataFrame,
    pictures: Mapping[tuple[str, str], Mapping[str, bytes]],
) -> None:
    """`pictures` has each (cohort, patient)'s JPEG files by caption. Problems come first."""
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The sheet is a web page, so its name must end in .html, not '{path}'.")
    notes = defaultdict(list)
    for level, cohort, patient, message in problems.itertuples(index=False):
        notes[(cohort, patient) if patient else None].append((level, message))
    cards = [
        {
            "title": patient if cohort == "training" else f"{patient} ({cohort})",
            "notes": notes[cohort, patient],
            "level": min((level for level, _ in notes[cohort, patient]), default="without"),
            "pictures": {name: base64.b64encode(file).decode() for name, file in files.items()},
        }
        for (cohort, patient), files in pictures.items()
        if files or notes[cohort, patient]
    ]
    cards.sort(key=lambda card: str(card["level"]))
    loader = jinja2.PackageLoader("radmil.report", "templates")
    template = jinja2.Environment(loader=loader, autoescape=True).get_template("contact_sheet.html")
    with atomic_path(path) as partial:
        page = template.render(summary=summary, notes=notes[None], cards=cards)
        partial.write_text(page, encoding="utf-8")
