"""Arguments that several commands take."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from radmil.core.errors import InputError

StudyPath = Annotated[Path, typer.Argument(metavar="STUDY", help="The study file (YAML).")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace earlier results.")]
Jobs = Annotated[
    int | None,
    typer.Option("--jobs", "-j", help="Processes. By default one a core; one for neural networks."),
]


def job_count(asked: int | None, models: Iterable[Any]) -> int:
    """A network spreads over the cores or the GPU by itself, and its copies would fill memory."""
    if asked == 0:
        raise InputError("--jobs must be 1 or more, or -1 for one a core.")
    names = (name.split("__")[-1] for model in models for name in model.get_params())
    return asked or (1 if "device" in names else -1)
