"""`radmil predict`."""

import glob
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from radmil.cli.options import Jobs, Overwrite, job_count
from radmil.cli.output import OutputFolder
from radmil.cli.run import naming_positive, show_summary
from radmil.core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_TABLES = (".csv", ".tsv", ".xlsx", ".parquet")


def predict(
    model_file: Annotated[Path, typer.Argument(metavar="MODEL", help="A .radmil file.")],
    cohort_file: Annotated[Path, typer.Argument(metavar="COHORT", help="The new patients' table.")],
    out: Annotated[
        Path, typer.Option("--out", "-o", help="A folder, or a table's name such as scores.csv.")
    ] = Path("predictions"),
    outcome: Annotated[str | None, typer.Option(help="The outcome's column.")] = None,
    event: Annotated[str | None, typer.Option(help="For survival, the event's column.")] = None,
    time: Annotated[str | None, typer.Option(help="For survival, the time's column.")] = None,
    id_column: Annotated[str | None, typer.Option(help="By default, the first column.")] = None,
    group_column: Annotated[str | None, typer.Option(help="Sites, or lesions' patients.")] = None,
    jobs: Jobs = None,
    overwrite: Overwrite = False,
) -> None:
    """Score new patients with a saved model. If their outcomes are known, write a report too.

    A model from `radmil run` finds the outcome under the name that it had in training.
    """
    from joblib import parallel_config

    from radmil.cli.study import outcome_in
    from radmil.core.patients import require_columns
    from radmil.evaluation import new_patients
    from radmil.evaluation.scoring import decision_rule
    from radmil.io.cohort import read_cohort
    from radmil.io.table_output import write_table
    from radmil.persistence.model_file import load

    if (event is None) != (time is None) or (outcome and event):
        raise InputError("Give either --outcome, or both --event and --time.")
    model, cohort = load(model_file), read_cohort(cohort_file, id_column, group_column)
    named = [column for column in (outcome, event, time) if column is not None]
    require_columns(cohort, named, "The outcome")
    columns = named or getattr(model, "decision_rule_", {}).get("outcome", [])
    if out.suffix.lower() in _TABLES:
        place, table, prefix = out.parent, out.name, f"{out.stem}-"
    else:
        place, table, prefix = out, "predictions.csv", ""
    if (place / table).exists() and (place / table).samefile(cohort_file):
        raise InputError(f"The scores would replace '{cohort_file}'. Choose another --out.")
    others = [
        glob.escape(prefix) + name for name in ("summary.csv", "report.html", "report_files/**/*")
    ]
    folder = OutputFolder(place, [glob.escape(table), *others])
    folder.claim(overwrite)
    positive = decision_rule(model)[0].positive
    with parallel_config(n_jobs=job_count(jobs, [model])), folder.publishing() as draft:
        write_table(naming_positive(new_patients.predict(model, cohort), positive), draft / table)
        if (known := _with_outcomes(cohort, columns, model)) is not None:
            y = outcome_in(known, columns, cohort_file.name)
            result = new_patients.validate(model, known, y, model_file.stem)
            result.record["patients_without_outcome"] = len(cohort) - len(known)
            show_summary(result)
            write_table(naming_positive(result.summary, positive), draft / f"{prefix}summary.csv")
            result.write_report(draft / f"{prefix}report.html")
    typer.echo(f"Scores for {len(cohort)} patients are in '{place / table}'.")
    if known is None and positive is not None:
        typer.echo(f"The positive class is {positive!r}.")
    if known is not None:
        typer.echo(f"Open '{place / f'{prefix}report.html'}'.")


def _with_outcomes(cohort: "pd.DataFrame", columns: list[str], model: Any) -> "pd.DataFrame | None":
    """The patients on whom the model can be judged, or None. Whoever is left out is named."""
    from radmil.core.patients import name_some, patient_ids
    from radmil.evaluation.scoring import decision_rule

    if not columns or not set(columns) <= set(cohort.columns):
        return None
    is_known = cohort[columns].notna().all(axis=1)
    known = cohort[is_known]
    if len(known) < 2 or (
        decision_rule(model)[0].kind == "classes" and known[columns[0]].nunique() < 2
    ):
        typer.echo("There is no report: it needs patients with different outcomes.")
        return None
    if not is_known.all():
        unknown = name_some(patient_ids(cohort[~is_known]))
        typer.echo(f"Patients {unknown} have no outcome. They are scored, but not in the report.")
    return known
