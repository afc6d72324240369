"""Small slides to test on, and the plain way of tiling them."""

import json
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import openslide
import pandas as pd
import tifffile
from PIL import Image

from radmil.extractors import SlideTiles


def speckle(height, width, seed=0):
    """Purple blobs on pink, full of edges."""
    noise = np.random.default_rng(seed).normal(size=(height, width)).astype(np.float32)
    nuclei = cv2.GaussianBlur(noise, (0, 0), 3) > 0.04
    shade = cv2.GaussianBlur(noise[::-1].copy(), (0, 0), 2)[..., None] * 60
    colours = np.where(nuclei[..., None], (90, 60, 150), (230, 160, 200))
    return (colours + shade).clip(0, 255).astype(np.uint8)


def write_svs(path, image, mpp=1.0, block=240, compression="jpeg", quality=80):
    """An Aperio file with a level 4× smaller."""
    head = f"Aperio Image Library v12\n{image.shape[1]}x{image.shape[0]}"
    options = {
        "description": head + (f"|AppMag = {round(10 / mpp)}|MPP = {mpp}" if mpp else ""),
        "photometric": "rgb",
        "metadata": None,
        "compression": compression,
    }
    if compression == "jpeg":
        options["compressionargs"] = {"level": quality, "outcolorspace": "rgb"}
        options["subsampling"] = (1, 1)
    else:
        options["compressionargs"] = {"level": 40, "codecformat": "j2k"}
    small = cv2.resize(image, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
    with tifffile.TiffWriter(path) as file:
        file.write(image, tile=(block, block), **options)
        file.write(small[:32, :32], photometric="rgb", metadata=None)
        file.write(small, tile=(block, block), **options)
    return path


def make_large_slide(real_data, path, side):
    """A synthetic slide of the CMU slide's tissue, by the script that comes with the test data."""
    script, source = real_data.parent / "make_slide.py", real_data / "slides/CMU-1-Small-Region.svs"
    subprocess.run([sys.executable, script, source, path, str(side), "0"], check=True)
    return path


def damage(path, blocks, start=0):
    """Overwrite level 0's blocks with zeros, from `start` bytes into each."""
    with tifffile.TiffFile(path) as file:
        offsets, sizes = file.pages[0].dataoffsets, file.pages[0].databytecounts
    with path.open("r+b") as file:
        for block in blocks:
            file.seek(offsets[block] + start)
            file.write(bytes(sizes[block] - start))


def plain_tiles(path, tile_um=256, mpp=None):
    """The accepted tiles by corner, with nothing but OpenSlide, Pillow and Canny."""
    tiles = {}
    with openslide.OpenSlide(path) as slide:
        edge = round(tile_um / (mpp or float(slide.properties["openslide.mpp-x"])))
        for y in range(0, slide.dimensions[1] - edge + 1, edge):
            for x in range(0, slide.dimensions[0] - edge + 1, edge):
                tile = slide.read_region((x, y), 0, (edge, edge)).convert("RGB")
                tile = tile.resize((224, 224), Image.Resampling.BICUBIC)
                if (cv2.Canny(np.asarray(tile.convert("L")), 40, 100) > 0).mean() >= 0.02:
                    tiles[x, y] = np.asarray(tile)
    return tiles


def bag_of(slides, **settings):
    cohort = pd.DataFrame({"slide": [slides]}, index=["p1"])
    return SlideTiles("slide", **{"cache": False} | settings).fit_transform(cohort).iloc[0, 0]


def corners_of(bag):
    pixels = bag.coords[["x_um", "y_um"]].to_numpy() / bag.info["slides"][0]["mpp"]
    return [tuple(corner) for corner in np.rint(pixels).astype(int).tolist()]


def planted_tiles(bag, region_file):
    """Which tiles of a synthetic slide have their centre in its planted disc."""
    ring = np.array(json.loads(Path(region_file).read_text())["geometry"]["coordinates"][0][:-1])
    ring *= bag.info["slides"][0]["mpp"]
    centres = bag.coords[["x_um", "y_um"]].to_numpy() + bag.info["tile_um"] / 2
    return np.hypot(*(centres - ring.mean(axis=0)).T) < np.ptp(ring[:, 0]) / 2
