"""Fibre tracing: accuracy on drawn and real fields, beside CT-FIRE's tables; speed and memory."""

import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import tifffile
from PIL import Image
from scipy.ndimage import rotate

from benchmarks import harness
from radmil.datasets.fibers import draw_fibers
from radmil.extractors import FiberStats
from radmil.microscopy.fibers import axial_statistics, trace_fibers

KINDS_OF_FIELD = {
    "30 fibres, noise SD 15": {},
    "no noise": {"noise": 0},
    "noise SD 45": {"noise": 45},
    "2 to 3 px wide": {"width": (2, 3)},
    "15 fibres, 8 to 12 px wide": {"n_fibers": 15, "width": (8, 12)},
    "70 fibres": {"n_fibers": 70},
}
FIRST_SEED = 5000  # the tracer's constants were chosen on seeds below 10


def summary(table):
    angle, _, alignment = axial_statistics(table["angle"])
    length, width = table["length"].mean(), table["width"].mean()
    return {
        "count": len(table),
        "length": length,
        "width": width,
        "angle": angle,
        "alignment": alignment,
    }


def errors(found, truth):
    """Per cent for count, length and width; degrees for the angle."""
    found, truth = summary(found), summary(truth)
    shares = [100 * (found[name] / truth[name] - 1) for name in ("count", "length", "width")]
    return np.array([*shares, (found["angle"] - truth["angle"] + 90) % 180 - 90])


def published_drawing(data, number):
    """One of the CurveLab authors' drawn fields, and its truth."""
    folder = data / "collagen" / "synthetic"
    rows = []
    for fiber in json.loads((folder / f"data{number}.json").read_text())["fibers"]:
        points = np.array([complex(point["x"], -point["y"]) for point in fiber["points"]])
        angle = np.angle(points[-1] - points[0], deg=True) % 180
        rows.append((np.abs(np.diff(points)).sum(), np.mean(fiber["widths"]), angle))
    image = np.array(Image.open(folder / f"image{number}.png"))
    return image, pd.DataFrame(rows, columns=["length", "width", "angle"])


def real_field(data, number):
    """A real SHG field, and CT-FIRE's fibres in it."""
    stem = data / "collagen" / "real" / f"2B_D9_ROI{number}"
    table = pd.read_csv(f"{stem}_fibFeatures.csv", header=None)
    table = table.rename(columns={3: "angle", 5: "length", 8: "width"})
    return tifffile.imread(f"{stem}.tif"), table


def drawn(quick):
    rows = []
    for kind, settings in KINDS_OF_FIELD.items():
        seeds = range(FIRST_SEED, FIRST_SEED + (1 if quick else 20))
        fields = (draw_fibers(random_state=seed, **settings) for seed in seeds)
        off = np.array([errors(trace_fibers(image).table, truth) for image, truth in fields])
        row = {"mean error (worst)": kind}
        for name, column in zip(("count %", "length %", "width %", "angle °"), off.T, strict=True):
            row[name] = f"{column.mean():+.1f} ({np.abs(column).max():.1f})"
        passed = (np.abs(off) <= [15, 15, 15, 5]).all(axis=1).sum()
        rows.append(row | {"within 15% and 5°": f"{passed} of {len(off)}"})
    harness.print_table(rows)


def published(quick):
    rows = []
    for name, load, numbers, peer in (
        ("drawn", published_drawing, (0, 1), "truth"),
        ("real", real_field, (1, 2), "CT-FIRE"),
    ):
        for number in numbers:
            image, reference = load(harness.real_data(), number)
            tables = {peer: reference, "radmil": trace_fibers(image).table}
            for degrees in () if quick or name == "drawn" else (30, 90):
                table = trace_fibers(rotate(image, degrees, output=np.float32)).table
                tables[f"radmil, turned {degrees}°"] = table
            rows += [
                {"field": f"{name} {number}", "by": by} | summary(t) for by, t in tables.items()
            ]
    harness.print_table(rows)


def extract(path):
    harness.use_one_thread()
    return FiberStats("shg", mpp=1, cache=False).fit_transform(pd.DataFrame({"shg": [path]}))


def speed(quick):
    """From the file to the features, on a real field mirrored out to each size."""
    image, _ = real_field(harness.real_data(), 2)
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for side in (512, 1024) if quick else (512, 2048, 8192):
            path = Path(folder) / f"{side}.tif"
            tifffile.imwrite(path, np.pad(image, (0, side - len(image)), "symmetric"))
            repeats = 5 if side == 512 else 1  # the first call also loads the compiled code
            seconds = harness.best_seconds({"": lambda path=path: extract(path)}, repeats)[""]
            rows.append({"pixels": side, "s": seconds, "s per 512²": seconds / (side / 512) ** 2})
            rows[-1]["peak GB"] = harness.peak_gigabytes(extract, path)
    harness.print_table(rows)


if __name__ == "__main__":
    parts = {"drawn": drawn, "published": published, "speed": speed}
    chosen = harness.options(__doc__, list(parts))
    harness.use_one_thread()
    for part in chosen.parts:
        parts[part](chosen.quick)
