"""Files of tile features: the .h5 of STAMP, HIBRID, CLAM and TRIDENT, .npy, and tensor-only .pt."""

import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from radmil.core.bag import faulty_instances
from radmil.core.errors import InputError, RadmilError, needs_extra
from radmil.core.patients import name_some

Coords = dict[str, np.ndarray]

_HDF5 = (".h5", ".hdf5")
_TORCH = (".pt", ".pth")
_HIBRID_TILE_UM, _HIBRID_TILE_PX = 256.0, 224
_VALUES_AT_ONCE = 2**24


@dataclass(frozen=True)
class FeatureSource:
    """A patient's files as one array that stays on disk. `sizes` counts each file's rows."""

    paths: tuple[Path, ...]
    sizes: tuple[int, ...]
    width: int

    @property
    def shape(self) -> tuple[int, ...]:
        return sum(self.sizes), self.width

    def read(self, rows: np.ndarray | None = None) -> np.ndarray:
        if rows is None:
            parts = [self._read(file, None) for file in range(len(self.paths))]
            return parts[0] if len(parts) == 1 else np.concatenate(parts)
        # HDF5 reads rows only in rising order, and once each.
        wanted, order = np.unique(np.arange(self.shape[0])[rows], return_inverse=True)
        starts = np.cumsum([0, *self.sizes[:-1]])
        by_file = np.split(wanted, np.searchsorted(wanted, starts[1:]))
        parts = [self._read(n, some - starts[n]) for n, some in enumerate(by_file) if len(some)]
        return np.concatenate(parts)[order] if parts else np.empty((0, self.width), np.float32)

    def _read(self, file: int, rows: np.ndarray | None) -> np.ndarray:
        with _open_features(self.paths[file]) as features:
            if features.shape != (self.sizes[file], self.width):
                raise InputError(f"'{self.paths[file]}' changed while in use. Start again.")
            if rows is None:
                return _array_of(features[:])
            # Picking out many rows costs more than reading them all.
            many = 4 * len(rows) > len(features)
            return _array_of(features[:])[rows] if many else _array_of(features[rows])


def open_source(paths: Sequence[Path]) -> FeatureSource:
    """The files' features, once their shapes are known to fit together."""
    shapes = []
    for path in paths:
        with _open_features(path) as features:
            shapes.append(tuple(features.shape))
        if shapes[-1][1] != shapes[0][1]:
            raise InputError(
                f"'{path}' has {shapes[-1][1]} features a tile, but '{paths[0]}' has "
                f"{shapes[0][1]}. Extract all slides with one encoder."
            )
    return FeatureSource(tuple(paths), tuple(size for size, _ in shapes), shapes[0][1])


