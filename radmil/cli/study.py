"""A study file made ready: its cohorts read and its models built."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from radmil.cli.study_file import Outcome, StudyFile, read_study_file
from radmil.core.errors import InputError, RadmilError
from radmil.core.outcomes import survival
from radmil.core.patients import require_columns
from radmil.io.cohort import read_cohort
from radmil.pipeline import make_pipeline

_FILE_PARAMETERS = ("params", "weights")


@dataclass(frozen=True)
class Study:
    file: StudyFile
    cohort: pd.DataFrame
    external: dict[str, pd.DataFrame]
    models: dict[str, Any]


def load_study(path: Path) -> Study:
    file, folder = read_study_file(path), path.absolute().parent
    models = {}
    for name, steps in file.models.items():
        try:
            models[name] = make_pipeline(*_prepared(steps, folder), random_state=file.seed)
        except RadmilError as error:
            error.add_note(f"This is in the model '{name}' of '{path}'.")
            raise
    cohort = read_cohort(_beside(folder, file.cohort), file.id_column, file.group_column)
    external = {
        name: read_other_cohort(_beside(folder, table), file.id_column, file.group_column)
        for name, table in file.validation.external.items()
    }
    return Study(file, cohort, external, models)


def read_other_cohort(path: Path, id_column: str | None, group_column: str | None) -> pd.DataFrame:
    """A cohort that need not have the training cohort's groups."""
    cohort = read_cohort(path, id_column)
    return read_cohort(path, id_column, group_column) if group_column in cohort else cohort


def outcome_columns_of(outcome: str | Outcome | None) -> list[str]:
    if outcome is None:
        raise InputError(
            "The study file names no outcome. Add 'outcome: COLUMN', "
            "or 'outcome: {event: COLUMN, time: COLUMN}'."
        )
    return [outcome] if isinstance(outcome, str) else [outcome.event, outcome.time]


def outcome_in(cohort: pd.DataFrame, columns: list[str], name: str) -> Any:
    """The outcome from its column, or from the event's and the time's."""
    require_columns(cohort, columns, f"The outcome of '{name}'")
    return cohort[columns[0]] if len(columns) == 1 else survival(*(cohort[c] for c in columns))


def validation_of(file: StudyFile, y: Any) -> dict[str, Any]:
    """The arguments that `evaluate` and `check` take from a study file."""
    return {
        "cv": file.validation.folds,
        "repeats": file.validation.repeats,
        "holdout": file.validation.holdout,
        "positive": None if y is None else _positive(file.positive, y),
        "random_state": file.seed or 0,
        "allow_duplicates": file.allow_duplicates,
    }


def check_report_options(study: Study) -> None:
    """The report comes last, and must not then refuse what could be refused before training."""
    if not (options := study.file.report_options):
        return
    from radmil.report.options import check_columns

    columns = ("subgroups", "covariates", "marker", "treatment", "reference")
    check_columns(
        study.cohort, *study.external.values(), **{k: options[k] for k in columns if k in options}
    )
    for key in ("landmarks", "times", "horizon"):
        if key in options and not isinstance(study.file.outcome, Outcome):
            raise InputError(f"'{key}' needs a survival outcome. Take it out of the study file.")


def _positive(given: Any, y: Any) -> Any:
    """YAML reads a bare yes or no as true or false, though the table has the words."""
    if isinstance(given, bool):
        word = "yes" if given else "no"
        return next((label for label in y if str(label).casefold() == word), given)
    return given


def _beside(folder: Path, name: str) -> Path:
    return folder / Path(name.replace("\\", "/")).expanduser()


def _prepared(value: Any, folder: Path, key: str = "") -> Any:
    """Steps with their files found from the study file's folder, and inner pipelines built."""
    if isinstance(value, dict):
        return {name: _prepared(item, folder, name) for name, item in value.items()}
    if isinstance(value, list):
        items = [_prepared(item, folder) for item in value]
        return make_pipeline(*items) if key == "estimator" else items
    if isinstance(value, str) and key and Path(value).suffix:
        file = _beside(folder, value)
        if key in _FILE_PARAMETERS or (len(value) < 255 and file.is_file()):
            return str(file)
    return value
