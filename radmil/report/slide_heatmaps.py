"""Where on its slides a MIL model finds a patient's risk: heatmaps and top tiles."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from radmil.core.bag import Bag
from radmil.core.errors import InputError

_SATURATING_PERCENTILE = 95
_COORDS = {"slide", "x_um", "y_um"}


@dataclass(frozen=True, eq=False)
class SlideExplanation:
    """One patient's bag, and `tiles`: a row a tile, with its position and signed `score`."""

    bag: Bag
    tiles: pd.DataFrame

    @property
    def has_slides(self) -> bool:
        """False for a bag from feature files, which has no pixels to show."""
        return "slides" in self.bag.info and "paths" in self.bag.info

    def heatmap(self, slide: int = 0, longest_px: int = 1024) -> np.ndarray:
        """uint8 RGB: red tiles raise the risk and blue ones lower it.

        The patient's slides share one colour scale. Without the slide, the ground is plain grey.
        """
        from matplotlib import colormaps

        from radmil.microscopy.tile_overlays import tint_tiles

        scores, own = self.tiles["score"].to_numpy(), (self.tiles["slide"] == slide).to_numpy()
        if not own.any():
            raise InputError(f"The patient has no tiles on slide {slide}. Slides count from 0.")
        full = np.percentile(np.abs(scores), _SATURATING_PERCENTILE) or np.abs(scores).max() or 1
        colours = colormaps["bwr"](0.5 + 0.5 * np.clip(scores[own] / full, -1, 1), bytes=True)
        if self.has_slides:
            from radmil.extractors.slide_tiles import tile_boxes
            from radmil.microscopy.slide_pictures import slide_overview

            ground = slide_overview(self.bag.info["paths"][slide], longest_px)
            boxes = tile_boxes(self.bag, slide)
        else:
            ground, boxes = self._blank_slide(own, longest_px)
        return tint_tiles(ground, boxes, colours[:, :3])

    def top_tiles(self, count: int = 6, high: bool = True) -> np.ndarray:
        """Up to `count` images of the tiles that most raise the risk, or that most lower it."""
        from radmil.extractors.slide_tiles import tile_images

        if not self.has_slides:
            raise InputError("Feature files hold no images. `tiles` has the tiles' positions.")
        strength = self.tiles["score"].to_numpy() * (1 if high else -1)
        strongest = np.argsort(-strength, kind="stable")[: min(count, (strength > 0).sum())]
        return tile_images(self.bag).take(self.tiles["instance"].to_numpy()[strongest])

    def _blank_slide(self, own: np.ndarray, longest_px: int) -> tuple[np.ndarray, np.ndarray]:
        corners = self.tiles.loc[own, ["x_um", "y_um"]].to_numpy(float)
        corners = corners - corners.min(axis=0)
        boxes = np.hstack([corners, corners + self.bag.info["tile_um"]])
        extent = boxes[:, 2:].max(axis=0)
        width, height = np.ceil(extent / extent.max() * longest_px).astype(int)
        return np.full((height, width, 3), 220, np.uint8), boxes / np.tile(extent, 2)


def explain_slides(model: Any, X: Any, target: Any = None) -> dict[str, SlideExplanation]:
    """By patient ID, for a fitted pipeline of `SlideTiles` or `FeatureFiles` and a MIL head.

    For a classifier, positive scores speak for the class `target`.
    """
    from radmil.heads.explanations import explain, head_and_bags

    head, bags = head_and_bags(model, X)
    column, *others = head.bags_in(bags).columns.values()
    if others or not all(map(is_tiled, column)):
        raise InputError(
            "Heatmaps need one column of bags whose tiles have a size and positions in µm. "
            "For feature files that lack them, give FeatureFiles mpp= and tile_um=."
        )
    return {
        patient: SlideExplanation(bag, tiles)
        for bag, (patient, tiles) in zip(column, explain(head, bags, target).items(), strict=True)
    }


def is_tiled(bag: Any) -> bool:
    """Whether the bag knows its tiles' size and places."""
    coords = getattr(bag, "coords", None)
    if not (isinstance(coords, pd.DataFrame) and _COORDS.issubset(coords.columns)):
        return False
    return bool(bag.info.get("tile_um") and coords[list(_COORDS)].notna().all(axis=None))
