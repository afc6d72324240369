"""Output folders, in which nothing bears its final name until all is written."""

import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from radmil.core.atomic import PARTIAL_PREFIX
from radmil.core.errors import InputError

_LONGEST_NAME = 100
_DRAFT = f"{PARTIAL_PREFIX}of-process-"


@dataclass(frozen=True)
class OutputFolder:
    """`owned` are the glob patterns of a command's results. Other files there are left alone.

    The first pattern marks a finished run: its file is the first to go and the last to arrive.
    """

    path: Path
    owned: Sequence[str]

    def claim(self, overwrite: bool) -> None:
        """Refuse, before any work, a folder that holds results or cannot be written."""
        if (earlier := self._earlier()) and not (overwrite or self._unfinished.exists()):
            raise InputError(
                f"'{self.path}' already holds results ({earlier[0].name}). "
                "Choose another --out, or add --overwrite."
            )
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.path).close()
        except OSError as error:
            raise InputError(f"'{self.path}' cannot be written: {error.strerror}.") from None
        self._remove_dead_drafts()

    @contextmanager
    def publishing(self) -> Iterator[Path]:
        """Give a folder to write to, whose files replace the earlier results if all goes well."""
        with tempfile.TemporaryDirectory(prefix=f"{_DRAFT}{os.getpid()}-", dir=self.path) as name:
            draft = Path(name).absolute()
            yield draft
            self._unfinished.touch()
            for earlier in self._earlier():
                earlier.unlink()
            marks = set(draft.glob(self.owned[0]))
            files = [file for file in draft.rglob("*") if file.is_file()]
            for file in sorted(files, key=marks.__contains__):
                final = self.path / file.relative_to(draft)
                final.parent.mkdir(parents=True, exist_ok=True)
                file.replace(final)
            self._unfinished.unlink(missing_ok=True)

    @property
    def _unfinished(self) -> Path:
        """Exists while files are moved in. What an interruption leaves then may be replaced."""
        return self.path / f".unfinished-{hashlib.sha256(self.owned[0].encode()).hexdigest()[:8]}"

    def _remove_dead_drafts(self) -> None:
        import psutil

        for draft in self.path.glob(f"{_DRAFT}*-*"):
            process = draft.name.removeprefix(_DRAFT).partition("-")[0]
            if process.isdecimal() and not psutil.pid_exists(int(process)):
                shutil.rmtree(draft, ignore_errors=True)

    def _earlier(self) -> list[Path]:
        found = (file for pattern in self.owned for file in self.path.glob(pattern))
        return [file for file in dict.fromkeys(found) if file.is_file()]


def file_stems(names: Iterable[str]) -> dict[str, str]:
    """A distinct, harmless file name for each of the user's names."""
    stems: dict[str, str] = {}
    for name in names:
        stem = re.sub(r"[^\w+-]", "_", name)[:_LONGEST_NAME] or "_"
        while stem.casefold() in {taken.casefold() for taken in stems.values()}:
            stem += "_"
        stems[name] = stem
    return stems
