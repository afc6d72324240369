"""Bags from tile features that were extracted elsewhere."""

import os
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from radmil.core.arguments import require_number
from radmil.core.bag import Bag
from radmil.core.cache import Record
from radmil.core.errors import InputError
from radmil.core.findings import Findings
from radmil.core.patients import name_some, patient_ids
from radmil.extractors.base import Extractor
from radmil.io.feature_files import (
    FeatureSource,
    open_source,
    read_coords,
    read_origin,
    require_finite_features,
)

_SAMPLED_TILES = 64


class FeatureFiles(Extractor):
    """Each patient's feature files as one bag, which is read from those files on each use.

    It reads the .h5 files of STAMP, HIBRID, CLAM and TRIDENT, .npy files and tensor-only .pt
    files. A bag's coords hold `slide`, `x_um` and `y_um`, and its info `tile_um`. What neither the
    file nor a parameter tells is NaN in the coords, and absent from the info.

    Parameters
    ----------
    column : str
        The cohort's column with each patient's file or files. The bag column takes its name.
    mpp : float or str, optional
        µm per level-0 pixel, or the column that holds it, for CLAM's and TRIDENT's coordinates.
    tile_um : float, optional
        The tiles' edge in µm, for files that do not record it.
    allow_mixed : bool
        Accept files whose encoder, tile size or stain normalisation differs from that of other
        files, or from the training files', which `origin_` holds.
    cache, n_jobs, on_error
        As for every extractor. The cache holds only the fact that a file has passed its checks.
    """

    runtime_params = (*Extractor.runtime_params, "allow_mixed")

    def __init__(
        self,
        column: str,
        mpp: float | str | None = None,
        tile_um: float | None = None,
        *,
        allow_mixed: bool = False,
        cache: bool = True,
        n_jobs: int | None = None,
        on_error: str = "raise",
    ) -> None:
        self.column = column
        self.mpp = mpp
        self.tile_um = tile_um
        self.allow_mixed = allow_mixed
        self.cache = cache
        self.n_jobs = n_jobs
        self.on_error = on_error

    def input_columns(self, X: pd.DataFrame) -> list[str]:
        return [self.column, *([self.mpp] if isinstance(self.mpp, str) else [])]

    def cache_identity(self) -> Any:
        for name, value in (("mpp", self.mpp), ("tile_um", self.tile_um)):
            if value is not None and not (name == "mpp" and isinstance(value, str)):
                require_number(name, value, least=0.001)
        return super().cache_identity()

    def extract(self, patient: pd.Series) -> Record:
        bag = self._bag_of(patient)
        for path in self._paths_of(patient):
            require_finite_features(path)
        return {self.column: len(bag)}

    def inspect(self, patient: pd.Series, found: Findings) -> None:
        bag = self._bag_of(patient)
        found.measure(f"{self.column}: tiles", len(bag))
        found.measure(f"{self.column}: features a tile", bag.shape[1], tolerance=1)
        if "tile_um" in bag.info:
            found.measure(f"{self.column}: tile size (µm)", bag.info["tile_um"], tolerance=1.05)
        for path in self._paths_of(patient):
            source = open_source([path])
            sample = source.read(np.linspace(0, source.shape[0] - 1, _SAMPLED_TILES).astype(int))
            if not np.isfinite(sample).all():
                require_finite_features(path)
            found.scan(self.column, sample)

    def finish(self, patient: pd.Series, record: Record) -> Record:
        return {self.column: self._bag_of(patient)}

    def fit_transform(self, X: pd.DataFrame, y: Any = None) -> pd.DataFrame:
        self.origin_: dict[str, str] = {}
        table = super().fit_transform(X, y)
        self.origin_ = _usual_origin(_origins(self._bags_in(table)))
        return table

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        table = super().transform(X)
        bags = self._bags_in(table)
        _require_one_width([(name, bag.source) for name, bag in bags])
        if not self.allow_mixed:
            _require_one_origin(_origins(bags), getattr(self, "origin_", {}))
        return table

    def _bags_in(self, table: pd.DataFrame) -> list[tuple[str, Any]]:
        cells = zip(patient_ids(table), table.get(self.column, ()), strict=False)
        bags = [(name, bag) for name, bag in cells if isinstance(bag, Bag)]
        return [(name, bag) for name, bag in bags if isinstance(bag.source, FeatureSource)]

    def _paths_of(self, patient: pd.Series) -> list[Path]:
        cell = patient[self.column]
        paths = list(cell) if isinstance(cell, list | tuple | np.ndarray) else [cell]
        if not paths or not all(isinstance(path, str | os.PathLike) and path for path in paths):
            raise InputError(
                f"the column '{self.column}' holds {cell!r:.80}, not a file's path. "
                "Give the patient's feature file, or remove the patient."
            )
        files = [Path(path).absolute() for path in paths]
        if twice := [file for file, count in Counter(files).items() if count > 1]:
            raise InputError(f"'{twice[0]}' is listed twice, and would count double. List it once.")
        return files

    def _bag_of(self, patient: pd.Series) -> Bag:
        source = open_source(self._paths_of(patient))
        mpp = patient[self.mpp] if isinstance(self.mpp, str) else self.mpp
        mpp = None if pd.isna(mpp) else mpp
        if mpp is not None:
            require_number(f"the pixel size in '{self.mpp}'", mpp, least=0.001)
        tables, edges = [], set()
        for slide, (path, size) in enumerate(zip(source.paths, source.sizes, strict=True)):
            coords, tile_um = read_coords(path, size, mpp)
            tables.append(pd.DataFrame({"slide": np.full(size, slide), **coords}))
            edges.add(tile_um or self.tile_um)
        if len(edges - {None}) > 1:
            raise InputError(
                f"the files {name_some(source.paths)} have tiles of {name_some(edges - {None})} "
                "µm. Extract all of a patient's slides with one tile size."
            )
        info = {} if None in edges else {"tile_um": edges.pop()}
        return Bag(source, pd.concat(tables, ignore_index=True) if tables[1:] else tables[0], info)


