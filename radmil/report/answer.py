"""The opening of the report: how each model did, and whether it beats the baselines."""

from collections.abc import Iterable
from functools import partial
from itertools import combinations, product

import numpy as np
import pandas as pd

from radmil import stats
from radmil.report.content import Figure, Part, Section, Table
from radmil.report.forest_plot import forest_size, plot_forest
from radmil.report.held_out import MEASURES, HeldOut, interval_columns
from radmil.report.style import shortened
from radmil.report.wording import counted, interval, listing, p_phrase

_VERDICTS = {1: "better", 0: "no clear difference", -1: "worse"}
_VERBS = {1: "beats", 0: "does not clearly differ from", -1: "is worse than"}


def answer_section(cohorts: list[HeldOut], baselines: list[str]) -> Section:
    result = cohorts[0].result
    measure, chance = MEASURES[result.kind], 0.0 if result.kind == "numbers" else 0.5
    models = [name for name in cohorts[0].rows if name not in baselines] or baselines
    baselines = [name for name in baselines if name not in models]
    parts: list[Part] = [
        _sentences(cohort, model, baselines, measure, chance)
        for cohort in cohorts
        for model in models
    ]
    if cohorts[0].name == "cv":
        parts.append(
            "Cross-validation tests on patients like those that the models were trained on. "
            "Confirm a narrow win in another cohort."
        )
    if not baselines:
        parts.append(
            "This run has no simple baseline, such as clinical variables or tumour volume alone, "
            "so it cannot show that a model adds to them."
        )
    table = pd.DataFrame(
        {
            "Held-out patients": cohort.title,
            "Model": f"{model} (baseline)" if model in baselines else model,
            "Patients": cohort.patients,
            **interval_columns(measure, found),
        }
        for cohort in cohorts
        for model, found in cohort.estimates.items()
    )
    labels = [
        shortened(model) + (f", {shortened(where)}" if len(cohorts) > 1 else "")
        for where, model in zip(table["Held-out patients"], table["Model"], strict=True)
    ]
    points = table.iloc[:, -3:].set_axis(["value", "low", "high"], axis="columns")
    draw = partial(plot_forest, points, measure=measure, null=chance, labels=labels)
    caption = f"{measure} on held-out patients, with 95% intervals."
    size = forest_size(len(table))
    parts.append(Figure("performance", draw, f"{caption} The dashed line is chance.", size))
    parts.append(Table("performance", table, caption))
    pairs = [*product(models, baselines), *combinations(models, 2)]
    if pairs:
        caption = (
            f"Paired differences in {measure} on the same patients. "
            "The p-values are not adjusted for the number of comparisons."
        )
        parts.append(Table("comparisons", _comparisons(cohorts, pairs), caption))
    return Section("The answer", parts)


def _sentences(
    cohort: HeldOut, model: str, baselines: list[str], measure: str, chance: float
) -> str:
    found = cohort.estimates[model]
    opening = f"{cohort.title}, {counted(cohort.patients, 'patient')}: “{model}”"
    if np.isnan(found.value):
        return (
            f"{opening} has no {measure}, as no patients with different outcomes can be compared."
        )
    standing = {1: "better than", 0: "not clearly different from", -1: "worse than"}
    text = (
        f"{opening} has {measure} {interval(found.value, found.low, found.high)}, "
        f"{standing[_side(found, chance)]} {'chance' if chance else 'predicting the mean'}."
    )
    clauses = []
    for baseline in baselines:
        gap = stats.compare(found, cohort.estimates[baseline])
        test = "" if np.isnan(gap.pvalue) else f", {p_phrase(gap.pvalue)}"
        clauses.append(
            f"{_VERBS[_side(gap, 0)]} the baseline “{baseline}” "
            f"(difference {interval(gap.value, gap.low, gap.high)}{test})"
        )
    return f"{text} It {listing(clauses)}." if clauses else text


def _comparisons(cohorts: list[HeldOut], pairs: Iterable[tuple[str, str]]) -> pd.DataFrame:
    rows = []
    for cohort, (model, other) in product(cohorts, pairs):
        gap = stats.compare(cohort.estimates[model], cohort.estimates[other])
        rows.append(
            {
                "Held-out patients": cohort.title,
                "Model": model,
                "Against": other,
                **interval_columns("Difference", gap),
                "p": gap.pvalue,
                "Verdict": _VERDICTS[_side(gap, 0)],
            }
        )
    return pd.DataFrame(rows)


def _side(found: stats.Estimate | stats.Comparison, null: float) -> int:
    return int(found.low > null) - int(found.high < null)
