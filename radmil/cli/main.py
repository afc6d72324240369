"""The `radmil` command. Each command imports its heavy libraries only when it runs."""

import sys
import warnings
from typing import Annotated, Any

import typer

from radmil.cli.cache import cache
from radmil.cli.cluster import with_scheduler
from radmil.cli.demo import demo
from radmil.cli.extract import extract
from radmil.cli.plugins import plugins
from radmil.cli.predict import predict
from radmil.cli.run import run
from radmil.cli.upscale import upscale
from radmil.core.errors import RadmilError
from radmil.core.version import __version__

# Rich's tracebacks would show local variables, which hold patients' data.
app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (demo, run, extract, predict, upscale, plugins, cache):
    app.command()(with_scheduler(command) if command in (run, extract, predict) else command)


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
    except (RadmilError, OSError) as error:
        typer.echo("\n".join([f"Error: {error}", *getattr(error, "__notes__", [])]), err=True)
        sys.exit(1)
