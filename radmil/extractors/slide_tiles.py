"""Whole slides as bags of tiles, or of their vectors."""

import numbers
import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from radmil.core.bag import Bag, object_column
from radmil.core.cache import Record
from radmil.core.errors import ExtractionError, InputError
from radmil.core.findings import Findings
from radmil.core.fingerprint import file_digest
from radmil.core.patients import require_columns
from radmil.core.plugin_params import PluginParamsMixin
from radmil.extractors.base import Extractor
from radmil.io.feature_files import is_feature_file
from radmil.nn.encoder_lookup import encoder_identity, resolve_encoder
from radmil.nn.encoder_weights import weights_file

_FEWEST_TILES_A_BATCH = 32
_MPP_TOLERANCE = 0.05
_MAGNIFICATIONS = (10, 20, 40, 60, 100)
_FEWEST_PIXELS_ACROSS = 32


class SlideTiles(PluginParamsMixin, Extractor):
    """One bag a patient, in a column named after `slide`, from all of the patient's slides.

    `Bag.coords` has each tile's `slide`, `x_um` and `y_um`, and `Bag.info["counts"]` the number
    of tiles after each filter.

    Parameters
    ----------
    slide : str
        The column of paths: anything that OpenSlide reads, OME-TIFF, TIFF, PNG or JPEG.
    encoder : name, mapping, torch module or None
        A frozen encoder, for bags of vectors. None gives uint8 images, read on demand.
    tile_um : float
        A tile's edge in µm.
    stain : "macenko" or None
        Stain normalisation.
    mpp : float, str or None
        The pixel size in µm, or the name of its column. It takes the place of the file's own,
        which an empty cell leaves in force.
    region : str or None
        The column of QuPath GeoJSON files, one a slide. A tile's centre must lie in an annotation.
    region_class : str or None
        Which class of annotations counts, where a file has several.
    tile_px : int
        The edge in pixels to which tiles are resized.
    min_edges : float
        The share of Canny edge pixels below which a tile is rejected. 0 keeps glass too.
    max_unreadable : float
        The share of a slide's kept and unreadable tiles that may be unreadable.
    pyramid : bool
        Read the smallest level that has `tile_px` pixels across a tile, and not level 0. That is
        quicker on 40× scans, but the pixels then depend on how the scanner made its levels.
    device : str
        Where the encoder runs; "auto" takes a GPU if there is one.
    """

    runtime_params = (*Extractor.runtime_params, "device")
    plugin_params = {"encoder": "encoder"}  # noqa: RUF012

    def __init__(
        self,
        slide: str,
        encoder: Any = None,
        tile_um: float = 256,
        stain: str | None = None,
        mpp: float | str | None = None,
        *,
        region: str | None = None,
        region_class: str | None = None,
        tile_px: int = 224,
        min_edges: float = 0.02,
        max_unreadable: float = 0.1,
        pyramid: bool = False,
        device: str = "auto",
        cache: bool = True,
        n_jobs: int | None = None,
        on_error: str = "raise",
    ) -> None:
        self.slide = slide
        self.encoder = encoder
        self.tile_um = tile_um
        self.stain = stain
        self.mpp = mpp
        self.region = region
        self.region_class = region_class
        self.tile_px = tile_px
        self.min_edges = min_edges
        self.max_unreadable = max_unreadable
        self.pyramid = pyramid
        self.device = device
        self.cache = cache
        self.n_jobs = n_jobs
        self.on_error = on_error

    def input_columns(self, X: pd.DataFrame) -> list[str]:
        return [name for name in (self.slide, self.mpp, self.region) if isinstance(name, str)]

    def cache_identity(self) -> Any:
        self._check_settings()
        encoder = None if self.encoder is None else encoder_identity(self.encoder)
        return super().cache_identity() | {"encoder": encoder, "tile_um": float(self.tile_um)}

    def fit_transform(self, X: pd.DataFrame, y: Any = None) -> pd.DataFrame:
        self._refuse_feature_files(X)  # before any weights are fetched
        self.weights_digest_ = self._weights_digest()
        return super().fit_transform(X, y)

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        if hasattr(self, "weights_digest_") and self.weights_digest_ != self._weights_digest():
            raise InputError(
                "The encoder's weights are not those that this model was fitted with "
                f"(SHA-256 {self.weights_digest_}). Restore that file, or fit again."
            )
        return super().transform(X)

    def slides_of(self, patient: pd.Series) -> pd.DataFrame:
        """The patient as a cohort of its own, with a row a slide."""
        paths = _paths_in(patient[self.slide], self.slide)
        cells = {self.slide: paths}
        if isinstance(self.mpp, str):
            sizes = patient[self.mpp]
            cells[self.mpp] = list(sizes) if np.ndim(sizes) else [sizes] * len(paths)
        if self.region is not None:
            cells[self.region] = _paths_in(patient[self.region], self.region)
        for column, values in cells.items():
            if len(values) != len(paths):
                raise InputError(
                    f"There are {len(paths)} slides but {len(values)} entries in '{column}'. "
                    "Give one for each slide, in the same order."
                )
        columns = {column: object_column(values) for column, values in cells.items()}
        return pd.DataFrame(columns, index=[patient.name] * len(paths), dtype=object)

    def extract(self, patient: pd.Series) -> dict[str, Bag]:
        slides = self.slides_of(patient)
        if len(slides) == 1:
            return {self.slide: self._tile(slides.iloc[0])}
        # Each slide is cached by itself too, so that an interrupted patient resumes.
        single = type(self)(**self.get_params(deep=False) | {"n_jobs": 1, "on_error": "raise"})
        slides.index = pd.RangeIndex(len(slides))
        try:
            with warnings.catch_warnings(action="ignore"):  # `finish` gives them for the patient
                bags = list(single.transform(slides)[self.slide])
        except ExtractionError as error:
            raise InputError(" ".join(error.failures.values())) from None
        facts = [bag.info["slides"][0] for bag in bags]
        coords = [pd.DataFrame(bag.coords).assign(slide=n) for n, bag in enumerate(bags)]
        vectors = None if self.encoder is None else np.concatenate([b.instances for b in bags])
        return {self.slide: self._bag(vectors, pd.concat(coords, ignore_index=True), facts)}

    def finish(self, patient: pd.Series, record: Record) -> Record:
        bag = record[self.slide]
        paths = _paths_in(patient[self.slide], self.slide)
        for path, facts in zip(paths, bag.info["slides"], strict=True):
            _warn_of_doubts(f"Patient {patient.name}: '{path}'", facts)
        bag = Bag(bag.source, bag.coords, bag.info | {"paths": paths})
        return {self.slide: bag if self.encoder is not None else tile_images(bag)}

    def inspect(self, patient: pd.Series, found: Findings) -> None:
        from radmil.microscopy.slide_findings import note_slide
        from radmil.microscopy.slide_formats import open_slide

        for _, row in self.slides_of(patient).iterrows():
            rules, mpp, region = self._tiling_of(row)
            with open_slide(row[self.slide]) as slide:
                layout = note_slide(found, self.slide, slide, rules, mpp, region, self.region_class)
            _warn_of_doubts(f"'{row[self.slide]}'", layout.facts())

    def _tiling_of(self, row: pd.Series) -> tuple[Any, float | None, str | None]:
        """One slide's rules, given pixel size and region file."""
        from radmil.microscopy.tiling import TilingRules

        rules = TilingRules(
            self.tile_um,
            self.tile_px,
            self.min_edges,
            self.stain,
            self.pyramid,
            self.max_unreadable,
        )
        mpp = _pixel_size(row[self.mpp], self.mpp) if isinstance(self.mpp, str) else self.mpp
        if mpp and mpp in _MAGNIFICATIONS and self.tile_um < mpp * _FEWEST_PIXELS_ACROSS:
            raise InputError(
                f"An mpp of {mpp:g} looks like a magnification: a tile would be "
                f"{self.tile_um / mpp:.0f} px across. Give the pixel size in µm, which is about "
                "0.5 at 20× and 0.25 at 40×."
            )
        region = None if self.region is None else row[self.region]
        return rules, mpp, region

    def _tile(self, row: pd.Series) -> Bag:
        from radmil.microscopy.slide_formats import open_slide
        from radmil.microscopy.tile_stream import encode_tiles
        from radmil.microscopy.tiling import Tiling

        rules, mpp, region = self._tiling_of(row)
        with open_slide(row[self.slide]) as slide:
            tiling = Tiling(slide, rules, mpp, region, self.region_class)
            vectors = None
            if self.encoder is None:
                for _ in tiling.tissue():
                    pass
            else:
                from radmil.nn.encoder_frozen import frozen_encoder

                encode = frozen_encoder(self.encoder, self.device)
                tiles = map(tiling.cutter.coloured, tiling.tissue())
                vectors = encode_tiles(tiles, encode, max(encode.batch_size, _FEWEST_TILES_A_BATCH))
        x_um, y_um = (np.array(tiling.corners, float) * tiling.mpp).T
        coords = pd.DataFrame({"slide": 0, "x_um": x_um, "y_um": y_um})
        return self._bag(vectors, coords, [tiling.facts()])

    def _bag(self, vectors: np.ndarray | None, coords: pd.DataFrame, slides: list[Any]) -> Bag:
        counts = {key: sum(facts["counts"][key] for facts in slides) for key in slides[0]["counts"]}
        info = {"tile_um": float(self.tile_um), "counts": counts, "slides": slides}
        return Bag(np.empty((len(coords), 0)) if vectors is None else vectors, coords, info)

    def _refuse_feature_files(self, X: pd.DataFrame) -> None:
        require_columns(X, [self.slide], type(self).__name__)
        paths = [cell for cell in X[self.slide].explode() if isinstance(cell, str | os.PathLike)]
        if paths and all(is_feature_file(Path(path)) for path in paths):
            raise InputError(
                f"The column '{self.slide}' holds feature files, not slides. Read them with "
                f"FeatureFiles('{self.slide}'), or with hibrid(features='{self.slide}')."
            )

    def _weights_digest(self) -> str | None:
        file = None if self.encoder is None else weights_file(resolve_encoder(self.encoder))
        return None if file is None else file_digest(file)

    def _check_settings(self) -> None:
        limits = {
            "tile_um": (1, 100_000),
            "tile_px": (8, 4096),
            "min_edges": (0, 1),
            "max_unreadable": (0, 1),
        }
        for name, (least, most) in limits.items():
            value = getattr(self, name)
            kind = numbers.Integral if name == "tile_px" else numbers.Real
            if not (isinstance(value, kind) and least <= float(value) <= most):
                raise InputError(f"{name} must be a number from {least} to {most}, not {value!r}.")
        if self.region_class is not None and self.region is None:
            raise InputError(
                f"region_class={self.region_class!r} needs region=, the column of GeoJSON files."
            )
        if self.stain not in (None, "macenko"):
            raise InputError(f"stain must be 'macenko' or None, not {self.stain!r}.")
        if not isinstance(self.mpp, str | None) and _pixel_size(self.mpp, "mpp") is None:
            raise InputError("mpp is NaN. Give the pixel size in µm, or leave it out.")


