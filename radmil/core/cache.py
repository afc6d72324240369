"""The feature cache: one file a patient and extractor, which holds no pickle."""

import io
import json
import os
import time
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import platformdirs

from radmil.core.atomic import PARTIAL_PREFIX, atomic_path
from radmil.core.bag import Bag
from radmil.core.errors import InputError, RadmilError

Record = dict[str, Any]
"""One patient's output: numbers, text or bags, by column."""

_SUFFIX = ".entry"
_OWN_FILES = ("features/*.entry", "digests/*.entry", "training/*.checkpoint")
_DEFAULT_LIMIT_GB = 100
_IN_USE_SECONDS = 6 * 3600


def cache_folder() -> Path:
    """`RADMIL_CACHE`, or else the user's cache folder."""
    chosen = os.environ.get("RADMIL_CACHE")
    return (
        Path(chosen).expanduser().absolute() if chosen else platformdirs.user_cache_path("radmil")
    )


def cache_limit() -> float:
    """The cache's size limit in bytes: `RADMIL_CACHE_LIMIT_GB`, or else 100 GB."""
    chosen = os.environ.get("RADMIL_CACHE_LIMIT_GB") or _DEFAULT_LIMIT_GB
    try:
        return float(chosen) * 1e9
    except ValueError:
        raise InputError(f"RADMIL_CACHE_LIMIT_GB must be a number, not '{chosen}'.") from None


@dataclass(frozen=True)
class FeatureCache:
    """Entries under `folder`, by key. They are written atomically, for their owner alone."""

    folder: Path
    section: str = "features"

    def read(self, key: str) -> Record | None:
        """The entry, whose bags stay on disk; None if it is absent or damaged."""
        path = self._path(key)
        try:
            with zipfile.ZipFile(path) as entry:
                if entry.testzip() is not None:
                    return None
                layout = json.loads(entry.read("layout"))
                numbers = np.frombuffer(entry.read("numbers"), dtype="<f8").tolist()
                record = dict(zip(layout["columns"], numbers, strict=True)) | layout["others"]
                for member, (column, bag) in enumerate(layout["bags"].items()):
                    source = _CachedInstances(path, bag["at"], bag["dtype"], tuple(bag["shape"]))
                    record[column] = Bag(source, _read_coords(entry, member), bag["info"])
        except (OSError, zipfile.BadZipFile, ValueError, KeyError, EOFError, RuntimeError):
            return None
        _mark_used(path)
        return record

    def write(self, key: str, record: Mapping[str, Any]) -> None:
        bags = {name: cell for name, cell in record.items() if isinstance(cell, Bag)}
        others = {name: cell for name, cell in record.items() if not isinstance(cell, float | Bag)}
        numbers = [cell if isinstance(cell, float) else np.nan for cell in record.values()]
        layout: dict[str, Any] = {"columns": list(record), "others": others, "bags": {}}
        path = self._path(key)
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (
            atomic_path(path, private=True) as partial,
            partial.open("wb") as file,
            zipfile.ZipFile(file, "w") as entry,
        ):
            for member, (column, bag) in enumerate(bags.items()):
                instances = np.ascontiguousarray(bag.instances)
                with entry.open(f"bag{member}", "w", force_zip64=True) as stored:
                    place = {"at": file.tell(), "dtype": instances.dtype.str, "shape": bag.shape}
                    stored.write(instances.reshape(-1).view(np.uint8).data)
                layout["bags"][column] = place | {"info": bag.info}
                if isinstance(bag.coords, pd.DataFrame):
                    entry.writestr(f"table{member}", bag.coords.to_parquet())
                elif bag.coords is not None:
                    with entry.open(f"coords{member}", "w") as stored:
                        np.save(stored, bag.coords, allow_pickle=False)
            entry.writestr("layout", json.dumps(layout, default=lambda value: value.tolist()))
            entry.writestr("numbers", np.array(numbers, dtype="<f8").tobytes())

    def usage(self) -> tuple[int, int]:
        """How many entries there are, and the size of the whole cache in bytes."""
        files = self._by_last_use()
        entries = [path for path in files if path.parent.name == self.section]
        finished = [path for path in entries if not path.name.startswith(PARTIAL_PREFIX)]
        return len(finished), sum(status.st_size for status in files.values())

    def trim(self) -> None:
        """Delete what killed runs left, and the least recently used entries beyond the limit.

        What was used in the last six hours stays, since a run may still read its bags.
        """
        files = self._by_last_use()
        excess = sum(status.st_size for status in files.values()) - cache_limit()
        for path, status in files.items():
            unwanted = excess > 0 or path.name.startswith(PARTIAL_PREFIX)
            if unwanted and time.time() - status.st_mtime > _IN_USE_SECONDS:
                path.unlink(missing_ok=True)
                excess -= status.st_size

    def clear(self) -> None:
        """Delete the entries, and nothing else that shares their folder."""
        for path in self._by_last_use():
            path.unlink(missing_ok=True)

    def _by_last_use(self) -> dict[Path, os.stat_result]:
        files = {}
        for path in (path for pattern in _OWN_FILES for path in self.folder.glob(pattern)):
            with suppress(FileNotFoundError):  # another run may have just renamed it
                files[path] = path.stat()
        return dict(sorted(files.items(), key=lambda item: item[1].st_mtime))

    def _path(self, key: str) -> Path:
        return self.folder / self.section / f"{key}{_SUFFIX}"


@dataclass(frozen=True)
class _CachedInstances:
    path: Path
    offset: int
    dtype: str
    shape: tuple[int, ...]

    def read(self, rows: np.ndarray | None = None) -> np.ndarray:
        try:
            stored = np.memmap(self.path, np.dtype(self.dtype), "r", self.offset, self.shape)
        except FileNotFoundError:
            raise RadmilError(
                f"The cache entry '{self.path}' was deleted while in use. Extract again."
            ) from None
        _mark_used(self.path)
        return np.array(stored) if rows is None else np.asarray(stored[rows])


def _mark_used(path: Path) -> None:
    with suppress(OSError):  # a read-only cache still serves
        os.utime(path)


def _read_coords(entry: zipfile.ZipFile, member: int) -> pd.DataFrame | np.ndarray | None:
    if f"table{member}" in entry.namelist():
        return pd.read_parquet(io.BytesIO(entry.read(f"table{member}")))
    if f"coords{member}" in entry.namelist():
        return np.load(io.BytesIO(entry.read(f"coords{member}")))
    return None
