"""A cohort's figures and tables for survival."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd

from radmil import stats
from radmil.report.class_parts import probability_figures
from radmil.report.content import Figure, Part, Section, Table
from radmil.report.effect_parts import ratio_table, reference_in, treatment_parts
from radmil.report.held_out import HeldOut
from radmil.report.options import Options
from radmil.report.survival_plot import plot_kaplan_meier
from radmil.stats.categories import as_categories
from radmil.stats.survival import marker_levels

_CURVE_SIZE = (3.3, 2.4)


def risk_groups_of(cohort: HeldOut, model: str) -> pd.Series:
    """Each patient's group, cut at the median of those who trained the model that scored them."""
    rows = cohort.first.rows[model]
    return stats.risk_groups(rows["score"].to_numpy(), rows["threshold"].to_numpy())


def survival_parts(cohort: HeldOut, options: Options) -> list[Part]:
    y = cohort.first.y
    groups = {model: risk_groups_of(cohort, model) for model in cohort.rows}
    cut = f"cut at the training patients' median.{cohort.first_note}"
    parts: list[Part] = [
        _curves(cohort, options, f"risk_{model}", y, group, f"Risk groups of “{model}”, {cut}")
        for model, group in groups.items()
    ]
    parts += _group_tables(cohort, options, "risk", "Model", {m: (y, g) for m, g in groups.items()})
    if options.horizon is not None:
        by = f" for the event by {options.time_text(options.horizon)}"
        risks = _risks_by(cohort, options.horizon)
        parts += probability_figures(cohort, cohort.name, y, risks, options.horizon, by)

    group, splits = groups[options.model], {"Risk group": groups[options.model]}
    if options.landmarks:
        parts.append(Section("Landmarks", _landmark_parts(cohort, options, group)))
    columns = cohort.first.columns(options.columns)
    if options.marker and options.marker in columns:
        marker = as_categories(columns[options.marker], _negative_marker(cohort, options))
        parts.append(
            Section("Risk group and marker", _marker_parts(cohort, options, group, marker))
        )
        splits[options.marker] = marker
        splits[f"{options.marker} and risk"] = _crossed(marker, group)
    if options.treatment and options.treatment in columns:
        effects = treatment_parts(cohort, options, splits)
        name, finest = [*splits.items()][-1]
        arms = columns[options.treatment]
        arms = as_categories(arms, reference_in(arms, options))
        for level in finest.dropna().drop_duplicates().sort_values():
            if (inside := ((finest == level) & arms.notna()).to_numpy()).any():
                text = f"Treatment in one subgroup of “{options.model}”. {name}: {level}."
                key = f"treatment_{level}"
                effects.append(_curves(cohort, options, key, y[inside], arms[inside], text))
        parts.append(Section("Treatment within subgroups", effects))
    return parts


def _crossed(marker: pd.Series, group: pd.Series) -> pd.Series:
    levels = [f"{m}, {g.lower()}" for m in marker.cat.categories for g in group.cat.categories]
    codes = (2 * marker.cat.codes + group.cat.codes).where(marker.notna(), -1)
    return pd.Series(pd.Categorical.from_codes(codes, levels))


def _negative_marker(cohort: HeldOut, options: Options) -> str | None:
    """The marker's negative level, judged on all cohorts, unless nobody here has it."""
    name = str(options.marker)
    everyone = [c.X[name].dropna() for c in cohort.result.cohorts.values() if name in c.X]
    values = pd.concat([part for part in everyone if len(part)], ignore_index=True)
    negative = marker_levels(values, options.reference.get(name)).cat.categories[0]
    return (
        negative if cohort.first.columns([name])[name].pipe(as_categories).nunique() > 1 else None
    )


