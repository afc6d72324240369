import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

pytest.importorskip("openslide")

import cv2
from PIL import Image

from radmil.core.errors import InputError
from radmil.extractors import SlideTiles
from radmil.microscopy import slide_tiff, tiling
from radmil.microscopy.tile_resize import resize_tile
from tests.slide_files import (
    bag_of,
    corners_of,
    damage,
    make_large_slide,
    plain_tiles,
    speckle,
    write_svs,
)


def assert_like_plain_tiling(path, **settings):
    expected, bag = plain_tiles(path, **settings), bag_of(path, **settings)
    assert corners_of(bag) == list(expected)
    assert np.array_equal(bag.instances, list(expected.values()))
    return bag


@pytest.mark.parametrize(
    ("name", "settings", "kept"),
    [
        ("CMU-1-Small-Region.svs", {}, 15),
        ("tcga-cr-7395-01a-01-ts1.svs", {"mpp": 0.25}, None),
        ("camelyon_overview.dcm", {"tile_um": 5000}, None),
    ],
)
def test_real_slides_match_the_plain_reference(real_data, name, settings, kept):
    bag = assert_like_plain_tiling(real_data / "slides" / name, **settings)
    assert kept in (None, len(bag))


@given(st.integers(1, 600), st.integers(1, 240), st.integers(0, 9))
def test_resizing_equals_pillows(size, edge, seed):
    tile = np.random.default_rng(seed).integers(0, 256, (size, size, 3), np.uint8)
    expected = Image.fromarray(tile).resize((edge, edge), Image.Resampling.BICUBIC)
    assert np.array_equal(resize_tile(tile, edge), expected)


@given(st.integers(8, 300), st.integers(1, 12), st.integers(0, 9))
def test_the_narrowest_range_has_no_edges(size, grain, seed):
    pattern = np.random.default_rng(seed).integers(0, 2, (size, size)).repeat(grain, 0)
    grey = 200 + tiling._RANGE_WITHOUT_EDGES * pattern.repeat(grain, 1)[:size, :size]
    assert tiling.edge_share(resize_tile(np.dstack([grey] * 3).astype(np.uint8), 224)) == 0


def glass_with_tissue():
    image = np.full((4608, 4608, 3), 243, np.uint8)
    image[100:900, 300:1300] = speckle(800, 1000)
    return image


def sprinkle(image, box, colour, radius, count):
    for x, y in np.random.default_rng(0).integers(*box, (count, 2)).tolist():
        cv2.circle(image, (x, y), radius, colour, -1)


@pytest.mark.parametrize("compression", ["jpeg", 33005])
def test_glass_is_skipped_but_pale_sparse_tissue_is_not(tmp_path, monkeypatch, compression):
    image = glass_with_tissue()
    sprinkle(image, (2048, 3072), (205, 195, 210), 2, 1200)
    path = write_svs(tmp_path / "pale.svs", image, mpp=0.5, compression=compression, quality=50)
    assert (2048, 2048) in corners_of(assert_like_plain_tiling(path))

    decoded, decode = set(), slide_tiff._Level._block

    def counting(level, row, column):
        decoded.add((level.size, row, column))
        return decode(level, row, column)

    monkeypatch.setattr(slide_tiff._Level, "_block", counting)
    bag_of(path)
    assert len(decoded) < 0.85 * 20 * 20