def tile_images(bag: Bag) -> Bag:
    """The images of the tiles in a bag from `SlideTiles`, read from the slides on demand."""
    from radmil.microscopy.tile_stream import TileSource
    from radmil.microscopy.tiling import TileCutter

    slides, coords = bag.info["slides"], pd.DataFrame(bag.coords)
    which = coords["slide"].to_numpy()
    corners = coords[["x_um", "y_um"]].to_numpy() / np.array([s["mpp"] for s in slides])[which]
    places = np.column_stack([which, np.rint(corners).astype(int)])
    cutters = [TileCutter(**facts["cutter"]) for facts in slides]
    return Bag(TileSource(bag.info["paths"], cutters, places), bag.coords, bag.info)


def tile_boxes(bag: Bag, slide: int = 0) -> np.ndarray:
    """(left, top, right, bottom) of one slide's tiles, as shares of its width and height."""
    facts, coords = bag.info["slides"][slide], pd.DataFrame(bag.coords)
    corners = coords.loc[coords["slide"] == slide, ["x_um", "y_um"]].to_numpy() / facts["mpp"]
    return np.hstack([corners, corners + facts["cutter"]["edge_px"]]) / np.tile(facts["size_px"], 2)


def thumbnail(bag: Bag, slide: int = 0, longest_px: int = 1024) -> np.ndarray:
    """One of the bag's slides as uint8 RGB, with the kept tiles outlined and the rest faded."""
    from radmil.microscopy.slide_pictures import slide_overview
    from radmil.microscopy.tile_overlays import outline_tiles

    overview = slide_overview(bag.info["paths"][slide], longest_px)
    return outline_tiles(overview, tile_boxes(bag, slide))


