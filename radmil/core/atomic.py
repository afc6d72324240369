"""Writing files so that an unfinished one never bears the final name."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PARTIAL_PREFIX = ".partial-"


@contextmanager
def atomic_path(path: str | os.PathLike[str], *, private: bool = False) -> Iterator[Path]:
    """Give a temporary path to write to, and rename it to `path` if the block succeeds.

    The temporary name keeps the suffix, from which many writers take the format.
    A `private` file is readable by its owner alone.
    """
    final = Path(path)
    final.parent.mkdir(parents=True, exist_ok=True)
    partial = final.with_name(f"{PARTIAL_PREFIX}{uuid.uuid4().hex[:12]}-{final.name}")
    try:
        partial.touch(mode=0o600 if private else 0o666)
        yield partial
        with partial.open("r+b") as written:
            os.fsync(written.fileno())
        partial.replace(final)
    finally:
        partial.unlink(missing_ok=True)
