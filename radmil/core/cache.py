"""The feature cache: one file a patient and extractor, which holds no pickle."""

import io
import json
import os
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
from radmil.core.errors import RadmilError

Record = dict[str, Any]
"""One patient's output: numbers, text or bags, by column."""

_SUFFIX = ".entry"


def cache_folder() -> Path:
    """`RADMIL_CACHE`, or else the user's cache folder."""
    chosen = os.environ.get("RADMIL_CACHE")
    return (
        Path(chosen).expanduser().absolute() if chosen else platformdirs.user_cache_path("radmil")
    )


@dataclass(frozen=True)
class FeatureCache:
    """Entries under `folder`, by key. They are written atomically, for their owner alone."""

    folder: Path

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
                    source = _CachedInstances(path, f"bag{member}", tuple(bag["shape"]))
                    record[column] = Bag(source, _read_coords(entry, member), bag["info"])
        except (OSError, zipfile.BadZipFile, ValueError, KeyError, EOFError, RuntimeError):
            return None
        return record

    def write(self, key: str, record: Mapping[str, Any]) -> None:
        bags = {name: cell for name, cell in record.items() if isinstance(cell, Bag)}
        others = {name: cell for name, cell in record.items() if not isinstance(cell, float | Bag)}
        numbers = [cell if isinstance(cell, float) else np.nan for cell in record.values()]
        layout = {
            "columns": list(record),
            "others": others,
            "bags": {name: {"shape": bag.shape, "info": bag.info} for name, bag in bags.items()},
        }
        path = self._path(key)
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with atomic_path(path, private=True) as partial, zipfile.ZipFile(partial, "w") as entry:
            entry.writestr("layout", json.dumps(layout, default=lambda value: value.tolist()))
            entry.writestr("numbers", np.array(numbers, dtype="<f8").tobytes())
            for member, bag in enumerate(bags.values()):
                _write_array(entry, f"bag{member}", bag.instances)
                if isinstance(bag.coords, pd.DataFrame):
                    entry.writestr(f"table{member}", bag.coords.to_parquet())
                elif bag.coords is not None:
                    _write_array(entry, f"coords{member}", bag.coords)

    def usage(self) -> tuple[int, int]:
        """How many entries there are, and their size in bytes."""
        sizes = [
            path.stat().st_size
            for path in self._files()
            if not path.name.startswith(PARTIAL_PREFIX)
        ]
        return len(sizes), sum(sizes)

    def clear(self) -> None:
        """Delete the entries, and nothing else that shares their folder."""
        for path in self._files():
            with suppress(FileNotFoundError):
                path.unlink()

    def _files(self) -> list[Path]:
        return list((self.folder / "features").glob(f"*{_SUFFIX}"))

    def _path(self, key: str) -> Path:
        return self.folder / "features" / f"{key}{_SUFFIX}"


@dataclass(frozen=True)
class _CachedInstances:
    path: Path
    member: str
    shape: tuple[int, ...]

    def read(self, rows: np.ndarray | None = None) -> np.ndarray:
        try:
            with zipfile.ZipFile(self.path) as entry, entry.open(self.member) as member:
                instances = np.lib.format.read_array(member)
        except FileNotFoundError:
            raise RadmilError(
                f"The cache entry '{self.path}' was deleted while in use. Extract again."
            ) from None
        return instances if rows is None else instances[rows]


def _write_array(entry: zipfile.ZipFile, name: str, array: np.ndarray) -> None:
    with entry.open(name, "w", force_zip64=True) as member:
        np.lib.format.write_array(member, np.ascontiguousarray(array), allow_pickle=False)


def _read_coords(entry: zipfile.ZipFile, member: int) -> pd.DataFrame | np.ndarray | None:
    if f"table{member}" in entry.namelist():
        return pd.read_parquet(io.BytesIO(entry.read(f"table{member}")))
    if f"coords{member}" in entry.namelist():
        return np.load(io.BytesIO(entry.read(f"coords{member}")))
    return None
