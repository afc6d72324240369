"""Cutting a slide into tiles of a set size, and keeping those that show tissue."""

import itertools
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from radmil.core.errors import InputError, needs_extra
from radmil.microscopy.macenko import fit_stains, normalise_stains
from radmil.microscopy.slide import Slide, UnreadableRegionError
from radmil.microscopy.slide_glass import plain_glass
from radmil.microscopy.slide_regions import inside_region

with needs_extra("slides"):
    import cv2
    from PIL import Image

    from radmil.microscopy.tile_resize import resize_tile

MOST_TILES = 4_000_000
MOST_EDGE_PX = 8192
_CANNY_THRESHOLDS = (40, 100)
# Resizing widens a range at most 1.6-fold, and Sobel's gradient is at most six times the range.
_RANGE_WITHOUT_EDGES = 9
_TILES_ON_ONE_BLOCK = 4
_STAIN_TILES = 48
_STAIN_PIXELS = 300_000


@dataclass(frozen=True)
class TilingRules:
    """The settings of `SlideTiles` that decide which tiles there are, and how they look."""

    tile_um: float = 256
    tile_px: int = 224
    min_edges: float = 0.02
    stain: str | None = None
    pyramid: bool = False
    max_unreadable: float = 0.1


@dataclass
class TileCutter:
    """How to get a slide's tile from its corner. It is plain data, kept with the tiles' bag."""

    edge_px: tuple[int, int]
    tile_px: int
    level: int = 0
    stains: list[list[float]] | None = None

    def region(self, slide: Slide, x: int, y: int) -> np.ndarray:
        return slide.read(self.level, *slide.box_at(self.level, x, y, *self.edge_px))

    def coloured(self, tile: np.ndarray) -> np.ndarray:
        return tile if self.stains is None else normalise_stains(tile, np.array(self.stains))

    def tile(self, slide: Slide, x: int, y: int) -> np.ndarray:
        return self.coloured(resize_tile(self.region(slide, x, y), self.tile_px))


def edge_share(tile: np.ndarray) -> float:
    """The share of an RGB tile's pixels that Canny's detector marks as edges."""
    grey = np.asarray(Image.fromarray(tile).convert("L"))
    return cv2.countNonZero(cv2.Canny(grey, *_CANNY_THRESHOLDS)) / grey.size


