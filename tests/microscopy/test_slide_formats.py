import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

pytest.importorskip("openslide")

import tifffile
from PIL import Image

from radmil.core.errors import InputError
from radmil.microscopy.slide_formats import open_slide
from radmil.microscopy.slide_pictures import slide_overview
from tests.slide_files import bag_of, speckle, write_svs

IMAGE = speckle(150, 200)
PLANES = IMAGE.transpose(2, 0, 1)
TIFFS = {
    "raw": (IMAGE, {}),
    "big-endian 16-bit": (IMAGE.astype(np.uint16) * 257, {"byteorder": ">"}),
    "strips": (IMAGE, {"compression": "lzw", "predictor": True, "rowsperstrip": 7}),
    "tiles": (IMAGE, {"compression": "zlib", "tile": (48, 64)}),
    "raw tiles": (IMAGE, {"tile": (48, 64)}),
    "raw planes": (PLANES, {"photometric": "rgb", "planarconfig": "separate"}),
    "tiled planes": (PLANES, {"photometric": "rgb", "planarconfig": "separate", "tile": (32, 32)}),
    "ome channels": (PLANES, {"ome": True, "photometric": "minisblack", "tile": (32, 32)}),
    "opaque": (np.dstack([IMAGE, np.full((150, 200), 255, np.uint8)]), {"photometric": "rgb"}),
}


@pytest.fixture(scope="module", params=[*TIFFS, "png"])
def slide(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("slides") / "slide"
    if request.param == "png":
        Image.fromarray(IMAGE).save(path, "png")
    else:
        tifffile.imwrite(path, TIFFS[request.param][0], **TIFFS[request.param][1])
    with open_slide(path) as opened:
        yield opened


@given(st.integers(0, 199), st.integers(0, 149), st.integers(1, 200), st.integers(1, 150))
def test_any_box_of_any_layout_is_read(slide, x, y, width, height):
    expected = IMAGE[y : y + height, x : x + width]
    assert np.array_equal(slide.read(0, x, y, *expected.shape[1::-1]), expected)


def test_ome_pyramid_with_its_pixel_size(tmp_path):
    image, path = speckle(512, 768), tmp_path / "a.ome.tif"
    size = {"PhysicalSizeX": 500, "PhysicalSizeXUnit": "nm", "PhysicalSizeY": 1.0}
    with tifffile.TiffWriter(path) as file:
        file.write(image, tile=(128, 128), compression="jpeg", subifds=1, metadata=size)
        file.write(image[::2, ::2], tile=(128, 128), compression="jpeg", subfiletype=1)
        file.write(image[:300, :300], metadata={"Name": "label"})
    with open_slide(path) as slide:
        assert (slide.levels, slide.mpp) == ([(768, 512), (384, 256)], (0.5, 1.0))
        assert np.array_equal(slide.read(0, 0, 0, 768, 512), tifffile.imread(path))
    assert bag_of(path).coords[["x_um", "y_um"]].to_numpy().tolist() == [[0, 0], [0, 256]]


@pytest.mark.parametrize(
    ("options", "mpp"),
    [
        ({"resolution": (20_000, 20_000), "resolutionunit": "centimeter"}, (0.5, 0.5)),
        ({"resolution": (4, 4), "imagej": True, "metadata": {"unit": "um"}}, (0.25, 0.25)),
        ({"resolution": (72, 72), "resolutionunit": "inch", "tile": (64, 64)}, None),
        ({"resolution": (300, 300), "resolutionunit": "inch"}, None),
        ({"ome": True}, None),
        ({}, None),
    ],
)
def test_a_printing_resolution_is_not_a_pixel_size(tmp_path, options, mpp):
    tifffile.imwrite(tmp_path / "a.tif", IMAGE, **options)
    with open_slide(tmp_path / "a.tif") as slide:
        assert slide.mpp == mpp


@pytest.mark.parametrize("name", ["a.png", "a.tif", "openslide.tif"])
def test_transparent_regions_are_glass(tmp_path, monkeypatch, name):
    image = np.dstack([speckle(256, 512), np.full((256, 512), 255, np.uint8)])
    image[:, 200:, 3] = 0
    if name == "a.png":
        Image.fromarray(image).save(tmp_path / name)
    else:
        tifffile.imwrite(tmp_path / name, image, tile=(64, 64), compression="zlib")
    if name == "openslide.tif":
        monkeypatch.setattr("radmil.microscopy.slide_formats.is_directly_readable", lambda _: False)
    (tile,) = bag_of(tmp_path / name, mpp=1).instances
    assert (tile[:, 190:] == 255).all()


def test_blocks_that_were_not_scanned_are_glass(tmp_path):
    blocks = iter([IMAGE[:64, :64], None])
    tifffile.imwrite(
        tmp_path / "a.tif",
        blocks,
        shape=(64, 128, 3),
        dtype="u1",
        tile=(64, 64),
        compression="zlib",
    )
    with open_slide(tmp_path / "a.tif") as slide:
        assert (slide.read(0, 64, 0, 64, 64) == 255).all()


def test_grey_and_palette_pictures(tmp_path):
    for mode, name in [("L", "a.tif"), ("P", "b.tif"), ("P", "c.png")]:
        picture = Image.fromarray(IMAGE).convert(mode)
        picture.save(tmp_path / name)
        with open_slide(tmp_path / name) as slide:
            assert np.array_equal(slide.read(0, 0, 0, 200, 150), picture.convert("RGB"))


def test_files_that_are_not_one_slide_are_refused(tmp_path):
    (tmp_path / "text.svs").write_text("not a slide")
    whole = write_svs(tmp_path / "whole.svs", IMAGE).read_bytes()
    (tmp_path / "cut.svs").write_bytes(whole[:100])
    tifffile.imwrite(tmp_path / "stack.tif", np.stack([IMAGE] * 5))
    with tifffile.TiffWriter(tmp_path / "scenes.ome.tif") as file:
        file.write(IMAGE)
        file.write(IMAGE[:100])
    for name, message in [
        ("absent.svs", "is not a file"),
        ("text.svs", "cannot be opened"),
        ("cut.svs", "cannot be opened"),
        ("stack.tif", "one plane"),
        ("scenes.ome.tif", "several scans"),
    ]:
        with pytest.raises(InputError, match=f"{name}.*{message}"):
            open_slide(tmp_path / name)


def test_overview_of_a_slide_without_a_pyramid(tmp_path):
    image = speckle(1100, 2200)
    tifffile.imwrite(tmp_path / "a.tif", image)
    expected = Image.fromarray(image).resize((275, 138), Image.Resampling.BOX)
    overview = slide_overview(tmp_path / "a.tif", 275)
    assert np.abs(overview[:120].astype(int) - np.asarray(expected)[:120]).mean() < 12
    assert np.allclose(overview.mean((0, 1)), image.mean((0, 1)), atol=1)