def _require_one_width(sources: list[tuple[str, Any]]) -> None:
    widths = Counter(source.width for _, source in sources)
    if len(widths) > 1:
        usual = widths.most_common(1)[0][0]
        example = next(name for name, source in sources if source.width == usual)
        odd = [
            f"{name} ('{source.paths[0]}', {source.width} features)"
            for name, source in sources
            if source.width != usual
        ]
        raise InputError(
            f"Feature widths are mixed. Patient {example} has {usual} features a tile, unlike "
            f"patients {name_some(odd)}. Extract all slides with one encoder."
        )


def _origins(bags: list[tuple[str, Any]]) -> dict[str, dict[str, str]]:
    """How each file was made, under the words that name it in an error."""
    origins = {}
    for name, bag in bags:
        edge = {"tile size": f"{bag.info['tile_um']:.4g} µm"} if "tile_um" in bag.info else {}
        for path in bag.source.paths:
            origin = read_origin(path)
            # Other tools cut whole pixels, so their edge in µm varies with the scanner.
            origins[f"{name} ('{path}')"] = origin | edge if origin else {}
    return origins


def _usual_origin(origins: dict[str, dict[str, str]]) -> dict[str, str]:
    counts = Counter(fact for origin in origins.values() for fact in origin.items())
    return dict(fact for fact, _ in reversed(counts.most_common()))


def _require_one_origin(origins: dict[str, dict[str, str]], fitted: dict[str, str]) -> None:
    for fact, usual in (_usual_origin(origins) | fitted).items():
        odd = [f"{file}: {o[fact]}" for file, o in origins.items() if o.get(fact, usual) != usual]
        if odd:
            raise InputError(
                f"The {fact} of the {'training' if fact in fitted else 'other'} files is {usual}, "
                f"unlike that of patients {name_some(odd)}. Extract all slides alike or, if the "
                "difference is intended or only one of spelling, set allow_mixed=True."
            )
