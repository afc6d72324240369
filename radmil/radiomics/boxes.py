"""Boxes in a voxel array, as tuples of slices."""

import numpy as np

Box = tuple[slice, ...]


def bounding_box(mask: np.ndarray) -> Box:
    """The smallest box that holds a non-empty 3-D mask."""
    plane = np.logical_or.reduce(mask)
    profiles = mask.reshape(len(mask), -1).any(axis=1), plane.any(axis=1), plane.any(axis=0)
    return tuple(slice(int(at[0]), int(at[-1]) + 1) for at in map(np.flatnonzero, profiles))


def box_shape(box: Box) -> tuple[int, ...]:
    return tuple(side.stop - side.start for side in box)


def widened(box: Box, margins: np.ndarray, shape: tuple[int, ...]) -> Box:
    """The box with a margin on each axis, within an array of this shape."""
    return tuple(
        slice(max(side.start - int(margin), 0), min(side.stop + int(margin), size))
        for side, margin, size in zip(box, margins, shape, strict=True)
    )


def enclosing(boxes: list[Box]) -> Box:
    return tuple(
        slice(min(side.start for side in sides), max(side.stop for side in sides))
        for sides in zip(*boxes, strict=True)
    )


def relative_to(box: Box, outer: Box) -> Box:
    """The box as indices into an array that was cut to `outer`."""
    return tuple(
        slice(side.start - frame.start, side.stop - frame.start)
        for side, frame in zip(box, outer, strict=True)
    )


def within(box: Box, outer: Box) -> Box:
    """The inverse of `relative_to`."""
    return tuple(
        slice(side.start + frame.start, side.stop + frame.start)
        for side, frame in zip(box, outer, strict=True)
    )
