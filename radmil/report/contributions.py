"""Sections that a kind of model adds to the report, such as heatmaps of its slides."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from radmil.core.errors import RadmilError
from radmil.report.content import Section
from radmil.report.held_out import HeldOut, cohort_title
from radmil.report.modality_parts import modality_sections
from radmil.report.model_parts import steps_of
from radmil.report.scan_pictures import scan_sections
from radmil.report.slide_parts import slide_sections

# Each takes a fitted model and a cohort table, and returns nothing for a model not of its kind.
# A plugin's step joins them by having a method `report_sections` that does the same.
CONTRIBUTORS: list[Callable[[Any, pd.DataFrame], list[Section]]] = [scan_sections, slide_sections]


def contributed_sections(cohorts: list[HeldOut], foremost: str) -> list[Section]:
    """The contributions, on patients whom the refitted models never saw if there are any.

    Each title appears once: for the `foremost` model, or else for the last that offers it.
    """
    cohort = next((cohort for cohort in cohorts if cohort.name != "cv"), cohorts[0])
    who = cohort_title("training" if cohort.name == "cv" else cohort.name)
    models, sections = cohort.result.models, {}
    names = list(dict.fromkeys([foremost, *reversed(models)]))
    for name in names:
        steps = steps_of(models[name])
        own = [step.report_sections for step in steps if hasattr(step, "report_sections")]
        for contribute in [*CONTRIBUTORS, *own]:
            try:
                offered = contribute(models[name], cohort.table)
            except RadmilError as error:  # a file that has moved must not cost the whole report
                offered = [Section("Not drawn", [str(error)])]
            for section in offered:
                if section.title not in sections:
                    title = f"{section.title}: {name} ({who[0].lower()}{who[1:]})"
                    sections[section.title] = Section(title, section.parts)
    return [*sections.values(), *modality_sections(cohorts, names)]
