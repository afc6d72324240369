"""`radmil run`."""

import json
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from radmil.cli.options import Jobs, Overwrite, StudyPath, job_count
from radmil.cli.output import OutputFolder, file_stems
from radmil.core.errors import InputError, RadmilError

if TYPE_CHECKING:
    from radmil.cli.study import Study
    from radmil.evaluation.result import Evaluation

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
) -> None:
    """Validate a study's models, and write predictions, a report and the fitted models.

    Run it again after an interruption, and finished patients and folds are not repeated.
    """
    from radmil.cli.study import load_study

    study, folder = load_study(study_file), OutputFolder(out, RESULTS)
    folder.claim(overwrite)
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


def _evaluate(study: "Study", jobs: int | None, checkpoints: Path) -> "Evaluation":
    from radmil.cli.study import outcome_columns_of, outcome_in
    from radmil.evaluation.baselines import baseline_models
    from radmil.evaluation.evaluate import evaluate
    from radmil.evaluation.record import describe

    file, columns = study.file, outcome_columns_of(study.file.outcome)
    y = outcome_in(study.cohort, columns, file.cohort)
    external = {name: (X, outcome_in(X, columns, name)) for name, X in study.external.items()}
    _check_report_options(study, is_survival=len(columns) == 2)
    baselines = {}
    if file.baselines:
        baselines = baseline_models(study.models, study.cohort, y, file.clinical)
    result = evaluate(
        study.models | baselines,
        study.cohort,
        y,
        cv=file.validation.folds,
        repeats=file.validation.repeats,
        holdout=file.validation.holdout,
        external=external,
        positive=_positive(file.positive, y),
        n_jobs=job_count(jobs, study.models.values()),
        random_state=file.seed or 0,
        checkpoints=checkpoints,
    )
    result.record["outcome"]["columns"] = columns
    result.record["baselines"] = list(baselines)
    result.record["study"] = describe(file.model_dump(exclude_defaults=True))
    for model in result.models.values():
        model.decision_rule_["outcome"] = columns
    return result


def _positive(given: Any, y: Any) -> Any:
    """YAML reads a bare yes or no as true or false, though the table has the words."""
    if isinstance(given, bool):
        word = "yes" if given else "no"
        return next((label for label in y if str(label).casefold() == word), given)
    return given


def _check_report_options(study: "Study", is_survival: bool) -> None:
    """The report comes last, and must not then refuse what could be refused before training."""
    from radmil.report.options import check_columns

    options = study.file.report_options
    columns = ("subgroups", "covariates", "marker", "treatment", "reference")
    check_columns(
        study.cohort, *study.external.values(), **{k: options[k] for k in columns if k in options}
    )
    for key in ("landmarks", "times", "horizon"):
        if key in options and not is_survival:
            raise InputError(f"'{key}' needs a survival outcome. Take it out of the study file.")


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
    write_table(result.summary, folder / "summary.csv")
    write_table(result.predictions, folder / "predictions.csv")
    write_table(result.selected, folder / "selected_features.csv")
    record = {**result.record, "thresholds": result.thresholds}
    (folder / "record.json").write_text(json.dumps(record, indent=2), encoding="utf-8")
    result.write_report(folder / "report.html", **study.file.report_options)
    return unsaved