def _paths_in(cell: Any, column: str) -> list[Any]:
    paths = list(cell) if isinstance(cell, list | tuple | np.ndarray) else [cell]
    if not paths or not all(isinstance(path, str | os.PathLike) and path for path in paths):
        raise InputError(f"The column '{column}' holds {cell!r}, not a path. Fill it in.")
    return [os.path.abspath(path) for path in paths]  # noqa: PTH100


def _pixel_size(value: Any, name: str) -> float | None:
    if np.ndim(value) == 0 and pd.isna(value):
        return None
    size = pd.to_numeric(value, errors="coerce") if np.ndim(value) == 0 else np.nan
    if not 0 < size < np.inf:
        raise InputError(f"'{name}' is {value!r}. Give the pixel size as a number of µm above 0.")
    return float(size)


def _warn_of_doubts(whose: str, facts: dict[str, Any]) -> None:
    if skipped := facts["counts"]["unreadable"]:
        warnings.warn(f"{whose} has {skipped} unreadable tiles, which were skipped.", stacklevel=2)
    used, stated = facts["mpp"], facts["stated_mpp"]
    if stated and not np.allclose(used, stated, rtol=_MPP_TOLERANCE):
        warnings.warn(
            f"{whose} states {stated[0]:g} µm/px, but was tiled at the given mpp, {used[0]:g}.",
            stacklevel=2,
        )
