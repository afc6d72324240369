"""The methods text, written from the run's record."""

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pandas as pd

from radmil.report.content import Section, Table
from radmil.report.held_out import HeldOut
from radmil.report.options import Options
from radmil.report.wording import counted, listing

if TYPE_CHECKING:
    from radmil.evaluation.result import Evaluation

_WIDENED = " In cross-validation, their variances had Nadeau and Bengio's correction. "
_STATISTICS = {
    "classes": (
        "AUCs have DeLong's 95% intervals and were compared by DeLong's paired test."
        f"{_WIDENED}Proportions "
        "have Wilson's intervals. The Hosmer–Lemeshow test used up to ten groups, with as many "
        "degrees of freedom, since the patients were held out."
    ),
    "survival": (
        "Harrell's C-index has infinitesimal-jackknife 95% intervals, from which models were "
        f"compared in pairs.{_WIDENED}"
        "Risk groups were cut at the training patients' median score. Survival "
        "was estimated by Kaplan–Meier, with Greenwood's variance on the log scale, and compared "
        "by the log-rank test; hazard ratios are from Cox models with Efron's method for ties."
    ),
    "numbers": "R² and errors have delta-method 95% intervals, from which models were compared.",
}


def methods_section(result: "Evaluation", cohorts: list[HeldOut], options: Options) -> Section:
    record = result.record
    models = record.get("models", {})
    versions = [f"{name} {version}" for name, version in record.get("versions", {}).items()]
    paragraphs = [
        " ".join([*_design(result), *_analysis(result, cohorts, options)]),
        *(f"The model “{name}” was {_chain(steps)}." for name, steps in models.items()),
        *([f"The software was {listing(versions)}."] if versions else []),
    ]
    settings = pd.DataFrame(_flattened(record), columns=["Setting", "Value"])
    return Section("Methods", [*paragraphs, Table("settings", settings, "The run's whole record.")])


def _design(result: "Evaluation") -> Iterator[str]:
    validation = result.record.get("validation", {})
    columns = result.record.get("outcome", {}).get("columns")
    if columns:
        yield f"The outcome was read from {listing(columns)}."
    if result.positive is not None:
        yield f"The positive class was {result.positive}."
    sizes = {name: counted(len(cohort.y), "patient") for name, cohort in result.cohorts.items()}
    if "training" not in sizes:
        yield "A saved model was applied unchanged, with the cut-off of its own training."
    if "holdout" in sizes:
        yield f"Before any fitting, {sizes['holdout']} were set aside at random for testing."
    if validation.get("folds"):
        repeats, splitter = validation["repeats"], validation.get("splitter")
        yield (
            f"Models were validated on {sizes['training']} by {validation['folds']}-fold "
            f"cross-validation{f' ({splitter})' if splitter else ''}"
            f"{f', repeated {repeats} times' if repeats > 1 else ''}. Every step that learns, "
            "feature selection and cut-offs included, was fitted anew within each training fold."
        )
    if validation.get("groups"):
        yield f"No split divided any of the {validation['groups']} groups."
    if "training" in sizes:
        yield f"The final models were fitted on the {sizes['training']} of the training cohort."
    for name, size in sizes.items():
        if name not in ("training", "holdout"):
            yield f"They were tested on the external cohort {name} ({size})."
    if "random_state" in validation:
        yield f"The random seed was {validation['random_state']}."


def _analysis(result: "Evaluation", cohorts: list[HeldOut], options: Options) -> Iterator[str]:
    yield _STATISTICS[result.kind]
    if len(result.classes) > 2:
        yield "The AUC is the mean over classes, each against the rest."
    if result.positive is not None:
        yield "Cut-offs maximised Youden's index in the training patients."
    if result.kind != "numbers" and any(cohort.name == "cv" for cohort in cohorts):
        yield "In cross-validation, patients were ranked only within a fold, and folds averaged."
    if any(cohort.first is not cohort for cohort in cohorts):
        yield (
            "Intervals count each patient once however often they were predicted; calibration, "
            "decision curves, survival curves and regressions use the first repeat."
        )
    if any(len(set(cohort.keys["patient"])) < cohort.patients for cohort in cohorts):
        yield (
            "The intervals of performance treat each group as one independent unit; calibration "
            "lines, regressions and log-rank tests treat rows as independent."
        )
    if options.landmarks:
        when = listing(options.time_text(time) for time in options.landmarks)
        yield f"Landmark analyses at {when} kept the patients still event-free and followed."
    if options.treatment:
        yield "Interactions with treatment were tested by likelihood ratios."
    if result.kind != "numbers" and options.columns:
        yield "Regressions with perfect separation used Firth's penalty, as their tables note."
    yield "All p-values are two-sided, and unadjusted for multiple testing."


def _chain(steps: list[dict[str, Any]], joint: str = ", then ") -> str:
    return joint.join(_text(step) for step in steps)


def _text(value: Any) -> str:
    if isinstance(value, dict) and "steps" in value:
        joint = " beside " if value.get("class") == "FeatureUnion" else ", then "
        return f"[{_chain(value['steps'], joint)}]"
    if isinstance(value, dict) and "class" in value:
        settings = ", ".join(f"{k}={_text(v)}" for k, v in value.get("params", {}).items())
        return f"{value['class']}({settings})"
    if isinstance(value, list):
        return f"[{', '.join(map(_text, value))}]"
    return repr(value)


def _flattened(value: Any, path: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        value = dict(enumerate(value, 1))
    if isinstance(value, dict) and value:
        for key, item in value.items():
            if key != "extraction_errors":
                yield from _flattened(item, f"{path}.{key}" if path else str(key))
    else:
        yield path, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
