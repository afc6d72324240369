"""`--scheduler`, which moves a command's parallel work to a Dask cluster."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

Scheduler = Annotated[
    str | None,
    typer.Option(help="A Dask scheduler's address or .json file, or 'gpus' for a worker a GPU."),
]


def with_scheduler(command: Callable[..., None]) -> Callable[..., None]:
    """The command, which must take `jobs`, with the option added."""

    @functools.wraps(command)
    def scheduled(*, scheduler: str | None = None, **options: Any) -> None:
        if scheduler is None:
            return command(**options)
        from radmil.core.cluster import cluster

        with cluster(scheduler):
            return command(**options | {"jobs": -1})

    signature = inspect.signature(command)
    option = inspect.Parameter(
        "scheduler", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Scheduler
    )
    scheduled.__signature__ = signature.replace(  # type: ignore[attr-defined]
        parameters=[*signature.parameters.values(), option]
    )
    scheduled.__annotations__ = {**command.__annotations__, "scheduler": Scheduler}
    return scheduled
