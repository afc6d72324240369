"""Errors that users can act on. The command line prints these without a traceback."""

import difflib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager


class RadmilError(Exception):
    """A problem whose message gives the cause and the remedy."""


class InputError(RadmilError, ValueError):
    """A file, table, outcome or setting cannot be used."""


class PluginError(RadmilError, ValueError):
    """A plugin is unknown, broken or registered twice."""


class MissingExtraError(RadmilError, ImportError):
    """An optional dependency is not installed."""


class ExtractionError(InputError):
    """Some patients failed. `failures` maps each one's ID to the reason."""

    def __init__(self, failures: Mapping[str, str], total: int) -> None:
        super().__init__(dict(failures), total)
        self.failures = dict(failures)
        self.total = total

    def __str__(self) -> str:
        lines = [f"Patient {patient}: {reason}" for patient, reason in self.failures.items()]
        return "\n".join([f"{len(self.failures)} of {self.total} patients failed.", *lines])


def did_you_mean(word: object, choices: Iterable[object]) -> str:
    """A sentence that offers the closest choice, or lists them when none is close."""
    names = {str(choice).casefold(): str(choice) for choice in choices}
    close = difflib.get_close_matches(str(word).strip().casefold(), names, n=1)
    if close:
        return f"Did you mean '{names[close[0]]}'?"
    shown = list(names.values())
    return f"Choose from: {', '.join(shown[:30])}{', …' if len(shown) > 30 else ''}."


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import in the block into the line that installs `extra`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"This needs the package '{error.name}'. "
            f'In radmil\'s folder, run: pip install ".[{extra}]"'
        ) from error
