"""Regions outlined in QuPath and exported as GeoJSON."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.path import Path as Outline

from radmil.core.errors import InputError, did_you_mean

MOST_BYTES = 2**28
_UNCLASSIFIED = "Unclassified"


def inside_region(
    points: np.ndarray, path: str | os.PathLike[str], region_class: str | None = None
) -> np.ndarray:
    """Which (x, y) points, in full-resolution pixels, lie in the file's annotations."""
    by_class = _read_polygons(Path(path))
    if not by_class:
        raise InputError(f"The region file '{path}' has no outlined areas. Export the annotations.")
    if region_class is None and len(by_class) > 1:
        raise InputError(
            f"The region file '{path}' has the classes {', '.join(by_class)}. "
            "Choose one with region_class=."
        )
    wanted = region_class and region_class.strip().casefold()
    chosen = [name for name in by_class if wanted in (None, name.casefold())]
    if not chosen:
        raise InputError(
            f"The region file '{path}' has no class '{region_class}'. "
            + did_you_mean(region_class, by_class)
        )
    inside = np.zeros(len(points), bool)
    for outer, *holes in (polygon for name in chosen for polygon in by_class[name]):
        covered = outer.contains_points(points)
        for hole in holes:
            covered[covered] = ~hole.contains_points(points[covered])
        inside |= covered
    return inside


def _read_polygons(path: Path) -> dict[str, list[list[Outline]]]:
    """Each class's polygons: an outer ring, then its holes."""
    by_class: dict[str, list[list[Outline]]] = {}
    try:
        if path.stat().st_size > MOST_BYTES:
            raise ValueError(f"it is larger than {MOST_BYTES:,} bytes")
        for name, rings in _polygons_in(json.loads(path.read_bytes()), _UNCLASSIFIED):
            outlines = [Outline(np.array(ring, float)[:, :2]) for ring in rings]
            by_class.setdefault(name, []).extend([outlines] if outlines else [])
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(
            f"The region file '{path}' cannot be read as GeoJSON ({error}). In QuPath, select the "
            "annotations and choose File > Export objects as GeoJSON."
        ) from error
    return by_class


def _polygons_in(node: Any, name: str) -> Iterator[tuple[str, list[Any]]]:
    if isinstance(node, list):
        for item in node:
            yield from _polygons_in(item, name)
    elif node["type"] in ("FeatureCollection", "GeometryCollection"):
        yield from _polygons_in(node.get("features") or node.get("geometries") or [], name)
    elif node["type"] == "Feature":
        facts = node.get("properties") or {}
        if facts.get("objectType") not in ("cell", "detection", "tile"):
            label = facts.get("classification") or name
            if isinstance(label, dict):
                label = label.get("name") or ": ".join(label["names"])
            yield from _polygons_in(node["geometry"] or [], str(label))
    elif node["type"] == "Polygon":
        yield name, node["coordinates"]
    elif node["type"] == "MultiPolygon":
        yield from ((name, rings) for rings in node["coordinates"])
