"""`radmil run`."""

import json
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from radmil.cli.check import check_study
from radmil.cli.options import Jobs, Overwrite, StudyPath, job_count
from radmil.cli.output import OutputFolder, file_stems
from radmil.core.errors import RadmilError

if TYPE_CHECKING:
    import pandas as pd

    from radmil.cli.study import Study
    from radmil.evaluation.result import Evaluation

_MOST_WARNINGS = 10
RESULTS = (
    *("summary.csv", "predictions.csv", "selected_features.csv", "record.json"),
    *("report.html", "report_files/**/*", "models/*.radmil"),
)


def run(
    study_file: StudyPath,
    out: Annotated[Path, typer.Option("--out", "-o", help="The results' folder.")] = Path(
        "results"
    ),
    jobs: Jobs = None,
    overwrite: Overwrite = False,
    skip_check: Annotated[
        bool, typer.Option("--skip-check", help="Start without the checks of `radmil check`.")
    ] = False,
) -> None:
    """Validate a study's models, and write predictions, a report and the fitted models.

    Run it again after an interruption, and finished patients and folds are not repeated.
    """
    from radmil.cli.study import check_report_options, load_study, outcome_columns_of

    study, folder = load_study(study_file), OutputFolder(out, RESULTS)
    folder.claim(overwrite)
    outcome_columns_of(study.file.outcome)
    check_report_options(study)
    if not skip_check:
        _check_first(study, jobs)
    checkpoints = out / ".finished-folds"
    result = _evaluate(study, jobs, checkpoints)
    show_summary(result)
    with folder.publishing() as draft:
        unsaved = _write_results(result, study, draft)
    shutil.rmtree(checkpoints, ignore_errors=True)
    typer.echo(f"\nResults are in '{out}'. Open '{out / 'report.html'}'.")
    if unsaved:
        raise RadmilError("\n".join(unsaved))


def show_summary(result: "Evaluation") -> None:
    if result.positive is not None:
        typer.echo(f"The positive class is {result.positive!r}.")
    typer.echo(f"On held-out patients:\n{result.metrics.round(3).to_string()}")


def naming_positive(table: "pd.DataFrame", positive: Any) -> "pd.DataFrame":
    """A table that is passed on alone must still say whose probability a score is."""
    return table if positive is None else table.assign(positive_class=positive)


def _check_first(study: "Study", jobs: int | None) -> None:
    found = check_study(study, job_count(jobs, study.models.values()), remember=True)
    doubts = found.lines("warning")
    for line in doubts[:_MOST_WARNINGS]:
        typer.echo(f"Warning: {line}", err=True)
    if len(doubts) > _MOST_WARNINGS:
        typer.echo(f"`radmil check` lists all {len(doubts)} warnings.", err=True)
    found.raise_errors()


def _evaluate(study: "Study", jobs: int | None, checkpoints: Path) -> "Evaluation":
    from radmil.cli.study import outcome_columns_of, outcome_in, validation_of
    from radmil.evaluation.baselines import baseline_models
    from radmil.evaluation.evaluate import evaluate
    from radmil.evaluation.record import describe

    file, columns = study.file, outcome_columns_of(study.file.outcome)
    y = outcome_in(study.cohort, columns, file.cohort)
    external = {name: (X, outcome_in(X, columns, name)) for name, X in study.external.items()}
    baselines = {}
    if file.baselines:
        baselines = baseline_models(study.models, study.cohort, y, file.clinical)
    result = evaluate(
        study.models | baselines,
        study.cohort,
        y,
        external=external,
        n_jobs=job_count(jobs, study.models.values()),
        checkpoints=checkpoints,
        **validation_of(file, y),
    )
    result.record["outcome"]["columns"] = columns
    result.record["baselines"] = list(baselines)
    result.record["study"] = describe(file.model_dump(exclude_defaults=True))
    for model in result.models.values():
        model.decision_rule_["outcome"] = columns
    return result


def _write_results(result: "Evaluation", study: "Study", folder: Path) -> list[str]:
    """Write everything, and say which models could not be saved: that is no reason to lose all."""
    from radmil.io.table_output import write_table
    from radmil.persistence.model_file import save

    unsaved = []
    for name, stem in file_stems(result.models).items():
        try:
            save(result.models[name], folder / "models" / f"{stem}.radmil")
        except RadmilError as error:
            unsaved.append(f"The model '{name}' was not saved. {error}")
    write_table(naming_positive(result.summary, result.positive), folder / "summary.csv")
    write_table(naming_positive(result.predictions, result.positive), folder / "predictions.csv")
    write_table(result.selected, folder / "selected_features.csv")
    record = {**result.record, "thresholds": result.thresholds}
    (folder / "record.json").write_text(json.dumps(record, indent=2), encoding="utf-8")
    result.write_report(folder / "report.html", **study.file.report_options)
    return unsaved
