"""Digests of what an extraction depends on. Files count by content, never by name."""

import functools
import hashlib
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from types import FunctionType
from typing import Any

import joblib
import numpy as np
from joblib.hashing import NumpyHasher

from radmil.core.cache import FeatureCache, cache_folder
from radmil.core.code_identity import code_identity, is_own_code
from radmil.core.errors import RadmilError
from radmil.core.registry import LUGGAGE, outside_plugins

# A file changed twice within one tick of its file system's clock keeps its timestamps.
_SETTLED_SECONDS = 2
_LARGE_FILE_BYTES = 2**26
_DICOM_SLIDE_CLASS = b"1.2.840.10008.5.1.4.1.1.77.1.6"


def fingerprint(value: Any, *, folders: bool = True) -> str:
    """A digest of parameters or cohort cells, in which a path stands for its file's content.

    A folder counts as its files. Pass `folders=False` for parameters: a column's name, such as
    "t2", may well be a folder's name too. A user's function, class or plugin counts by its code.
    """
    return _Hasher("sha1").hash(_content_of(value, folders))


class _Hasher(NumpyHasher):
    def __init__(self, hash_name: str) -> None:
        super().__init__(hash_name)
        self._plugins = {_unshared(name): each for name, each in outside_plugins().items()}

    def save(self, value: Any) -> None:
        super().save(self._stand_in(value))

    def _stand_in(self, value: Any) -> Any:
        if isinstance(value, type | FunctionType) and is_own_code(value):
            return code_identity(value)
        if type(value) is bytes and value in self._plugins:
            plugin = self._plugins[value]
            with suppress(RadmilError):  # a column may share its name with a broken plugin
                return f"{plugin.name} {code_identity(plugin.load())}"
        return None if value is LUGGAGE else value


def file_digest(path: str | os.PathLike[str]) -> str:
    """The SHA-256 of a file, remembered for as long as the file is unchanged."""
    status = Path(path).stat()
    if time.time() - max(status.st_mtime, status.st_ctime) < _SETTLED_SECONDS:
        return _read_digest(Path(path))
    identity = (status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns)
    return _remembered_digest(Path(path).absolute(), identity)


@functools.lru_cache(maxsize=2**17)
def _remembered_digest(path: Path, identity: tuple[int, ...]) -> str:
    if identity[0] < _LARGE_FILE_BYTES:
        return _read_digest(path)
    # A cohort of slides would take an hour to read again in each run.
    cache, key = FeatureCache(cache_folder(), "digests"), joblib.hash((str(path), identity))
    if (record := cache.read(key)) is None:
        record = {"digest": _read_digest(path)}
        with suppress(OSError):
            cache.write(key, record)
    return record["digest"]


def _read_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _content_of(value: Any, folders: bool) -> Any:
    if isinstance(value, str | os.PathLike):
        # os.path, unlike Path, answers False for text that is too long to be a file name.
        if os.path.isfile(value):  # noqa: PTH113
            return [file_digest(file) for file in _files_of(Path(value))]
        if folders and os.path.isdir(value):  # noqa: PTH112
            return sorted(file_digest(file) for file in Path(value).rglob("*") if file.is_file())
        return _unshared(os.fspath(value))
    if isinstance(value, Mapping):
        return [(_unshared(str(key)), _content_of(item, folders)) for key, item in value.items()]
    if isinstance(value, list | tuple | range):
        return [_content_of(item, folders) for item in value]
    if isinstance(value, np.generic):
        return value.item()
    if hasattr(value, "affine") and hasattr(value, "dataobj"):  # nibabel may not have read it yet
        voxels = getattr(value.dataobj, "digest", None) or np.asarray(value.dataobj)
        return [voxels, value.affine, value.header.binaryblock]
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
    if suffix == ".dcm" and _is_dicom_slide(path):  # each level is a file of its own
        return [path, *sorted(part for part in path.parent.iterdir() if part.suffix == path.suffix)]
    return [path]


def _is_dicom_slide(path: Path) -> bool:
    with path.open("rb") as file:
        return _DICOM_SLIDE_CLASS in file.read(512)
