"""Digests of what an extraction depends on. Files count by content, never by name."""

import functools
import hashlib
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import joblib
import numpy as np

# A file changed twice within one tick of its file system's clock keeps its timestamps.
_SETTLED_SECONDS = 2


def fingerprint(value: Any) -> str:
    """A digest of parameters or cohort cells, in which a path stands for its file's content."""
    return joblib.hash(_content_of(value), hash_name="sha1")


def file_digest(path: str | os.PathLike[str]) -> str:
    """The SHA-256 of a file, remembered for as long as the file is unchanged."""
    status = Path(path).stat()
    if time.time() - max(status.st_mtime, status.st_ctime) < _SETTLED_SECONDS:
        return _read_digest.__wrapped__(Path(path), ())
    identity = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return _read_digest(Path(path).absolute(), identity)


@functools.lru_cache(maxsize=2**17)
def _read_digest(path: Path, identity: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _content_of(value: Any) -> Any:
    if isinstance(value, str | os.PathLike):
        # os.path, unlike Path, answers False for text that is too long to be a file name.
        if os.path.isfile(value):  # noqa: PTH113
            return [file_digest(file) for file in _files_of(Path(value))]
        return _unshared(os.fspath(value))
    if isinstance(value, Mapping):
        return [(_unshared(str(key)), _content_of(item)) for key, item in value.items()]
    if isinstance(value, list | tuple | range):
        return [_content_of(item) for item in value]
    if isinstance(value, np.generic):
        return value.item()
    if hasattr(value, "affine") and hasattr(value, "dataobj"):  # nibabel may not have read it yet
        return [np.asarray(value.dataobj), value.affine, value.header.binaryblock]
    return value


def _unshared(text: str) -> bytes:
    # Pickle would tell one object used twice from two equal objects; joblib exempts bytes.
    return text.encode(errors="surrogateescape")


def _files_of(path: Path) -> list[Path]:
    """The file, and those beside it that hold its pixels in formats made of several files."""
    suffix = path.suffix.lower()
    if suffix == ".mrxs":
        return [path, *sorted(part for part in path.with_suffix("").glob("*") if part.is_file())]
    if suffix in (".mhd", ".nhdr", ".hdr", ".img", ".vms", ".vmu"):
        parts = (part for part in path.parent.iterdir() if part.name.startswith(path.stem))
        return [path, *sorted(part for part in parts if part != path and part.is_file())]
    if suffix == ".dcm":  # a DICOM slide keeps each level in a file of its own
        return [path, *sorted(part for part in path.parent.iterdir() if part.suffix == path.suffix)]
    return [path]
