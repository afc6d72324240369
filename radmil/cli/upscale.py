"""`radmil upscale`."""

import glob
import itertools
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from radmil.cli.options import Overwrite
from radmil.cli.output import OutputFolder, file_stems
from radmil.core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from radmil.extractors.super_resolution import SuperResolution

_TABLE, _GENERATOR, _QUALITY = "upscaled.csv", "generator.safetensors", "quality.csv"
_UNFINISHED = ".unfinished-scans"


def upscale(
    cohort_file: Annotated[Path, typer.Argument(metavar="COHORT", help="The cohort table.")],
    images: Annotated[
        list[str], typer.Option("--images", "-i", help="Columns of scans, such as t2,dwi.")
    ],
    out: Annotated[Path, typer.Option("--out", "-o", help="The results' folder.")] = Path(
        "upscaled"
    ),
    scale: Annotated[int, typer.Option(help="How many times finer each slice becomes.")] = 4,
    weights: Annotated[Path | None, typer.Option(help="A generator, in place of training.")] = None,
    volume: Annotated[
        list[str] | None, typer.Option(help="Of a scan with several: COLUMN=VOLUME.")
    ] = None,
    holdout: Annotated[float, typer.Option(help="The share of patients kept for scoring.")] = 0.2,
    steps: Annotated[int, typer.Option(help="Training steps.")] = 2000,
    seed: Annotated[int, typer.Option(min=0, max=2**31)] = 0,
    id_column: Annotated[str | None, typer.Option(help="By default, the first column.")] = None,
    group_column: Annotated[str | None, typer.Option(help="Groups that stay whole.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Train a super-resolution GAN on a cohort, and write its scans upscaled, for outlining."""
    from radmil.core.patients import patient_ids, require_columns
    from radmil.extractors.super_resolution import SuperResolution
    from radmil.io.cohort import read_cohort
    from radmil.io.table_output import write_table

    cohort = read_cohort(cohort_file, id_column, group_column)
    columns = [
        n.strip() for text in images for n in ([text] if text in cohort else text.split(","))
    ]
    volumes: dict[str, int | str] = {}
    for text in volume or ():
        column, _, chosen = text.partition("=")
        if column not in columns or not chosen:
            raise InputError(f"--volume takes one of --images and its volume, like dwi=2: {text}")
        volumes[column] = int(chosen) if chosen.isdecimal() else chosen
    model = SuperResolution(columns, scale, weights, volume=volumes, steps=steps, random_state=seed)
    columns = model.image_columns
    require_columns(cohort, columns, "--images")
    training, scored = (cohort, cohort) if weights else _split(cohort, holdout, seed)
    ids, labels = file_stems(patient_ids(cohort)), file_stems(columns)
    files = [
        f"scans/{labels[c]}/{ids[patient]}_x{scale}.nii.gz" for patient in ids for c in columns
    ]
    _refuse_own_results([cohort_file, *cohort[columns].to_numpy().flat], out, [_TABLE, *files])
    # Only these very names count as ours: readers save their outlines beside the scans.
    folder = OutputFolder(out, [_TABLE, _GENERATOR, _QUALITY, *map(glob.escape, files)])
    folder.claim(overwrite)

    quality = model.fit(training).quality(scored)
    finished = _write_scans(model, cohort, out / _UNFINISHED)
    with folder.publishing() as draft:
        model.save_weights(draft / _GENERATOR)
        write_table(quality, draft / _QUALITY)
        paths: dict[str, Any] = {c: files[at :: len(columns)] for at, c in enumerate(columns)}
        write_table(cohort.assign(**paths), draft / _TABLE)
        for file, name in zip(finished, files, strict=True):
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            file.replace(draft / name)
    shutil.rmtree(out / _UNFINISHED)
    who = "patients (held out only if these weights never saw them)" if weights else "held-out"
    for column, row in quality.groupby("image", sort=False).mean().iterrows():
        typer.echo(
            f"{column}, {len(scored)} {who}: PSNR {row.psnr:.2f} dB (bicubic "
            f"{row.psnr_bicubic:.2f}), SSIM {row.ssim:.3f} (bicubic {row.ssim_bicubic:.3f})"
        )
    typer.echo(f"Wrote {len(files)} scans. Their cohort table is {out / _TABLE}.")


def _refuse_own_results(inputs: list[Any], out: Path, names: list[str]) -> None:
    results = {(out / name).resolve() for name in names}
    for cell in inputs:
        if isinstance(cell, str | Path) and Path(cell).resolve() in results:
            raise InputError(
                f"'{cell}' is an input, and the results would replace it. Give the table of the "
                "original scans, or choose another --out."
            )


def _split(cohort: "pd.DataFrame", share: float, seed: int) -> tuple[Any, Any]:
    import numpy as np

    units = cohort.index.get_level_values(-1)
    names = np.random.default_rng(seed).permutation(np.asarray(units.unique()))
    count = max(1, round(share * len(names))) if 0 < share < 1 else 0
    if not 0 < count < len(names):
        raise InputError(
            f"--holdout {share:g} of {len(names)} patients or groups leaves none to train on or "
            "none to score. Give a share such as 0.2, or a trained generator with --weights."
        )
    held_out = units.isin(names[:count])
    return cohort[~held_out], cohort[held_out]


def _write_scans(model: "SuperResolution", cohort: "pd.DataFrame", folder: Path) -> list[Path]:
    """A file for each scan, named after all that decides it, so that a second try resumes."""
    import SimpleITK as sitk

    from radmil.core.atomic import atomic_path
    from radmil.core.fingerprint import fingerprint
    from radmil.nn.super_resolution_scans import Scan, upscale_scan

    generator, identity, numbers = model.generator(), fingerprint(model.weights_), itertools.count()

    def write(scan: Scan) -> Path:
        path = folder / f"{next(numbers)}-{identity}-{scan.digest()}.nii.gz"
        if not path.exists():
            with atomic_path(path) as partial:
                sitk.WriteImage(upscale_scan(generator, scan.load()), partial)
        return path

    return list(model.for_each_scan(cohort, write, "Upscaling"))
