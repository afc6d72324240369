"""`radmil cache`."""

from typing import Annotated

import typer


def cache(
    clear: Annotated[bool, typer.Option("--clear", help="Delete the cached features.")] = False,
) -> None:
    """Show where extracted features are cached and how much room they take, or delete them."""
    from rich.filesize import decimal

    from radmil.core.cache import FeatureCache, cache_folder

    features = FeatureCache(cache_folder())
    entries, size = features.usage()
    held = f"{entries} entries ({decimal(size)})"
    if clear:
        features.clear()
        typer.echo(f"Deleted {held} from '{features.folder}'.")
    else:
        typer.echo(f"'{features.folder}' holds {held}. RADMIL_CACHE moves it; --clear empties it.")
