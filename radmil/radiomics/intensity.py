"""Grey levels and first-order features of a region's values."""

import math
from typing import Any

import numpy as np

from radmil.core.errors import InputError
from radmil.core.kernel import exact_kernel, kernel
from radmil.radiomics.settings import MOST_GREY_LEVELS, ImageSettings

_PERCENTILES = np.array([10, 25, 50, 75, 90])
_BUCKETS = 2048


def bin_edges(low: Any, high: Any, settings: ImageSettings) -> np.ndarray:
    """PyRadiomics' edges between two NumPy scalars, rounded in their own precision."""
    if settings.bin_count is not None:
        edges = np.histogram_bin_edges(np.array([low, high]), settings.bin_count)
        return np.append(edges[:-1], np.inf).astype(float)
    width = settings.bin_width
    if (levels := (float(high) - float(low)) / width) > MOST_GREY_LEVELS - 2:
        raise InputError(
            f"binWidth {width:g} cuts values from {low:g} to {high:g} into {levels:.0f} grey "
            f"levels, and the limit is {MOST_GREY_LEVELS}. Choose a larger binWidth, or a binCount."
        )
    start, end = (low, high) if low.dtype.kind == "f" else (low.item(), high.item())
    return np.append(np.arange(start - start % width, end + 2 * width, width), np.inf)


@exact_kernel
def digitize(values: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each value's level, from 1, and the count of each level. The last edge is infinite."""
    levels, counts = np.empty(len(values), np.uint16), np.zeros(len(edges), np.int64)
    last = len(edges) - 2
    per_unit = last / (edges[last] - edges[0]) if edges[last] > edges[0] else 0.0
    for at in range(len(values)):
        below = min(int((values[at] - edges[0]) * per_unit), last)
        # The guess can be a rounding error out; the edges decide.
        while below > 0 and values[at] < edges[np.uint64(below)]:
            below -= 1
        while values[at] >= edges[np.uint64(below + 1)]:
            below += 1
        levels[at] = below + 1
        counts[np.uint64(below + 1)] += 1
    return levels, counts


def first_order_features(
    values: np.ndarray,
    low: float,
    high: float,
    counts: np.ndarray,
    voxel_volume: float,
    shift: float,
) -> list[float]:
    """`counts` are those of the occupied grey levels."""
    p10, p25, median, p75, p90 = _percentiles(values, low, high)
    mean, energy, deviation, m2, m3, m4, robust_deviation = _moments(values, shift, p10, p90)
    if low == high:
        deviation = m2 = robust_deviation = 0.0
    shares = counts / len(values)
    return [
        *(p10, p90, energy, float(-shares @ np.log2(shares)) + 0.0, p75 - p25),
        *(m4 / m2**2 if m2 else 0.0, high, deviation, mean, median, low, high - low),
        *(robust_deviation, math.sqrt(energy / len(values)), m3 / m2**1.5 if m2 else 0.0),
        *(energy * voxel_volume, float(shares @ shares), m2, math.sqrt(m2)),
    ]


def _percentiles(values: np.ndarray, low: float, high: float) -> list[float]:
    """NumPy's percentiles, from sorting only the values in the buckets that hold them."""
    positions = _PERCENTILES / 100 * (len(values) - 1)
    ranks = positions.astype(np.int64)
    both = np.concatenate([ranks, np.minimum(ranks + 1, len(values) - 1)])
    scale = (_BUCKETS - 1) / max(high - low, 1e-300)
    candidates, new_ranks = _values_near_ranks(values, low, scale, both)
    candidates.sort()
    below, above = candidates[new_ranks].reshape(2, -1)
    return (below + (above - below) * (positions - ranks)).tolist()


@exact_kernel
def _values_near_ranks(
    values: np.ndarray, low: float, scale: float, ranks: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    buckets, counts = np.empty(len(values), np.uint16), np.zeros(_BUCKETS, np.int64)
    for at in range(len(values)):
        buckets[at] = np.int32((values[at] - low) * scale)
    for at in range(len(values)):
        counts[buckets[at]] += 1
    wanted, new_ranks = np.zeros(_BUCKETS, np.uint8), np.zeros(len(ranks), np.int64)
    passed = kept = 0
    for bucket in range(_BUCKETS):
        for which in range(len(ranks)):
            if passed <= ranks[which] < passed + counts[bucket]:
                wanted[bucket] = 1
                new_ranks[which] = kept + ranks[which] - passed
        passed += counts[bucket]
        kept += counts[bucket] * wanted[bucket]
    candidates, found = np.empty(kept + 1), np.uint64(0)
    for at in range(len(values)):
        candidates[found] = values[at]
        found += wanted[buckets[at]]
    return candidates[:kept], new_ranks


@kernel
def _moments(values: np.ndarray, shift: float, p10: float, p90: float) -> tuple[float, ...]:
    total = energy = middle_total = middle_count = 0.0
    for at in range(len(values)):
        value = values[at]
        middle = np.float64((value >= p10) & (value <= p90))
        total += value
        energy += (value + shift) * (value + shift)
        middle_total += value * middle
        middle_count += middle
    count, middle_count = len(values), max(middle_count, 1.0)
    mean, middle_mean = total / count, middle_total / middle_count
    m1 = m2 = m3 = m4 = robust = 0.0
    for at in range(len(values)):
        value = values[at]
        gap = value - mean
        m1 += abs(gap)
        m2 += gap * gap
        m3 += gap * gap * gap
        m4 += gap * gap * gap * gap
        robust += abs(value - middle_mean) * np.float64((value >= p10) & (value <= p90))
    return mean, energy, m1 / count, m2 / count, m3 / count, m4 / count, robust / middle_count
