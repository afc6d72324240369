"""Finding all that is wrong with a cohort, before hours are spent on it."""

import os
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from radmil.core.errors import InputError, RadmilError
from radmil.core.outcomes import event_and_time, is_survival, outcome_kind
from radmil.core.patients import patient_ids, require_columns
from radmil.evaluation.check_patients import Seen, inspect_patients
from radmil.evaluation.check_result import Check, Level, Problem
from radmil.evaluation.cohorts import as_patients
from radmil.evaluation.duplicates import Row, by_content, shared_scans, whole_inputs
from radmil.evaluation.plan import named_models, plan_validation
from radmil.evaluation.readers import Reader, readers_of

_FEW_OUTCOMES = 10
_MISSING_OUTCOME = "the outcome is missing. Fill it in, or remove the patient from the cohort."


def check(
    model: Any,
    X: Any,
    y: Any = None,
    cv: Any = None,
    repeats: int = 1,
    holdout: float | None = None,
    groups: Any = None,
    external: Mapping[str, Any] | None = None,
    *,
    positive: Any = None,
    random_state: int = 0,
    allow_duplicates: bool = False,
    sheet: str | os.PathLike[str] | None = None,
    remember: bool = False,
    known: Iterable[Problem] = (),
    n_jobs: int | None = None,
) -> Check:
    """List every problem that a cohort has for a model, without extracting or training.

    Parameters
    ----------
    model : estimator, or dict of them by name
    X : DataFrame
        The cohort table.
    y : labels, numbers or `radmil.survival(...)`, optional
        With it, outcomes and splits are checked too.
    cv, repeats, holdout, groups, external, positive, random_state, n_jobs
        As in `evaluate`. An external cohort may come without its outcome.
    allow_duplicates : bool
        Make one scan under two IDs a warning, and not an error.
    sheet : path, optional
        Where to write the contact sheet, a web page with each patient's outlines and problems.
    remember : bool
        Skip the patients who have passed with the same files and settings, unless there is a
        sheet to draw. Knowing them again takes each file's digest, as extraction does.
    known : list of Problem
        Problems found beforehand, to be listed with the rest.
    """
    models, problems = named_models(model, random_state), list(known)
    if "training" in (external or {}):
        raise InputError("An external cohort cannot be called 'training'. Give it another name.")
    pairs = {"training": (X, y)} | {
        str(name): tuple(pair) if isinstance(pair, tuple | list) else (pair, None)
        for name, pair in (external or {}).items()
    }
    cohorts = {}
    for name, (table, _) in pairs.items():
        has_groups = name == "training" or (isinstance(groups, str) and groups in table)
        cohorts[name] = as_patients(table, groups if has_groups else None)
    counts = {name: _counts(cohorts[name], pair[1], name, problems) for name, pair in pairs.items()}
    if y is not None and not any(problem.level == "error" for problem in problems):
        judged = {name: pair for name, pair in list(pairs.items())[1:] if pair[1] is not None}
        with _noting(problems, ""):
            arguments = (cv, repeats, holdout, groups, judged, positive, random_state)
            if (chosen := plan_validation(models, X, y, *arguments).task.positive) is not None:
                counts["training"] += f". The positive class is {chosen!r}"

    readers = _usable(readers_of(models), cohorts, problems)
    drawing = sheet is not None
    seen = inspect_patients(readers, cohorts, drawing, remember and not drawing, n_jobs)
    measures = _compare_measures(seen)
    for row, message in _duplicates(seen, readers["training"], cohorts):
        seen[row].add("warning" if allow_duplicates else "error", message)
    for row, each in seen.items():
        problems += [Problem("error", row.cohort, row.patient, text) for text in each.errors]
        doubts = (text for text in each.found.warnings if text not in each.errors)
        problems += [Problem("warning", row.cohort, row.patient, text) for text in doubts]
    result = Check(
        pd.DataFrame(dict.fromkeys(problems).keys(), columns=Problem._fields), measures, counts
    )
    if sheet is not None:
        from radmil.report.contact_sheet import write_contact_sheet

        pictures = {(row.cohort, row.patient): s.found.pictures or {} for row, s in seen.items()}
        write_contact_sheet(sheet, result.summary(), result.problems, pictures)
    return result


