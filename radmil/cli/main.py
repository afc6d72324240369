"""The `radmil` command. Each command imports its heavy libraries only when it runs."""

import errno
import os
import sys
import warnings
from concurrent.futures import BrokenExecutor
from typing import Annotated, Any

import typer

from radmil.cli.cache import cache
from radmil.cli.check import check
from radmil.cli.cluster import with_scheduler
from radmil.cli.demo import demo
from radmil.cli.extract import extract
from radmil.cli.plugins import plugins
from radmil.cli.predict import predict
from radmil.cli.run import run
from radmil.cli.upscale import upscale
from radmil.core.errors import RadmilError
from radmil.core.version import __version__

_CTRL_C = 130  # Typer's exit status
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_RESUME = "Finished work is kept: the same command resumes."

# Rich's tracebacks would show local variables, which hold patients' data.
app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (demo, check, run, extract, predict, upscale, plugins, cache):
    is_parallel = command in (check, run, extract, predict)
    app.command()(with_scheduler(command) if is_parallel else command)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"radmil {__version__}")
        raise typer.Exit


@app.callback()
def _radmil(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version)
    ] = False,
) -> None:
    """Predict patient outcomes from medical images. For research; not a medical device."""


def _show_warning(message: Warning | str, *details: Any, **more: Any) -> None:
    typer.echo(f"Warning: {message}", err=True)


def main(args: list[str] | None = None) -> None:
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            app(args, prog_name="radmil")
    except SystemExit as stop:
        if stop.code == _CTRL_C:
            typer.echo(f"\nInterrupted. {_RESUME}", err=True)
        raise
    except Exception as error:
        if os.environ.get("RADMIL_DEBUG"):
            raise
        lines = [f"Error: {_explained(error)}", *getattr(error, "__notes__", [])]
        typer.echo("\n".join(lines), err=True)
        sys.exit(1)


def _explained(error: Exception) -> str:
    if isinstance(error, BrokenExecutor | MemoryError):
        cause = "Memory ran out" if isinstance(error, MemoryError) else "A worker process died"
        return f"{cause}. Fewer --jobs need less memory. {_RESUME}"
    if isinstance(error, OSError) and error.errno in _NO_ROOM:
        return f"A file cannot be written: {error.strerror}. Make room. {_RESUME}"
    if isinstance(error, RadmilError | OSError):
        return str(error)
    return f"{type(error).__name__}: {error}\nWith RADMIL_DEBUG=1, radmil shows where this arose."
