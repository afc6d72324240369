"""`radmil check`."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from radmil.cli.options import Jobs, StudyPath, job_count
from radmil.cli.output import OutputFolder
from radmil.core.errors import InputError

if TYPE_CHECKING:
    from radmil.cli.study import Study
    from radmil.evaluation.check_result import Check

_SHEET, _PROBLEMS, _MEASURES = "contact_sheet.html", "problems.csv", "measures.csv"


def check(
    study_file: StudyPath,
    out: Annotated[Path, typer.Option("--out", "-o", help="The findings' folder.")] = Path("check"),
    jobs: Jobs = None,
) -> None:
    """List every problem of a study's cohorts, and draw a contact sheet. Nothing is trained.

    It exits with the status 1 if there are errors, which would stop `run`.
    """
    from radmil.cli.study import load_study
    from radmil.io.table_output import write_table

    study, folder = load_study(study_file), OutputFolder(out, [_SHEET, _PROBLEMS, _MEASURES])
    folder.claim(overwrite=True)
    with folder.publishing() as draft:
        result = check_study(study, job_count(jobs, []), sheet=draft / _SHEET)
        typer.echo(result)
        write_table(result.problems, draft / _PROBLEMS)
        write_table(result.measures, draft / _MEASURES)
    typer.echo(f"Open '{out / _SHEET}' to see each patient.")
    if not result.ok:
        raise typer.Exit(1)


def check_study(study: "Study", n_jobs: int, **options: Any) -> "Check":
    """`radmil.check` of all that the study file asks for."""
    from radmil.cli.study import check_report_options, outcome_columns_of, outcome_in, validation_of
    from radmil.evaluation.baselines import baseline_models
    from radmil.evaluation.check import check as check_cohort
    from radmil.evaluation.check_result import Problem

    file, faults, outcomes = study.file, [], {}
    for name, X in {"training": study.cohort, **study.external}.items() if file.outcome else ():
        try:
            outcomes[name] = outcome_in(X, outcome_columns_of(file.outcome), name)
        except InputError as error:
            faults.append(Problem("error", name, "", str(error)))
    try:
        check_report_options(study)
    except InputError as error:
        faults.append(Problem("error", "", "", str(error)))
    y, models = outcomes.get("training"), dict(study.models)
    for name, model in models.items() if y is not None else ():
        if not hasattr(model, "predict"):
            fault = f"The model '{name}' predicts nothing. End it with a head, such as 'ensemble'."
            faults.append(Problem("error", "", "", fault))
    if file.baselines and y is not None:
        with suppress(InputError):  # the check says what is wrong with the outcome
            models |= baseline_models(models, study.cohort, y, file.clinical, with_volume=False)
    external = {name: (X, outcomes.get(name)) for name, X in study.external.items()}
    settings = validation_of(file, y) | options
    return check_cohort(
        models, study.cohort, y, external=external, n_jobs=n_jobs, known=faults, **settings
    )