@contextmanager
def _noting(problems: list[Problem], cohort: str) -> Iterator[None]:
    """Turn the block's error and warnings into problems of the whole cohort."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        try:
            yield
        except RadmilError as error:
            problems.append(Problem("error", cohort, "", str(error)))
    told = (each.message for each in caught if each.category is UserWarning)
    problems += [Problem("warning", cohort, "", str(message)) for message in told]


def _counts(X: pd.DataFrame, y: Any, name: str, problems: list[Problem]) -> str:
    words = f"{len(X)} patients"
    if y is None or len(y) != len(X) or np.ndim(y) != 1:
        return words  # the plan says what is wrong with such a y
    if is_survival(y):
        events = int(event_and_time(y)[0].sum())
        tally = {"the event": events}
    else:
        labels = pd.Series(y).reset_index(drop=True)
        missing = np.array(patient_ids(X))[labels.isna()]
        problems += [Problem("error", name, str(who), _MISSING_OUTCOME) for who in missing]
        values = np.asarray(labels.dropna().tolist())
        classes = Counter(values.tolist()) if outcome_kind(values) == "classes" else Counter()
        tally = {f"the outcome {label!r}": classes[label] for label in sorted(classes)[:20]}
    for what, count in tally.items():
        if count < _FEW_OUTCOMES:
            doubt = f"Only {count} patients have {what}, so results will be very uncertain."
            problems.append(Problem("warning", name, "", doubt))
    return ", ".join([words, *(f"{count} with {what}" for what, count in tally.items())])


def _usable(
    readers: list[Reader], cohorts: Mapping[str, pd.DataFrame], problems: list[Problem]
) -> dict[str, list[Reader]]:
    """For each cohort, the steps whose settings are sound and whose columns it has."""
    usable: dict[str, list[Reader]] = {name: [] for name in cohorts}
    for reader in readers:
        step, columns = reader.step, None
        with _noting(problems, ""):
            getattr(step, "cache_identity", tuple)()
            columns = reader.columns(cohorts["training"])
        for name, X in cohorts.items() if columns is not None else ():
            if not reader.is_first and not (columns and set(columns) <= set(X.columns)):
                continue  # an earlier step makes them
            with _noting(problems, name):
                if hasattr(step, "inspect_cohort"):
                    faults = list(step.inspect_cohort(X, cohorts["training"]))
                    level: Level = "error" if reader.is_first else "warning"
                    problems += [Problem(level, name, "", fault) for fault in faults]
                needed = reader.columns(X)
                require_columns(X, needed, type(step).__name__)
                if needed:
                    usable[name].append(reader)
    return usable


def _compare_measures(seen: Mapping[Row, Seen]) -> pd.DataFrame:
    """The table of measures. Those far from the cohort's median are flagged."""
    table = pd.DataFrame(
        [{name: pair[0] for name, pair in each.found.measures.items()} for each in seen.values()],
        pd.MultiIndex.from_tuples(
            [(r.cohort, r.patient) for r in seen], names=["cohort", "patient"]
        ),
    )
    usual = {name: values.quantile(interpolation="lower") for name, values in table.items()}
    for each in seen.values():
        for name, (value, tolerance) in each.found.measures.items():
            if tolerance and not usual[name] / tolerance <= value <= usual[name] * tolerance:
                level: Level = "error" if tolerance == 1 else "warning"
                remedy = (
                    "Prepare all patients alike."
                    if tolerance == 1
                    else "Check the file's header, and that the model resamples to one size."
                )
                fact = f"{name} is {value:.4g}, but the cohort's median is {usual[name]:.4g}."
                each.add(level, f"{fact} {remedy}")
    return table


def _duplicates(
    seen: Mapping[Row, Seen], readers: list[Reader], cohorts: Mapping[str, pd.DataFrame]
) -> Iterator[tuple[Row, str]]:
    digests = [((row, c), digest) for row, s in seen.items() for c, digest in s.found.digests]
    digests += by_content(
        ((row, c), paths) for row, s in seen.items() for c, paths in s.found.files
    )
    told = set()
    for row, message in shared_scans(digests):
        told.add(row)
        yield row, message
    for reader in readers:
        if hasattr(reader.step, "input_columns"):
            for row, message in shared_scans(by_content(whole_inputs(reader, cohorts))):
                if row not in told:
                    yield row, message
