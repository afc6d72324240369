"""A region's texture features: which matrices are counted, and how directions are combined."""

import functools
import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from radmil.core.errors import InputError
from radmil.radiomics import counting
from radmil.radiomics.matrix_features import (
    cooccurrence_features,
    size_features,
    tone_difference_features,
)
from radmil.radiomics.settings import MOST_GREY_LEVELS, ImageSettings

Direction = tuple[int, ...]
Values = dict[str, Sequence[float]]

_NORM_ORDERS = {"manhattan": 1, "euclidean": 2, "infinity": np.inf}


class Texture:
    """One region's layout, worked out once and shared by all filtered images."""

    def __init__(
        self,
        mask: np.ndarray,
        spacing: np.ndarray,
        flat_axis: int | None,
        distances: tuple[int, ...],
    ) -> None:
        self._spacing, self._longest = spacing, max(mask.shape)
        reach = [0 if axis == flat_axis else size - 1 for axis, size in enumerate(mask.shape)]
        self._adjacent = _directions((1,), tuple(min(steps, 1) for steps in reach))
        self._distant = _directions(distances, tuple(min(steps, max(distances)) for steps in reach))
        padded = np.pad(mask, [(min(steps, max(distances)),) * 2 for steps in reach])
        self._strides = np.array([padded[0].size, padded.shape[2], 1])
        self._where = np.flatnonzero(padded).astype(np.uint32)
        self._volume = padded.ravel().astype(np.uint16)
        self._trail = np.zeros(padded.size, np.uint32)
        self._zone_of = np.empty(padded.size, np.uint32)
        self._offset = {way: int(way @ self._strides) for way in (*self._adjacent, *self._distant)}
        self._neighbours = self._compare(self._distant, 0)[0].astype(np.uint16)
        self._with_runs = [way for way in self._adjacent if self._has_a_line(way, padded.shape)]
        offsets = np.array([*(self._offset[way] for way in self._adjacent), 0], np.int32)
        self._links = offsets[_cluster_leaders(self._adjacent)]

    def features(
        self,
        levels: np.ndarray,
        counts: np.ndarray,
        wanted: Mapping[str, Sequence[str]],
        settings: ImageSettings,
    ) -> Values:
        """The wanted classes' values, from each voxel's level and each level's count."""
        counting.place(levels, self._where, self._volume)
        present = np.flatnonzero(counts)
        grey, top = present.astype(float), int(present[-1])
        values = self._directional_features(levels, present, wanted, settings)
        equal_bits = None
        if "gldm" in wanted or "ngtdm" in wanted:
            tolerance = min(int(settings.gldm_a), MOST_GREY_LEVELS)
            totals, alike, bits = self._compare(self._distant, tolerance)
            equal_bits = bits if self._distant == self._adjacent else None
            dependence, distances = counting.count_neighbourhoods(
                levels, totals, alike, self._neighbours, top, 2 * len(self._distant)
            )
            values["gldm"] = size_features(dependence[present], grey, _sizes(dependence))
            values["ngtdm"] = tone_difference_features(
                counts[present].astype(float), distances[present], grey
            )
        if "glszm" in wanted:
            if equal_bits is None:
                equal_bits = self._compare(self._adjacent, 0)[2]
            zones, sizes = counting.count_zones(
                self._where, levels, equal_bits, self._links, top, self._zone_of
            )
            values["glszm"] = size_features(zones[present], grey, sizes)
        return values

    def _directional_features(
        self,
        levels: np.ndarray,
        present: np.ndarray,
        wanted: Mapping[str, Sequence[str]],
        settings: ImageSettings,
    ) -> Values:
        """GLCM and GLRLM: the mean over directions, or the features of their weighted sum."""
        grey = present.astype(float)
        ways = {"glcm": self._distant, "glrlm": self._with_runs}
        ways = {family: chosen for family, chosen in ways.items() if family in wanted}
        rows: dict[str, list[tuple[float, ...]]] = {family: [] for family in ways}

        def measure_pairs(pairs: np.ndarray) -> None:
            if pairs.any():
                matrix = pairs + pairs.T if settings.symmetrical_glcm else pairs.T.copy()
                rows["glcm"].append(cooccurrence_features(matrix, grey, "MCC" in wanted["glcm"]))

        def measure_runs(runs: np.ndarray) -> None:
            if runs.any():
                rows["glrlm"].append(size_features(runs.copy(), grey, _sizes(runs)))

        merged_pairs, merged_runs = np.zeros(()), np.zeros((len(present), self._longest))
        for way in dict.fromkeys(itertools.chain(*ways.values())):
            pairs, runs = counting.count_pairs_and_runs(
                self._where, levels, self._offset[way], present, self._longest, self._trail
            )
            pair_weight, run_weight = self._weights(way, settings.weighting)
            if way in ways.get("glcm", ()):
                if settings.weighting:
                    merged_pairs = merged_pairs + pair_weight * pairs
                else:
                    measure_pairs(pairs)
            if way in ways.get("glrlm", ()):
                if settings.weighting:
                    merged_runs[:, : runs.shape[1]] += run_weight * runs
                else:
                    measure_runs(runs)
        if settings.weighting:
            measure_pairs(merged_pairs)
            measure_runs(merged_runs)
        for family, found in rows.items():
            if not found:
                raise InputError(
                    f"No two of its voxels are neighbours, so it has no {family} features. "
                    "Choose a wider region, a finer resampledPixelSpacing, or other distances."
                )
        return {family: np.mean(found, axis=0).tolist() for family, found in rows.items()}

    def _weights(self, way: Direction, norm: str | None) -> tuple[float, float]:
        if norm not in _NORM_ORDERS:
            return 1.0, 1.0
        length = float(np.linalg.norm(way * self._spacing, _NORM_ORDERS[norm]))
        return np.exp(-(length**2)), length

    def _compare(self, ways: tuple[Direction, ...], tolerance: int) -> tuple[np.ndarray, ...]:
        offsets = np.array([self._offset[way] for way in ways], np.int64)
        return counting.compare_neighbours(self._volume, self._where, offsets, tolerance)

    def _has_a_line(self, way: Direction, shape: tuple[int, ...]) -> bool:
        """Whether some line along the direction holds two of the region's voxels."""
        sample = self._where[:: len(self._where) // 64 + 1]
        if self._volume[sample + self._offset[way]].any():
            return True
        points = np.column_stack(np.unravel_index(self._where, shape))
        along = points[:, np.flatnonzero(way)[0]]
        return len(np.unique(points - np.outer(along, way), axis=0)) < len(points)


def _sizes(matrix: np.ndarray) -> np.ndarray:
    return np.arange(1.0, matrix.shape[1] + 1)


@functools.cache
def _directions(distances: tuple[int, ...], reach: tuple[int, ...]) -> tuple[Direction, ...]:
    """One of each opposite pair of steps whose longest side is one of the distances."""
    steps = itertools.product(*(range(-most, most + 1) for most in reach))
    return tuple(way for way in steps if way > (0, 0, 0) and max(map(abs, way)) in distances)


@functools.cache
def _cluster_leaders(ways: tuple[Direction, ...]) -> np.ndarray:
    """For each subset of these neighbours, as bits: one of each touching cluster, then -1s.

    Neighbours that touch each other are in one zone already, so a voxel joins only one of them.
    """
    points = np.array(ways, dtype=int).reshape(-1, 3)
    touching = (np.abs(points[:, None] - points).max(axis=2) <= 1) @ (1 << np.arange(len(ways)))
    left = np.arange(1 << len(ways))
    leaders = []
    while left.any():
        cluster = left & -left
        leaders.append(np.frexp(cluster)[1] - 1)
        for _, which in itertools.product(range(4), range(len(ways))):
            cluster |= (cluster >> which & 1) * touching[which] & left
        left = left & ~cluster
    return np.column_stack([*leaders, np.full(len(left), -1), np.full(len(left), -1)])
