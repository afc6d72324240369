"""The report of an evaluation: which sections it has, and in what order."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from radmil.core.errors import InputError, did_you_mean
from radmil.extractors.clinical import Clinical
from radmil.report import effect_parts
from radmil.report.answer import answer_section
from radmil.report.class_parts import class_parts, number_parts
from radmil.report.content import Part, Section
from radmil.report.contributions import contributed_sections
from radmil.report.held_out import HeldOut
from radmil.report.methods import methods_section
from radmil.report.model_parts import model_section, steps_of
from radmil.report.options import Options, check_columns, names_in, times_in
from radmil.report.page import write_page
from radmil.report.patient_parts import patient_section
from radmil.report.survival_parts import risk_groups_of, survival_parts
from radmil.report.wording import counted, listing
from radmil.stats.survival import RISK_GROUPS

if TYPE_CHECKING:
    from radmil.evaluation.result import Evaluation


def write_report(
    result: "Evaluation",
    path: str | os.PathLike[str],
    *,
    title: str | None = None,
    subgroups: Sequence[str] = (),
    covariates: Sequence[str] = (),
    marker: str | None = None,
    treatment: str | None = None,
    reference: Mapping[str, Any] | None = None,
    landmarks: Sequence[float] = (),
    times: Sequence[float] | None = None,
    horizon: float | None = None,
    time_unit: str | None = None,
    model: str | None = None,
    baselines: Sequence[str] | None = None,
    sections: Sequence[Section] = (),
    figure_format: str = "svg",
) -> Path:
    """Write one self-contained HTML file, and its figures and tables in `<name>_files` beside it.

    Parameters
    ----------
    subgroups : column names
        Performance and any treatment effect are given within each. Measurements are cut at their
        median.
    covariates : column names
        They join the model's score, the subgroups, the marker and the treatment in the uni- and
        multivariable regressions. By default, the baselines' clinical columns.
    marker : column name, optional
        A test with two results, such as ctDNA, to cross with the risk groups.
    treatment : column name, optional
        Its effect is estimated within risk groups, marker groups and subgroups.
    reference : dict, optional
        A column's reference level (a marker's negative one), as in `{"arm": "placebo"}`.
    landmarks, times, horizon : times, in the unit of the follow-up
        When landmark analyses start, when survival is read off, and when calibration and decision
        curves are drawn. By default, up to three round `times`, and the last as the `horizon`.
    time_unit : text, optional
        That unit's name, such as "months", for labels.
    model : name, optional
        The model whose regressions, strata and landmarks are shown. By default the first.
    baselines : names, optional
        The models that the others must beat. By default those that `radmil run` added.
    sections : list of Section
        Further sections, placed before the methods.
    figure_format : "svg", "pdf" or "png"
        The format of the figures' files.
    """
    names = list(result.models)
    baselines = names_in(result.record.get("baselines") if baselines is None else baselines)
    for name in [*baselines, *names_in(model)]:
        if name not in names:
            raise InputError(f"The result has no model '{name}'. {did_you_mean(name, names)}")
    _check_outcome_suits(result, marker, treatment, covariates, [landmarks, times, horizon])
    columns: dict[str, Any] = {
        "subgroups": names_in(subgroups),
        "covariates": names_in(covariates),
        "marker": marker,
        "treatment": treatment,
        "reference": dict(reference or {}),
    }
    check_columns(*(cohort.X for cohort in result.cohorts.values()), **columns)
    if not columns["covariates"] and _has_ratios(result):
        for step in _clinical_steps(result, baselines):
            columns["covariates"] += names_in(step.columns)
            columns["reference"] = dict.fromkeys(names_in(step.categorical)) | columns["reference"]
    cohorts = HeldOut.all_of(result, result.predictions)
    read_at = times_in(times, "times") or times_in(horizon, "horizon") or _round_times(cohorts)
    options = Options(
        model=model or next((name for name in names if name not in baselines), names[0]),
        landmarks=times_in(landmarks, "landmarks"),
        times=read_at,
        horizon=max(times_in(horizon, "horizon") or read_at, default=None),
        time_unit=time_unit,
        **columns,
    )
    content = [
        answer_section(cohorts, baselines),
        *(_cohort_section(cohort, options) for cohort in cohorts),
        model_section(result, options),
        *contributed_sections(cohorts, options.model),
        *sections,
        patient_section(result, options),
        methods_section(result, cohorts, options),
    ]
    outcome = result.record.get("outcome", {}).get("columns")
    title = title or (f"Predicting {outcome[0]}" if outcome else "Model validation")
    patients = sum(len(cohort.y) for cohort in result.cohorts.values())
    facts = [counted(patients, "patient"), counted(len(names), "model")]
    facts += names_in(result.record.get("created", "")[:10] or None)
    return write_page(Path(path), title, " · ".join(facts), content, figure_format)


def _check_outcome_suits(
    result: "Evaluation", marker: Any, treatment: Any, covariates: Any, times: list[Any]
) -> None:
    if result.kind != "survival" and any(map(names_in, times)):
        raise InputError("landmarks, times and horizon need a survival outcome. Leave them out.")
    if not _has_ratios(result) and any(map(names_in, (marker, treatment, covariates))):
        raise InputError(
            "marker, treatment and covariates need survival or two classes. "
            "For this outcome, name the columns as subgroups."
        )


def _has_ratios(result: "Evaluation") -> bool:
    return result.kind == "survival" or result.positive is not None


def _clinical_steps(result: "Evaluation", baselines: list[str]) -> list[Clinical]:
    steps = [step for name in baselines for step in steps_of(result.models[name])]
    return [step for step in steps if isinstance(step, Clinical)]


def _round_times(cohorts: list[HeldOut]) -> list[float]:
    """Up to three round times at which every cohort still follows a quarter of its patients."""
    if cohorts[0].result.kind != "survival":
        return []
    last = min(np.quantile(cohort.y["time"], 0.75) for cohort in cohorts)
    ticks = MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(0, last)
    return [float(tick) for tick in ticks if 0 < tick <= last][:3]


def _cohort_section(cohort: HeldOut, options: Options) -> Section:
    kind, first = cohort.result.kind, cohort.first
    known = first.columns(options.columns)
    parts: list[Part] = []
    if absent := [name for name in options.columns if name not in known]:
        parts.append(f"This cohort has no values of {listing(absent)}, so its analyses omit them.")
    effect = None
    if kind == "survival":
        parts += survival_parts(cohort, options)
        effect = risk_groups_of(cohort, options.model).rename(f"Risk group of {options.model}")
    else:
        parts += number_parts(cohort) if kind == "numbers" else class_parts(cohort)
    if cohort.result.positive is not None:
        score = first.scores[options.model]
        effect = pd.Series(score / (score.std() or 1), name=f"Score of {options.model}, per SD")
        if options.treatment in known:
            called = (first.rows[options.model]["predicted"] == cohort.result.positive).to_numpy()
            splits = {"Risk group": pd.Series(pd.Categorical.from_codes(1 * called, RISK_GROUPS))}
            if options.marker and options.marker in known:
                splits[options.marker] = known[options.marker]
            effects = effect_parts.treatment_parts(cohort, options, splits)
            parts.append(Section("Treatment within subgroups", effects))
    if effect is not None:
        adjusted = effect_parts.adjusted_parts(cohort, options, effect)
        parts.append(Section("Beside the clinical variables", adjusted))
    parts.append(Section("Subgroups", effect_parts.subgroup_parts(cohort, options)))
    return Section(cohort.title, parts)
