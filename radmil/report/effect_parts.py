"""A cohort's forest plots: subgroups, adjusted effects and treatment effects."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from radmil import stats
from radmil.core.errors import InputError
from radmil.report.content import Figure, Part, Table
from radmil.report.forest_plot import forest_size, plot_forest
from radmil.report.held_out import MEASURES, HeldOut
from radmil.report.options import Options
from radmil.report.subgroup_rates import subgroup_rates
from radmil.report.wording import p_value
from radmil.stats.categories import MOST_LEVELS, as_categories, as_groups

_HEADINGS = {
    "variable": "Variable",
    "subgroup": "Subgroup",
    "level": "Level",
    "reference": "Against",
    "n": "Patients",
    "events": "Events",
    "missing": "Left out",
    "ratio": "{}",
    "value": "{}",
    "low": "{} low",
    "high": "{} high",
    "pvalue": "p",
    "logrank": "p log-rank",
    "interaction": "p interaction",
    "note": "Note",
}


def ratio_name(kind: str) -> str:
    return "HR" if kind == "survival" else "OR"


def ratio_table(table: pd.DataFrame, measure: str) -> pd.DataFrame:
    """A table of `radmil.stats` under readers' headings, less the columns that say nothing."""
    always = ("ratio", "value", "low", "high", "pvalue")
    keys = [
        key
        for key in _HEADINGS
        if key in table and (key in always or any(pd.notna(v) and v for v in table[key]))
    ]
    headings = [_HEADINGS[key].format(measure) for key in keys]
    return table[keys].set_axis(headings, axis="columns").reset_index(drop=True)


def forest_parts(
    name: str, table: pd.DataFrame, measure: str, caption: str, **look: Any
) -> list[Part]:
    draw = partial(plot_forest, table, measure=measure, **look)
    figure = Figure(name, draw, caption, forest_size(len(table)))
    return [figure, Table(name, ratio_table(table, measure), caption)]


def subgroup_parts(cohort: HeldOut, options: Options) -> list[Part]:
    """Performance in the named subgroups, and in each group where the groups are a few sites."""
    result, subgroups = cohort.result, cohort.columns(list(options.subgroups))
    sites = cohort.common["group"]
    many = len(np.unique(cohort.keys["patient"])) < cohort.patients
    if 1 < sites.nunique() <= MOST_LEVELS and not many:
        name = cohort.table.index.names[1] or "Group"
        subgroups[name] = subgroups.get(name, sites.astype(str).to_numpy())
    if subgroups.empty or np.isnan(cohort.estimates[options.model].value):
        return []
    measure = MEASURES[result.kind]
    tables = {
        model: stats.subgroup_table(cohort.y, score, subgroups, **cohort.keys, kind=result.kind)
        for model, score in cohort.scores.items()
    }
    caption = cohort.caption(f"{measure} of “{options.model}” within subgroups; dashed, overall.")
    look = {
        "null": cohort.estimates[options.model].value,
        "columns": {"Patients": [str(n) for n in tables[options.model]["n"]]},
    }
    name = f"{cohort.name}_subgroups"
    figure, _ = forest_parts(name, tables[options.model], measure, caption, **look)
    shown = {model: ratio_table(table, measure) for model, table in tables.items()}
    table = pd.concat(shown, names=["Model"]).reset_index(level=0).reset_index(drop=True)
    parts: list[Part] = [figure, Table(name, table, cohort.caption(f"{measure} within subgroups."))]
    if result.positive is not None:
        parts.append(subgroup_rates(cohort, subgroups, options.model))
    return parts


def adjusted_parts(cohort: HeldOut, options: Options, effect: pd.Series) -> list[Part]:
    """The model's `effect` beside the clinical variables, one at a time and all together."""
    X = cohort.first.columns(options.columns)
    if X.empty:
        return []
    X.insert(0, effect.name, effect, allow_duplicates=False)
    measure = ratio_name(cohort.result.kind)
    regression = "Cox" if cohort.result.kind == "survival" else "logistic"
    reference = {name: reference_in(X[name], options) for name in options.reference if name in X}
    parts: list[Part] = []
    for kind, fit in (("Uni", stats.univariable_table), ("Multi", stats.multivariable_table)):
        title = f"{kind}variable {regression} regression"
        try:
            table = fit(X, cohort.first.y, reference=reference)
        except InputError as error:
            parts.append(f"{title} could not be fitted. {error}")
            continue
        caption = f"{title}. Ratios of measurements are for one unit.{cohort.first_note}"
        if table["missing"].any():
            caption += " Patients with a missing value are left out, and counted in the table."
        name = f"{cohort.name}_{kind.lower()}variable"
        parts += forest_parts(name, table, measure, cohort.caption(caption))
    return parts


def treatment_parts(
    cohort: HeldOut, options: Options, splits: Mapping[str, pd.Series]
) -> list[Part]:
    """The treatment's effect within the model's `splits` and the named subgroups."""
    columns = cohort.first.columns(options.columns)
    arms = columns[options.treatment]
    arms = as_categories(arms, reference_in(arms, options))
    known = arms.notna().to_numpy()
    if arms.nunique() < 2:
        return [f"There is no treatment effect, as all patients here have the same {arms.name}."]
    named = {n: as_groups(columns[n]) for n in options.subgroups if n in columns and n != arms.name}
    subgroups = pd.DataFrame({**splits, **named})
    table = stats.treatment_effects(cohort.first.y[known], arms[known], subgroups[known])
    control, *treated = arms.cat.categories
    caption = (
        f"Effect of {arms.name} ({' or '.join(treated)} against {control}) within subgroups; risk "
        f"is by “{options.model}”. Unless treatment was randomised, these are only associations."
    )
    if not known.all():
        caption += f" Patients left out because {arms.name} is missing: {(~known).sum()}."
    first_rows = table["interaction"].mask(table["variable"].duplicated())
    columns = {
        "Patients": [str(n) for n in table["n"]],
        "p interaction": ["" if np.isnan(p) else p_value(p) for p in first_rows],
    }
    name, measure = f"{cohort.name}_treatment", ratio_name(cohort.result.kind)
    return forest_parts(name, table, measure, cohort.caption(caption), columns=columns)


def reference_in(values: pd.Series, options: Options) -> Any:
    """The level that the user named as the reference, unless this cohort lacks it."""
    try:
        return as_categories(values, options.reference.get(values.name)).cat.categories[0]
    except InputError:
        return None
