"""Who the patients are, and where they went."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from radmil import stats
from radmil.core.outcomes import event_and_time
from radmil.io.cell_paths import has_image_suffix
from radmil.report.content import Figure, Part, Section, Table
from radmil.report.flow_plot import flow_size, plot_patient_flow
from radmil.report.held_out import cohort_title
from radmil.report.options import Options
from radmil.report.wording import counted, number
from radmil.stats.categories import is_number

if TYPE_CHECKING:
    from radmil.evaluation.result import Evaluation

_MOST_VARIABLES = 30  # a wider table holds features, not characteristics
_MOST_LEVELS = 12
_HEADINGS = {"variable": "Variable", "level": "", "test": "Test", "pvalue": "p"}


def patient_section(result: "Evaluation", options: Options) -> Section:
    flow = _flow(result)
    draw = partial(plot_patient_flow, flow)
    parts: list[Part] = [Figure("patient_flow", draw, "Patient flow.", flow_size(flow))]
    if result.kind == "survival":
        for name, cohort in result.cohorts.items():
            if not np.isnan(median := stats.median_follow_up(cohort.y)):
                parts.append(
                    f"{cohort_title(name)}: the median follow-up, by reverse Kaplan–Meier, is "
                    f"{number(median, 1)} {options.time_unit or 'units of time'}."
                )
    if failures := result.record.get("extraction_errors"):
        table = pd.DataFrame(failures.items(), columns=["Patient", "Reason"])
        caption = "Patients whose extraction failed. They stayed in, with missing features."
        parts.append(Table("extraction_errors", table, caption))
    return Section("Patients", [*parts, *_characteristics(result, options)])


def _flow(result: "Evaluation") -> dict[str, list[str]]:
    def described(title: str, y: np.ndarray) -> str:
        lines = [title, counted(len(y), "patient")]
        if result.kind == "survival":
            lines.append(counted(int(event_and_time(y)[0].sum()), "event"))
        elif result.positive is not None:
            lines.append(f"{(y == result.positive).sum():,} with outcome {result.positive}")
        return "\n".join(lines)

    outcomes = {name: cohort.y for name, cohort in result.cohorts.items()}
    flow = {}
    if "training" in outcomes:
        own = {name: outcomes.pop(name) for name in ("training", "holdout") if name in outcomes}
        folded = (result.predictions["cohort"] == "cv").any()
        uses = {"training": "Training and validation" if folded else "Training"}
        boxes = [described(uses.get(name, "Held out for testing"), y) for name, y in own.items()]
        flow[described("Study cohort", np.concatenate(list(own.values())))] = boxes
    for name, y in outcomes.items():
        flow[described(name, y)] = [described("External testing", y)]
    return flow


def _characteristics(result: "Evaluation", options: Options) -> list[Part]:
    outcomes = result.record.get("outcome", {}).get("columns", [])
    tables = [cohort.X for cohort in result.cohorts.values()]
    names = [name for name in tables[0].columns if name not in outcomes]
    if len(names) > _MOST_VARIABLES:
        names = []
    names = list(dict.fromkeys([*names, *options.columns]))
    X = pd.concat([t[[n for n in names if n in t]] for t in tables], ignore_index=True)
    X = X[[n for n in X.columns if n in options.columns or _is_characteristic(X[n])]]
    if X.empty:
        return []
    splits: dict[str, object] = {}
    if len(tables) > 1:
        titles = [cohort_title(name) for name in result.cohorts]
        splits["cohort"] = pd.Categorical(np.repeat(titles, [len(t) for t in tables]), titles)
    if result.kind == "classes":
        y = np.concatenate([cohort.y for cohort in result.cohorts.values()])
        splits["outcome"] = pd.Categorical(y).rename_categories(lambda c: f"Outcome {c}")
    return [
        Table(
            f"characteristics_by_{name}" if name else "characteristics",
            stats.cohort_table(X, by).rename(columns=_HEADINGS),
            f"Characteristics of all patients{f', by {name}' if name else ''}.",
        )
        for name, by in (splits or {"": None}).items()
    ]


def _is_characteristic(values: pd.Series) -> bool:
    """A number, or a few words that patients share: no path, image, date or name."""
    if is_number(values):
        return bool(values.notna().any())
    if pd.api.types.infer_dtype(values) not in ("string", "boolean", "categorical"):
        return False
    few = 0 < values.nunique() <= min(_MOST_LEVELS, values.count() / 2)
    return few and not any(has_image_suffix(str(value)) for value in values.unique())