class Tiling:
    """One pass over a slide. After `tissue()` has run out, `corners` and `counts` are complete.

    `mpp`, in µm, takes the place of the file's pixel size. With a `region` file, a tile's centre
    must lie in its annotations.
    """

    def __init__(
        self,
        slide: Slide,
        rules: TilingRules,
        mpp: float | None = None,
        region: str | None = None,
        region_class: str | None = None,
    ) -> None:
        pixel_size = slide.mpp if mpp is None else (mpp, mpp)
        if pixel_size is None:
            raise InputError(
                f"The slide '{slide.path}' does not state its pixel size. Give it in µm with mpp=, "
                "as a number or the name of a column."
            )
        self.slide, self.rules, self.mpp = slide, rules, pixel_size
        edge_px = (round(rules.tile_um / self.mpp[0]), round(rules.tile_um / self.mpp[1]))
        level = slide.coarsest_level(min(edge_px) / rules.tile_px) if rules.pyramid else 0
        self.cutter = TileCutter(edge_px, rules.tile_px, level)
        grid = self._grid()
        self.counts = {"whole": len(grid), "in_region": len(grid), "unreadable": 0, "kept": 0}
        if region is not None:
            # QuPath measures from the corner of the scanned part.
            centres = grid + np.divide(edge_px, 2) - slide.bounds[:2]
            grid = grid[inside_region(centres, region, region_class)]
            self.counts["in_region"] = len(grid)
        self._candidates = self._without_plain_glass(grid) if rules.min_edges > 0 else grid
        self.corners: list[tuple[int, int]] = []
        if rules.stain is not None:
            self._fit_stains()

    def tissue(self) -> Iterator[np.ndarray]:
        """Each accepted tile, in reading order, before stain normalisation."""
        for x, y in self._candidates.tolist():
            try:
                tile = self._tile_if_tissue(x, y)
            except UnreadableRegionError:
                self.counts["unreadable"] += 1
                continue
            if tile is not None:
                self.corners.append((x, y))
                self.counts["kept"] += 1
                yield tile
        self._require_enough_tiles()

    def facts(self) -> dict[str, Any]:
        """What was done, in terms that fit in JSON."""
        return {
            "size_px": list(self.slide.levels[0]),
            "mpp": list(self.mpp),
            "stated_mpp": self.slide.mpp and list(self.slide.mpp),
            "counts": self.counts,
            "cutter": vars(self.cutter) | {"edge_px": list(self.cutter.edge_px)},
        }

    def _grid(self) -> np.ndarray:
        """The corners of all whole tiles."""
        size, edge = self.slide.levels[0], self.cutter.edge_px
        read_px = max(edge) / self.slide.downsample(self.cutter.level)
        count = (size[0] // max(edge[0], 1)) * (size[1] // max(edge[1], 1))
        if min(edge) < 1 or read_px > MOST_EDGE_PX or count > MOST_TILES:
            raise InputError(
                f"At {self.mpp[0]:g} µm/px, '{self.slide.path}' would give {count:,} tiles of "
                f"{edge[0]:,} px. The limits are {MOST_TILES:,} tiles of 1 to {MOST_EDGE_PX:,} px. "
                "Check mpp= and tile_um=."
            )
        rows, columns = np.mgrid[: size[1] // edge[1], : size[0] // edge[0]]
        return np.column_stack([columns.ravel(), rows.ravel()]) * edge

    def _without_plain_glass(self, grid: np.ndarray) -> np.ndarray:
        start, size = np.reshape(self.slide.bounds, (2, 2))
        grid = grid[((grid + self.cutter.edge_px > start) & (grid < start + size)).all(axis=1)]
        return grid[~plain_glass(self.slide, grid, self.cutter.edge_px, self._has_edges)]

    def _has_edges(self, x: int, y: int) -> bool:
        try:
            return self._tile_if_tissue(x, y, self.rules.min_edges / 10) is not None
        except UnreadableRegionError:
            return False

    def _tile_if_tissue(self, x: int, y: int, min_edges: float | None = None) -> np.ndarray | None:
        min_edges = min_edges or self.rules.min_edges
        region = self.cutter.region(self.slide, x, y)
        if min_edges > 0 and region.max() - region.min() <= _RANGE_WITHOUT_EDGES:
            return None
        tile = resize_tile(region, self.rules.tile_px)
        return tile if min_edges == 0 or edge_share(tile) >= min_edges else None

    def _fit_stains(self) -> None:
        """From tiles drawn all over the slide, since the stains are needed before the pass."""
        if not (tiles := list(itertools.islice(self._tissue_at_random(), _STAIN_TILES))):
            return  # the pass reports that there is no tissue
        pixels = np.reshape(tiles, (-1, 3))
        try:
            self.cutter.stains = fit_stains(pixels[:: len(pixels) // _STAIN_PIXELS | 1]).tolist()
        except InputError as error:
            raise InputError(f"The slide '{self.slide.path}': {error}") from None

    def _tissue_at_random(self) -> Iterator[np.ndarray]:
        for x, y in np.random.default_rng(0).permutation(self._candidates).tolist():
            with suppress(UnreadableRegionError):
                if (tile := self._tile_if_tissue(x, y)) is not None:
                    yield tile

    def _require_enough_tiles(self) -> None:
        whole, in_region, unreadable, kept = self.counts.values()
        rules, (width, height) = self.rules, self.slide.levels[0]
        tally = (
            f"{whole} whole tiles of {rules.tile_um:g} µm, {in_region} in the region, "
            f"{in_region - unreadable} readable, {kept} passing the Canny rule"
        )
        allowed = rules.max_unreadable * (kept + unreadable)
        if rules.max_unreadable > 0:  # one damaged block is borne, even on a small slide
            allowed = max(allowed, min(_TILES_ON_ONE_BLOCK, kept))
        if unreadable > allowed:
            raise InputError(
                f"The slide '{self.slide.path}' has too many unreadable tiles ({unreadable}): "
                f"{tally}. Copy or scan it again, or raise max_unreadable=."
            )
        if not kept:
            remedy = "If it is pale or blurred, lower min_edges=."
            if not whole:
                remedy = (
                    f"It measures {width * self.mpp[0]:.0f} × {height * self.mpp[1]:.0f} µm: "
                    "check mpp=, or lower tile_um=."
                )
            elif not in_region:
                remedy = "Check that the region was drawn on this slide."
            elif 4 * rules.tile_um < rules.tile_px * self.mpp[0]:
                remedy = (
                    f"At {self.mpp[0]:.3g} µm/px, a tile is {rules.tile_um / self.mpp[0]:.0f} px "
                    "across: give the full-resolution scan, check mpp=, or raise tile_um=."
                )
            raise InputError(f"The slide '{self.slide.path}' has no tissue: {tally}. {remedy}")
