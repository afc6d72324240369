"""Progress for long work: a bar on a terminal or in a notebook, and spare lines in a log."""

import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

Item = TypeVar("Item")

_SECONDS_BETWEEN_LINES = 30
_bar_is_showing = False


def show_progress(items: Iterable[Item], description: str, total: int) -> Iterator[Item]:
    """Yield the items, showing how many are done. Only the outermost loop gets a bar."""
    global _bar_is_showing
    console = Console(stderr=True, markup=False)
    if total and not _bar_is_showing and (console.is_terminal or console.is_jupyter):
        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        _bar_is_showing = True
        try:
            with Progress(*columns, console=console, transient=True) as bar:
                yield from bar.track(items, total, description=description.replace("[", r"\["))
        finally:
            _bar_is_showing = False
        return
    last_line = time.monotonic()
    for done, item in enumerate(items, start=1):
        yield item
        if time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
            console.print(f"{description}: {done} of {total}")
            last_line = time.monotonic()