def require_finite_features(path: Path) -> None:
    with _open_features(path) as features:
        step = max(1, _VALUES_AT_ONCE // features.shape[1])
        starts = range(0, len(features), step)
        bad = np.concatenate(
            [at + faulty_instances(_array_of(features[at : at + step])) for at in starts]
        )
    if len(bad):
        raise InputError(
            f"'{path}' has NaN or infinite features in tiles {name_some(bad)}. "
            "Extract this slide again, in float32 if half precision overflowed."
        )


def read_coords(path: Path, size: int, mpp: float | None) -> tuple[Coords, float | None]:
    """The tiles' top-left corners and their edge in µm, as far as the file and `mpp` tell them.

    Corners in level-0 pixels are kept as `x_px` and `y_px`; without `mpp`, their µm are NaN.
    """
    coords = {name: np.full(size, np.nan) for name in ("x_um", "y_um")}
    if path.suffix.lower() not in _HDF5:
        return coords, None
    with _open_features(path) as features:
        file, is_stamp = features.file, "feats" in features.file
        if "coords" not in file:
            return coords, None
        corners, facts = file["coords"][:], {**file["coords"].attrs, **file.attrs}
    if corners.shape != (size, 2):
        raise InputError(
            f"'{path}' has {size} tiles but coords of shape {corners.shape}. Extract it again."
        )
    tile_um = None
    if facts.get("unit") in ("um", b"um"):
        um_per_unit, tile_um = 1.0, facts.get("tile_size_um", facts.get("tile_size"))
    elif is_stamp and "unit" not in facts and ("extractor" in facts or _on_hibrid_grid(corners)):
        um_per_unit, tile_um = _HIBRID_TILE_UM / _HIBRID_TILE_PX, _HIBRID_TILE_UM
    else:
        um_per_unit = mpp or np.nan
        coords["x_px"], coords["y_px"] = corners.T
        if mpp and "patch_size_level0" in facts:
            tile_um = facts["patch_size_level0"] * mpp
    coords["x_um"], coords["y_um"] = corners.T.astype(float) * um_per_unit
    return coords, None if tile_um is None else float(tile_um)


def read_origin(path: Path) -> dict[str, str]:
    """The encoder and the stain normalisation, as far as the file names them."""
    if path.suffix.lower() not in _HDF5:
        return {}
    with _open_features(path) as features:
        facts = dict(features.file.attrs)
    origin = {
        name: (value.decode() if isinstance(value, bytes) else str(value)).casefold()
        for name, key in (("encoder", "extractor"), ("stain normalisation", "stain"))
        if (value := facts.get(key)) is not None
    }
    if "encoder" in origin:  # some releases of STAMP add the publisher, or a hash of their own code
        origin["encoder"] = re.sub(r"^mahmood-|-[0-9a-f]{8}$", "", origin["encoder"])
    return origin


def is_feature_file(path: Path) -> bool:
    return path.suffix.lower() in (*_HDF5, *_TORCH, ".npy")


def _on_hibrid_grid(corners: np.ndarray) -> bool:
    return (
        np.isfinite(corners).all() and np.gcd.reduce(corners.astype(int), None) == _HIBRID_TILE_PX
    )


@contextmanager
def _open_features(path: Path) -> Iterator[Any]:
    """The features, unread: an HDF5 dataset, or a memory-mapped array or tensor."""
    if not path.is_file():
        raise InputError(f"The feature file '{path}' does not exist. Check the cohort's path.")
    if not path.stat().st_size:
        raise InputError(f"'{path}' is empty (0 bytes). Extract this slide again.")
    try:
        with _open_unchecked(path) as features:
            if features.ndim == 2 and not len(features):
                raise InputError(
                    f"'{path}' is empty: it holds no tiles. Extract this slide again, or remove "
                    "it from the cohort."
                )
            if features.ndim != 2 or _dtype_of(features).kind not in "fiu" or 0 in features.shape:
                raise InputError(
                    f"'{path}' holds {features.dtype} values of shape {tuple(features.shape)}. "
                    "A feature file holds numbers, with one row a tile."
                )
            yield features
    except RadmilError:
        raise
    except Exception as error:  # each library reports a damaged file in its own ways
        raise InputError(
            f"'{path}' cannot be read ({type(error).__name__}). It is damaged, or holds more than "
            "a plain array or tensor; pickled objects are never loaded. Write it again."
        ) from error


@contextmanager
def _open_unchecked(path: Path) -> Iterator[Any]:
    suffix = path.suffix.lower()
    if suffix in _HDF5:
        with needs_extra("deep"):
            import h5py
        with h5py.File(path, "r") as file:
            if not (name := next((name for name in ("feats", "features") if name in file), None)):
                raise InputError(
                    f"'{path}' has no dataset 'feats' or 'features', only: {name_some(file)}. "
                    "Give the file of features, not that of patch coordinates."
                )
            yield file[name]
    elif suffix == ".npy":
        yield np.load(path, mmap_mode="r")
    elif suffix in _TORCH:
        with needs_extra("deep"):
            import torch
        tensor = torch.load(path, "cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
        if not isinstance(tensor, torch.Tensor):
            raise InputError(
                f"'{path}' holds a {type(tensor).__name__}, not a tensor. Save the features alone."
            )
        yield tensor.detach()
    else:
        raise InputError(f"'{path}' is not a feature file. Give a .h5, .npy or .pt file.")


def _dtype_of(features: Any) -> np.dtype:
    return features.dtype if isinstance(features.dtype, np.dtype) else _array_of(features[:0]).dtype


def _array_of(values: Any) -> np.ndarray:
    """A copy in memory, in this machine's byte order."""
    if not isinstance(values, np.ndarray):  # a tensor, maybe of bfloat16, which NumPy lacks
        values = (values if values.element_size() > 2 else values.float()).numpy()
    return np.require(values, values.dtype.newbyteorder("="), ["OWNDATA", "ENSUREARRAY"])