@pytest.mark.parametrize("end", [3072, 4608])
def test_tissue_that_the_low_level_does_not_show_is_kept(tmp_path, monkeypatch, end):
    image = glass_with_tissue()
    blank = cv2.resize(image, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
    sprinkle(image, (1024, end), (170, 150, 180), 2, (end - 1024) ** 2 // 900)
    with monkeypatch.context() as patch:
        patch.setattr(cv2, "resize", lambda *args, **options: blank)
        path = write_svs(tmp_path / "hidden.svs", image, mpp=0.5)
    assert corners_of(bag_of(path)) == list(plain_tiles(path))
    assert (2048, 2048) in corners_of(bag_of(path))


def test_a_slide_of_real_tissue_and_glass_matches_the_reference(real_data, tmp_path):
    assert len(assert_like_plain_tiling(make_large_slide(real_data, tmp_path / "a.svs", 5120))) > 30


def test_the_pyramid_gives_nearly_the_same_tiles(tmp_path):
    path = write_svs(tmp_path / "40x.svs", speckle(1024, 2048), mpp=0.25, quality=95)
    exact, quick = bag_of(path), bag_of(path, pyramid=True)
    assert quick.info["slides"][0]["cutter"]["level"] == 1
    assert quick.coords.equals(exact.coords)
    assert np.abs(quick.instances.astype(int) - exact.instances).mean() < 5


def test_no_tissue_is_an_error_with_the_counts(tmp_path):
    path = write_svs(tmp_path / "glass.svs", np.full((600, 800, 3), 240, np.uint8))
    with pytest.raises(InputError, match=r"p1.*glass.svs.*6 whole.*6 readable, 0 passing"):
        bag_of(path, stain="macenko")
    with pytest.raises(InputError, match=r"0 whole.*800 × 600 µm"):
        bag_of(path, tile_um=1000)
    assert len(bag_of(path, min_edges=0)) == 6


def test_absurd_grids_are_refused(tmp_path):
    path = write_svs(tmp_path / "a.svs", speckle(300, 300), mpp=None)
    for mpp in (1e-4, 1e4):
        with pytest.raises(InputError, match="limits"):
            bag_of(path, mpp=mpp)


@pytest.mark.parametrize("start", [0, 2000])
@pytest.mark.parametrize("through_openslide", [False, True])
def test_unreadable_tiles_are_skipped_until_there_are_too_many(
    tmp_path, monkeypatch, start, through_openslide
):
    if through_openslide:
        monkeypatch.setattr("radmil.microscopy.slide_formats.is_directly_readable", lambda _: False)
    path = write_svs(tmp_path / "a.svs", speckle(1024, 1024), block=256)
    whole = bag_of(path).instances
    damage(path, [5], start)
    with pytest.warns(UserWarning, match="1 unreadable"):
        bag = bag_of(path)
    assert bag.info["counts"] == {"whole": 16, "in_region": 16, "unreadable": 1, "kept": 15}
    assert np.array_equal(bag.instances, np.delete(whole, 5, axis=0))
    damage(path, range(6, 12), start)
    with pytest.raises(InputError, match=r"too many unreadable tiles \(7\)"):
        bag_of(path)


def annotation(name, *boxes, kind="annotation"):
    rings = [[[a, b], [c, b], [c, d], [a, d], [a, b]] for a, b, c, d in boxes]
    return {
        "type": "Feature",
        "geometry": {"type": "Polygon", "coordinates": rings},
        "properties": {"objectType": kind, "classification": {"name": name}},
    }


def tile_region(tmp_path, text, **settings):
    (tmp_path / "a.geojson").write_text(text, encoding="utf-8-sig")
    slide = write_svs(tmp_path / "a.svs", speckle(1024, 1024))
    cohort = pd.DataFrame({"slide": [slide], "outline": [tmp_path / "a.geojson"]})
    return SlideTiles("slide", region="outline", **settings).transform(cohort).iloc[0, 0]


def test_regions_have_holes_and_classes(tmp_path):
    features = [
        annotation("Tumor", (0, 0, 768, 768), (300, 300, 500, 500)),
        annotation("Stroma", (768, 768, 1024, 1024)),
        annotation("Tumor", (768, 0, 1024, 256), kind="detection"),
    ]
    text = json.dumps({"type": "FeatureCollection", "features": features})
    bag = tile_region(tmp_path, text, region_class="tumor")
    ring = [(x, y) for y in (0, 256, 512) for x in (0, 256, 512) if (x, y) != (256, 256)]
    assert corners_of(bag) == ring
    assert bag.info["counts"]["in_region"] == 8
    assert corners_of(tile_region(tmp_path, json.dumps(features[1:]))) == [(768, 768)]
    with pytest.raises(InputError, match=r"Tumor, Stroma.*region_class"):
        tile_region(tmp_path, text)
    with pytest.raises(InputError, match="Did you mean 'Tumor'"):
        tile_region(tmp_path, text, region_class="tumour")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "cannot be read as GeoJSON"),
        ("[" * 100_000, "cannot be read as GeoJSON"),
        ("[]", "no outlined areas"),
        (json.dumps(annotation("a", (5000, 5000, 6000, 6000))), "0 in the region"),
    ],
    ids=["broken", "nested", "empty", "elsewhere"],
)
def test_useless_regions_are_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        tile_region(tmp_path, text)