def _marker_parts(
    cohort: HeldOut, options: Options, group: pd.Series, marker: pd.Series
) -> list[Part]:
    name, levels = options.marker, list(marker.cat.categories)
    if len(levels) < 2:
        return [f"There are no strata, as {name} is {levels[0]} in every patient here."]
    known = marker.notna().to_numpy()
    y, group, marker = cohort.first.y[known], group[known], marker[known]
    strata = stats.risk_marker_strata(group, marker, levels[0])
    splits = {str(name): (y, marker), f"Risk group and {name}": (y, strata)}
    for level in levels:
        inside = (marker == level).to_numpy()
        splits[f"Risk group within {name} {level}"] = (y[inside], group[inside])
    parts: list[Part] = [
        f"Risk groups are those of “{options.model}”. Double high is high risk with {name} "
        f"{levels[1]}; double low is low risk with {name} {levels[0]}."
    ]
    if not known.all():
        parts.append(f"Patients left out here because {name} is missing: {(~known).sum()}.")
    for title, (outcome, by) in splits.items():
        parts.append(
            _curves(cohort, options, f"marker_{title}", outcome, by, f"Split by: {title}.")
        )
    return [*parts, *_group_tables(cohort, options, "marker", "Split", splits)]


def _landmark_parts(cohort: HeldOut, options: Options, group: pd.Series) -> list[Part]:
    parts: list[Part] = []
    splits = {}
    for time in options.landmarks:
        when = options.time_text(time)
        followed, later = stats.landmark(cohort.first.y, time)
        if not followed.any():
            parts.append(f"Nobody here is event-free and followed beyond {when}.")
            continue
        splits[when] = (later, group[followed])
        text = f"Risk groups of “{options.model}”, in patients still event-free at {when}."
        key, clock = f"landmark_{time:g}", "Time since the landmark"
        parts.append(_curves(cohort, options, key, later, group[followed], text, clock))
    return [*parts, *_hazard_table(cohort, "landmark", "Landmark", splits)]


def _curves(
    cohort: HeldOut,
    options: Options,
    key: str,
    y: np.ndarray,
    group: pd.Series,
    text: str,
    clock: str = "Time",
) -> Figure:
    group = group.reset_index(drop=True)
    draw = partial(plot_kaplan_meier, y, group, time_label=options.time_label(clock))
    return Figure(f"{cohort.name}_kaplan_meier_{key}", draw, cohort.caption(text), _CURVE_SIZE)


def _group_tables(
    cohort: HeldOut,
    options: Options,
    key: str,
    heading: str,
    splits: Mapping[str, tuple[np.ndarray, pd.Series]],
) -> list[Part]:
    rows = []
    for title, (y, group) in splits.items():
        for level in group.drop_duplicates().sort_values():
            part = y[(group == level).to_numpy()]
            curve = stats.kaplan_meier(part)
            row = {heading: title, "Group": level, "Patients": len(part)}
            row |= {"Events": int(part["event"].sum()), "Median": curve.median}
            for time, (free, low, high, _) in curve.at(options.times).iterrows():
                name = f"At {options.time_text(time)}"
                row |= {name: free, f"{name} low": low, f"{name} high": high}
            rows.append(row)
    caption = cohort.caption("Median time to the event, and the share event-free at set times.")
    at_times = Table(f"{cohort.name}_{key}_survival", pd.DataFrame(rows), caption)
    return [*_hazard_table(cohort, key, heading, splits), at_times]


def _hazard_table(
    cohort: HeldOut, key: str, heading: str, splits: Mapping[str, tuple[np.ndarray, pd.Series]]
) -> list[Part]:
    tables = [
        stats.hazard_ratios(y, group.array).assign(
            variable=title, logrank=stats.logrank_test(y, group.array).pvalue
        )
        for title, (y, group) in splits.items()
        if group.nunique() > 1 and y["event"].any()
    ]
    if not tables:
        return ["There are no hazard ratios, which need two groups and an event."]
    table = ratio_table(pd.concat(tables), "HR").rename(columns={"Variable": heading})
    caption = cohort.caption("Hazard ratios. Counts and the log-rank test cover all of a split.")
    return [Table(f"{cohort.name}_{key}_hazard_ratios", table, caption)]


def _risks_by(cohort: HeldOut, horizon: float) -> dict[str, np.ndarray]:
    """The probability of the event by `horizon`, from each model that gives survival curves."""
    curves = cohort.result.survival_curves
    if curves is None:
        return {}
    grid = curves.columns.to_numpy(float)
    weights = np.array([np.interp(horizon, grid, unit) for unit in np.eye(len(grid))])
    risks = {m: 1 - curves.loc[p.index].to_numpy() @ weights for m, p in cohort.first.rows.items()}
    return {model: risk.clip(0, 1) for model, risk in risks.items() if np.isfinite(risk).all()}
