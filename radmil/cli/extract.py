"""`radmil extract`."""

import glob
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from radmil.cli.options import Jobs, Overwrite, StudyPath, job_count
from radmil.cli.output import OutputFolder, file_stems
from radmil.core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


def extract(
    study_file: StudyPath,
    out: Annotated[Path, typer.Option("--out", "-o", help="The features' folder.")] = Path(
        "features"
    ),
    jobs: Jobs = None,
    overwrite: Overwrite = False,
) -> None:
    """Extract a study's features without training: a CSV for each model, and an .h5 for each slide.

    They are cached too, so a later `run` starts from them.
    """
    import pandas as pd
    from joblib import parallel_config

    from radmil.cli.study import load_study
    from radmil.core.patients import name_some, patient_ids
    from radmil.evaluation.extraction import (
        entry_steps,
        extract_all,
        extractor_key,
        learns_nothing,
    )
    from radmil.io.table_output import write_table

    study = load_study(study_file)
    cohorts = {"training": study.cohort, **study.external}
    ids = pd.Index([patient for X in cohorts.values() for patient in patient_ids(X)])
    if ids.has_duplicates:
        raise InputError(f"Patients {name_some(ids[ids.duplicated()])} are in two of the cohorts.")
    keys = {
        name: list(dict.fromkeys(extractor_key(s) for s in entry_steps(model) if learns_nothing(s)))
        for name, model in study.models.items()
    }
    if not any(keys.values()):
        raise InputError(f"No model of '{study_file}' starts with an extractor of images.")
    files = {
        (name, cohort): name if cohort == "training" else f"{name}-{cohort}"
        for name in keys
        for cohort in cohorts
        if keys[name]
    }
    stems = file_stems(files.values())
    endings = (".csv", "/**/*.h5", "/**/thumbnails/*.jpg")
    folder = OutputFolder(out, [glob.escape(s) + end for end in endings for s in stems.values()])
    folder.claim(overwrite)
    with parallel_config(n_jobs=job_count(jobs, study.models.values())):
        extracted = extract_all(study.models, cohorts)
        with folder.publishing() as draft:
            for (name, cohort), label in files.items():
                X, stem = cohorts[cohort], stems[label]
                parts = [
                    _without_bags(extracted[key], X, draft, Path(stem, str(number or "")))
                    for number, key in enumerate(keys[name])
                ]
                table = pd.concat(parts, axis=1).set_axis(pd.Index(patient_ids(X), name="patient"))
                if table.shape[1]:
                    write_table(table, draft / f"{stem}.csv")
                    typer.echo(f"{out / stem}.csv: {len(table)} patients, {table.shape[1]} columns")


def _without_bags(extracted: Any, X: "pd.DataFrame", draft: Path, place: Path) -> "pd.DataFrame":
    """The extractor's table, in which a slide's bag gives way to the path of its feature file."""
    from radmil.core.bag import Bag
    from radmil.core.registry import plugin_name

    table, extractor = extracted.transform(X), extracted.extractor
    cells = table.select_dtypes(exclude="number")
    bags = [name for name in cells if any(isinstance(cell, Bag) for cell in cells[name])]
    if bags and plugin_name(extractor) == "slide_tiles" and extractor.encoder is not None:
        from radmil.extractors.slide_export import export_features

        files = export_features(extractor, X, draft / place)
        table[bags[0]] = files.map(
            lambda paths: [Path(path).relative_to(draft).as_posix() for path in paths],
            na_action="ignore",
        )
        return table
    for name in bags:
        typer.echo(f"The bags of '{name}' are cached only: .h5 files are for encoded slides.")
    return table.drop(columns=bags)
