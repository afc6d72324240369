"""Tiles that are never all in memory: read ahead of an encoder, or on demand for a bag."""

import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from radmil.core.errors import InputError
from radmil.microscopy.slide import UnreadableRegionError
from radmil.microscopy.slide_formats import open_slide
from radmil.microscopy.tiling import TileCutter


def encode_tiles(
    tiles: Iterator[np.ndarray], encode: Callable[[np.ndarray], np.ndarray], batch_size: int
) -> np.ndarray:
    """The tiles' vectors. A second thread reads the next batch while this one is encoded."""

    def next_batch() -> list[np.ndarray]:
        return list(itertools.islice(tiles, batch_size))

    vectors = []
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next_batch)
        while batch := coming.result():
            coming = reader.submit(next_batch)
            vectors.append(encode(np.stack(batch)))
    return np.concatenate(vectors)


@dataclass(frozen=True)
class TileSource:
    """A bag's images, cut from the slides on each use. `places` rows are (slide, x, y) in px."""

    paths: list[str]
    cutters: list[TileCutter]
    places: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.places), self.cutters[0].tile_px, self.cutters[0].tile_px, 3)

    def read(self, rows: np.ndarray | None = None) -> np.ndarray:
        places = self.places if rows is None else self.places[rows]
        tiles = np.empty((len(places), *self.shape[1:]), np.uint8)
        in_reading_order = np.lexsort(places.T[[1, 2, 0]])
        for number, own in itertools.groupby(in_reading_order, key=lambda row: places[row, 0]):
            with open_slide(self.paths[number]) as slide:
                try:
                    for row in own:
                        tiles[row] = self.cutters[number].tile(slide, *places[row, 1:].tolist())
                except UnreadableRegionError as error:
                    raise InputError(
                        f"The slide '{slide.path}' has changed since it was tiled ({error}). "
                        "Extract again."
                    ) from error
        return tiles
