"""A quick look at a slide: can it be tiled, and is there tissue?"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from radmil.core.findings import PICTURE_PX, Findings
from radmil.io.outlines import outlined
from radmil.microscopy.slide import Slide, UnreadableRegionError
from radmil.microscopy.slide_pictures import slide_overview
from radmil.microscopy.slide_regions import inside_region
from radmil.microscopy.tiling import Tiling, TilingRules, edge_share

_PROBES = 100
_DARKER_THAN_GLASS = 20  # grey levels of green, which both stains absorb
_MPP_TOLERANCE = 2.5  # 20× and 40× scans are often mixed, and tiles are sized in µm


def note_slide(
    found: Findings,
    column: str,
    slide: Slide,
    rules: TilingRules,
    mpp: float | None,
    region: str | None,
    region_class: str | None,
) -> Tiling:
    """Raise what would stop the tiling, reading only until one tile shows tissue."""
    found.scan_files(column, [slide.path, *filter(None, [region])])
    if found.pictures is not None:
        found.pictures[f"{column}: {slide.path.name}"] = _picture(slide, region, region_class)
    layout = Tiling(slide, replace(rules, stain=None, min_edges=0), mpp, region, region_class)
    found.measure(f"{column}: pixel size (µm)", max(layout.mpp), _MPP_TOLERANCE)
    found.measure(f"{column}: whole tiles", layout.counts["in_region"])
    if region is not None or not _shows_tissue(layout, rules.min_edges):
        next(Tiling(slide, replace(rules, stain=None), mpp, region, region_class).tissue())
    return layout


def _shows_tissue(layout: Tiling, min_edges: float) -> bool:
    edge, count = layout.cutter.edge_px, layout.counts["whole"]
    across = layout.slide.levels[0][0] // edge[0]
    for place in np.random.default_rng(0).choice(count, min(count, _PROBES), replace=False):
        row, column = divmod(int(place), across)
        with suppress(UnreadableRegionError):
            tile = layout.cutter.tile(layout.slide, column * edge[0], row * edge[1])
            if edge_share(tile) >= min_edges:
                return True
    return False


def _picture(slide: Slide, region: str | None, region_class: str | None) -> np.ndarray:
    overview = slide_overview(slide.path, PICTURE_PX)
    green = overview[..., 1]
    masks = [green < max(np.percentile(green, 98), 220) - _DARKER_THAN_GLASS]
    if region is not None:
        places = np.indices(green.shape)[::-1].reshape(2, -1).T + 0.5
        points = places * np.divide(slide.levels[0], green.shape[::-1]) - slide.bounds[:2]
        masks.append(inside_region(points, region, region_class).reshape(green.shape))
    return outlined(overview, masks)
