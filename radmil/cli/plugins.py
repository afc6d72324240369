"""`radmil plugins`."""

import inspect
from typing import Annotated

import typer

from radmil.core.errors import MissingExtraError


def plugins(
    kind: Annotated[str | None, typer.Argument(help="Only this kind, such as head.")] = None,
) -> None:
    """List the plugins that a study file can name, and say what is wrong with broken ones."""
    from radmil.core.registry import KINDS, broken_plugins, list_plugins

    for each in [kind] if kind else KINDS:
        names = list_plugins(each)
        typer.echo(f"{each}:")
        for name in names:
            typer.echo(f"  {name:<24}{_about(name)}")
    if broken := broken_plugins():
        typer.echo("These packages' plugins failed to load:")
        for name, reason in broken.items():
            typer.echo(f"  {name:<24}{reason}")


def _about(name: str) -> str:
    from radmil.core.registry import find_plugin

    try:
        target = find_plugin(name).load()
    except MissingExtraError as error:
        return f"Not installed. {error}"
    except Exception as error:  # whatever is wrong with one, the rest are still listed
        return f"Broken. {type(error).__name__}: {error}"
    return (inspect.getdoc(getattr(target, "func", target)) or "").partition("\n")[0]
