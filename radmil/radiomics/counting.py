"""The loops that count voxel pairs, runs, zones and neighbourhoods.

They work on a flat volume of grey levels that is zero outside the region and has a border of
zeros, so a neighbour is a fixed offset away. `where` lists the region's voxels in rising order.
Indices are unsigned, which spares Numba's test for negative ones.
"""

import numpy as np

from radmil.core.kernel import kernel

_BLOCK = 2048


@kernel
def place(levels: np.ndarray, where: np.ndarray, volume: np.ndarray) -> None:
    """`volume[where] = levels`, for which NumPy would first copy `where` to wider integers."""
    for at in range(len(where)):
        volume[where[at]] = levels[at]


@kernel
def count_pairs_and_runs(
    where: np.ndarray,
    levels: np.ndarray,
    offset: int,
    present: np.ndarray,
    longest: int,
    trail: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """One direction's co-occurrence and run-length matrices, over the `present` levels.

    One count a voxel serves both: an equal pair is filed under the length of its run so far.
    `trail` is zero outside the region. Inside, it gets each voxel's level, and in its upper 16 bits
    how many equal voxels lie behind it.
    """
    top = present[-1]
    width = np.uint32(2 * top + longest + 1)
    table = np.zeros((top + 1) * np.int64(width), np.uint32)
    cells = np.empty(_BLOCK, np.uint32)
    one = min(top, 1)  # given a literal 1, the compiler turns `equal` into an unpredictable branch
    # Fused, these loops would wait on the last count's address.
    for start in range(0, len(where), _BLOCK):
        places, own = where[start : start + _BLOCK], levels[start : start + _BLOCK]
        for at in range(len(places)):
            here, level = places[at], own[at]
            cells[at] = behind = trail[np.uint64(here - offset)]
            equal = (np.int64((behind & 0xFFFF) ^ level) - one) >> 63
            trail[here] = level + (((behind | 0xFFFF) + 1) & equal)
        for at in range(len(places)):
            neighbour = np.uint32(cells[at] & 0xFFFF)
            shift = np.uint32(top + 1 + (cells[at] >> 16)) if neighbour == own[at] else np.uint32(0)
            cells[at] = np.uint32(own[at] * width) + neighbour + shift
        for at in range(len(places)):
            table[cells[at]] += 1

    pairs, runs = np.empty((len(present), len(present))), np.zeros((len(present), longest))
    longest_found = 1
    for row in range(len(present)):
        counts = table[present[row] * np.int64(width) :]
        starts = counts[0]
        for column in range(len(present)):
            pairs[row, column] = counts[np.uint64(present[column])]
            starts += counts[np.uint64(present[column])]
        # counts[…+ length] is the number of runs that are longer than `length`.
        at_least, length = np.float64(starts), 1
        while at_least:
            longer = np.float64(counts[top + present[row] + length])
            runs[row, length - 1] = at_least - longer
            pairs[row, row] += longer
            longest_found = max(longest_found, length)
            at_least, length = longer, length + 1
    return pairs, runs[:, :longest_found]


@kernel
def compare_neighbours(
    volume: np.ndarray, where: np.ndarray, offsets: np.ndarray, tolerance: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each of the region's voxels, over the neighbours at ± each offset: the sum of their
    levels, how many are within `tolerance` of its own, and a bit for each of the first 16 behind
    it that is equal.
    """
    totals, alike = np.empty(len(where), np.uint32), np.empty(len(where), np.uint16)
    equal_bits = np.empty(len(where), np.uint16)
    total, count = np.empty(_BLOCK, np.uint32), np.empty(_BLOCK, np.uint16)
    bits = np.empty(_BLOCK, np.uint16)
    span, near = np.uint16(2 * tolerance), np.uint16(tolerance)
    done = 0
    while done < len(where):
        # A whole stretch of the volume in vector registers costs less than its voxels one by one.
        start = np.int64(where[done])
        own = volume[start : min(start + _BLOCK, np.int64(where[-1]) + 1)]
        for at in range(len(own)):
            total[at] = count[at] = bits[at] = 0
        for which in range(len(offsets)):
            behind, ahead = volume[start - offsets[which] :], volume[start + offsets[which] :]
            bit = np.uint16(1 << which if which < 16 else 0)
            for at in range(len(own)):
                lowest = np.uint16(own[at] - near)
                back = (np.uint16(behind[at] - lowest) <= span) & (behind[at] != 0)
                front = (np.uint16(ahead[at] - lowest) <= span) & (ahead[at] != 0)
                count[at] += np.uint16(back) + np.uint16(front)
                bits[at] |= bit if behind[at] == own[at] else np.uint16(0)
            for at in range(len(own)):
                total[at] += np.uint16(behind[at] + ahead[at])
        while done < len(where) and where[done] < start + _BLOCK:
            place, voxel = np.uint64(where[done] - start), np.uint64(done)
            totals[voxel], alike[voxel], equal_bits[voxel] = total[place], count[place], bits[place]
            done += 1
    return totals, alike, equal_bits


@kernel
def count_neighbourhoods(
    levels: np.ndarray,
    totals: np.ndarray,
    alike: np.ndarray,
    neighbours: np.ndarray,
    top: int,
    most_neighbours: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The dependence matrix, and each level's summed distance from its neighbourhoods' means."""
    dependence, distances = np.zeros((top + 1, most_neighbours + 1)), np.zeros(top + 1)
    reciprocal = np.zeros(most_neighbours + 1)
    for count in range(1, most_neighbours + 1):
        reciprocal[count] = 1 / count
    for at in range(len(levels)):
        level, count = levels[at], neighbours[at]
        dependence[level, alike[at]] += 1
        excess = np.int64(level) * np.int64(count) - np.int64(totals[at])
        distances[level] += abs(excess) * reciprocal[count]
    return dependence, distances


@kernel
def count_zones(
    where: np.ndarray,
    levels: np.ndarray,
    equal_bits: np.ndarray,
    links: np.ndarray,
    top: int,
    zone_of: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The size-zone matrix, with a column for each size that occurs, and those sizes.

    `links[bits]` holds the offsets of one equal neighbour from each separate cluster behind a
    voxel, then zeros.
    """
    parent = np.empty(len(where), np.uint32)
    for at in range(len(where)):
        here, bits = where[at], equal_bits[at]
        parent[at] = zone_of[here] = at
        zone = parent[zone_of[np.uint64(here - links[bits, 0])]]
        link = 1
        while links[bits, link]:
            zone = _root(parent, zone)
            other = _root(parent, zone_of[np.uint64(here - links[bits, link])])
            parent[max(zone, other)] = min(zone, other)
            zone, link = min(zone, other), link + 1
        parent[at] = zone_of[here] = zone

    # A parent always comes before its children, so one pass finds every root.
    sizes, roots = np.zeros(len(where), np.uint32), np.empty(len(where) + 1, np.uint32)
    zones = np.uint64(0)
    for at in range(len(where)):
        root = parent[at] = parent[parent[at]]
        sizes[root] += 1
        roots[zones] = at
        zones += np.uint64(root == at)
    column_of, distinct = np.zeros(len(where) + 1, np.uint32), 0
    found_sizes = np.empty(int((2 * len(where)) ** 0.5) + 1)
    for zone in range(zones):
        size = sizes[roots[zone]]
        if column_of[size] == 0:
            found_sizes[distinct] = size
            distinct += 1
            column_of[size] = distinct
    matrix = np.zeros((top + 1, distinct))
    for zone in range(zones):
        matrix[levels[roots[zone]], np.int64(column_of[sizes[roots[zone]]]) - 1] += 1
    return matrix, found_sizes[:distinct]


@kernel
def _root(parent: np.ndarray, zone: int) -> int:
    while parent[zone] != zone:
        parent[zone] = parent[parent[zone]]
        zone = parent[zone]
    return zone
