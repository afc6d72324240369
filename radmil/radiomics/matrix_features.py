"""Features of texture matrices. Each returns its values in the order of `feature_names`.

A matrix has a row for each grey level that occurs, and `levels` gives those levels' values.
"""

import math

import numpy as np

from radmil.core.kernel import kernel
from radmil.radiomics.maximal_correlation import maximal_correlation

_EPSILON = 2.0**-52
_SMALL_COUNTS = 1024
_COUNT_LOG_COUNT = np.arange(_SMALL_COUNTS) * np.log2(np.arange(_SMALL_COUNTS).clip(1))


@kernel
def _entropy(counts: np.ndarray, total: float) -> float:
    """In bits. Most counts are small whole numbers, whose logarithms are looked up."""
    summed = largest = 0.0
    for at in range(len(counts)):
        count = counts[at]
        whole = min(int(count), _SMALL_COUNTS - 1)
        summed += _COUNT_LOG_COUNT[np.uint64(whole)] if whole == count else count * math.log2(count)
        largest = max(largest, count)
    return math.log2(total) - summed / total if largest < total else 0.0


@kernel
def _spread(counts: np.ndarray, values: np.ndarray, total: float) -> tuple[float, float]:
    """The mean and variance of values that occur so many times."""
    mean = variance = 0.0
    for at in range(len(counts)):
        if counts[at] == total:
            return values[at], 0.0
        mean += counts[at] * values[at]
    mean /= total
    for at in range(len(counts)):
        variance += counts[at] * (values[at] - mean) ** 2
    return mean, variance / total


@kernel
def size_features(matrix: np.ndarray, levels: np.ndarray, sizes: np.ndarray) -> tuple[float, ...]:
    """The sixteen features that run-length, size-zone and dependence matrices share."""
    by_level, by_size = np.zeros(len(levels)), np.zeros(len(sizes))
    low = high = small = large = small_low = small_high = large_low = large_high = 0.0
    total = level_squares = size_squares = 0.0
    for row in range(len(levels)):
        count = row_small = row_large = 0.0
        for column in range(len(sizes)):
            cell, size_squared = matrix[row, column], sizes[column] * sizes[column]
            count += cell
            row_small += cell / size_squared
            row_large += cell * size_squared
            by_size[column] += cell
        by_level[row], squared = count, levels[row] * levels[row]
        total, level_squares = total + count, level_squares + count * count
        low, high = low + count / squared, high + count * squared
        small, large = small + row_small, large + row_large
        small_low, small_high = small_low + row_small / squared, small_high + row_small * squared
        large_low, large_high = large_low + row_large / squared, large_high + row_large * squared
    for column in range(len(sizes)):
        size_squares += by_size[column] * by_size[column]
    mean_size, size_variance = _spread(by_size, sizes, total)
    return (
        level_squares / total,
        level_squares / total**2,
        _spread(by_level, levels, total)[1],
        low / total,
        high / total,
        size_squares / total,
        size_squares / total**2,
        size_variance,
        small / total,
        large / total,
        small_low / total,
        small_high / total,
        large_low / total,
        large_high / total,
        _entropy(matrix.reshape(matrix.size), total),
        1 / mean_size,
    )


@kernel
def cooccurrence_features(
    pairs: np.ndarray, levels: np.ndarray, with_mcc: bool
) -> tuple[float, ...]:
    """Rows are the first voxel's level (x), and columns the second's (y). It is not empty."""
    size, top = len(levels), int(levels[-1])
    x_counts, y_counts = np.zeros(size), np.zeros(size)
    by_sum, by_gap = np.zeros(2 * top + 1), np.zeros(top)
    cells, cell_count = np.empty(size * size + 1), np.uint64(0)
    total = squares = products = largest = 0.0
    for row in range(size):
        row_total = row_moment = 0.0
        for column in range(size):
            count = pairs[row, column]
            row_total += count
            row_moment += count * levels[column]
            squares += count * count
            y_counts[column] += count
        x_counts[row] = row_total
        total, products = total + row_total, products + row_moment * levels[row]
        for column in range(size):
            count = cells[cell_count] = pairs[row, column]
            cell_count += np.uint64(count > 0)
            largest = max(largest, count)
            by_sum[np.uint32(levels[row] + levels[column])] += count
            by_gap[np.uint32(abs(levels[row] - levels[column]))] += count

    x_mean, x_variance = _spread(x_counts, levels, total)
    y_mean, y_variance = _spread(y_counts, levels, total)
    tendency = shade = prominence = 0.0
    for level_sum in range(len(by_sum)):
        share, excess = by_sum[level_sum] / total, level_sum - x_mean - y_mean
        tendency += share * excess**2
        shade += share * excess**3
        prominence += share * excess**4
    gap_mean = contrast = inverse = moment = moment_normed = inverse_normed = inverse_variance = 0.0
    for gap in range(top):
        share = by_gap[gap] / total
        gap_mean += share * gap
        contrast += share * gap**2
        inverse += share / (1 + gap)
        moment += share / (1 + gap**2)
        moment_normed += share / (1 + (gap / top) ** 2)
        inverse_normed += share / (1 + gap / top)
        inverse_variance += share / gap**2 if gap else 0.0

    sigmas = math.sqrt(x_variance * y_variance)
    covariance = (tendency - x_variance - y_variance) / 2
    x_entropy, y_entropy = _entropy(x_counts, total), _entropy(y_counts, total)
    joint_entropy = _entropy(cells[:cell_count], total)
    shared = max(x_entropy + y_entropy - joint_entropy, 0.0) if sigmas else 0.0
    return (
        products / total,
        prominence,
        shade,
        tendency,
        contrast,
        covariance / (sigmas + _EPSILON) if sigmas else 1.0,
        gap_mean,
        _entropy(by_gap, total),
        max(contrast - gap_mean**2, 0.0),
        inverse,
        moment,
        moment_normed,
        inverse_normed,
        -shared / max(x_entropy, y_entropy) if shared else 0.0,
        math.sqrt(-math.expm1(-2 * shared)),
        inverse_variance,
        x_mean,
        squares / total**2,
        joint_entropy,
        maximal_correlation(pairs, x_counts, y_counts, total) if with_mcc else 0.0,
        largest / total,
        x_mean + y_mean,
        _entropy(by_sum, total),
        x_variance,
    )


@kernel
def tone_difference_features(
    counts: np.ndarray, distances: np.ndarray, levels: np.ndarray
) -> tuple[float, ...]:
    """From each level's voxel count and summed distance from its neighbourhoods' means."""
    size = len(levels)
    voxels = distance = weighted = contrast = busy = complexity = strength = 0.0
    for row in range(size):
        voxels += counts[row]
        distance += distances[row]
        weighted += counts[row] * distances[row]
        for other in range(size):
            gap, both = abs(levels[row] - levels[other]), counts[row] + counts[other]
            contrast += counts[row] * counts[other] * gap * gap
            busy += abs(levels[row] * counts[row] - levels[other] * counts[other])
            complexity += gap * 2 * counts[row] * distances[row] / both
            strength += both * gap * gap
    return (
        weighted / busy if busy else 0.0,
        voxels / weighted if weighted else 1e6,
        complexity / voxels,
        contrast * distance / voxels**3 / (size * (size - 1)) if size > 1 else 0.0,
        strength / voxels / distance if distance else 0.0,
    )
