"""`radmil demo`."""

import itertools
from pathlib import Path
from typing import Annotated

import typer

from radmil.cli.options import Jobs
from radmil.cli.run import run
from radmil.core.errors import InputError, did_you_mean

DEMOS = {
    "rings": ("make_ring_cohort", "scans whose signal lies in the ring around the tumour"),
    "hibrid": ("make_slide_cohort", "slides with a planted high-risk region"),
    "mpmrecnet": (
        "make_multiphoton_cohort",
        "multiphoton fields whose label needs both modalities",
    ),
    "rectal-pni": ("make_rectal_cohort", "two-sequence scans with clinical variables"),
}
"""Each demo's function in `radmil.datasets`, which writes a study.yaml, and what it draws."""


def demo(
    name: Annotated[str, typer.Argument(help=f"One of: {', '.join(DEMOS)}.")] = "rings",
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="A new folder. By default, radmil-demo.")
    ] = None,
    jobs: Jobs = None,
) -> None:
    """Run a whole study on a synthetic cohort, offline."""
    from radmil import datasets

    if name not in DEMOS:
        raise InputError(f"There is no demo '{name}'. {did_you_mean(name, DEMOS)}")
    if out is None:
        numbered = (Path(f"radmil-demo-{number}") for number in itertools.count(2))
        out = next(p for p in itertools.chain([Path("radmil-demo")], numbered) if not p.exists())
    elif out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"'{out}' is not an empty folder. Choose another --out.")
    maker, content = DEMOS[name]
    typer.echo(f"Drawing synthetic {content}, in '{out}'.")
    getattr(datasets, maker)(out)
    typer.echo(f"Running: radmil run {out / 'study.yaml'} --out {out / 'results'}")
    run(out / "study.yaml", out / "results", jobs)
