import numpy as np
import pytest
from PIL import Image

tifffile = pytest.importorskip("tifffile")
cv2 = pytest.importorskip("cv2")

from radmil.core.errors import InputError  # noqa: E402
from radmil.microscopy.multiphoton import read_fields  # noqa: E402

PLANES = np.random.default_rng(0).integers(60000, size=(3, 20, 30), dtype=np.uint16)
BOTH = {"tpef": None, "shg": None}
SHG = {"shg": None}


@pytest.fixture
def tiff(tmp_path):
    def write(pixels, **options):
        tifffile.imwrite(tmp_path / "field.TIF", pixels, **options)
        return tmp_path / "field.TIF"

    return write


def pixels_of(*args, **options):
    return np.array([field.pixels for field in read_fields(*args, **options)])


def ome(**metadata):
    return {"ome": True, "photometric": "minisblack", "metadata": metadata}


@pytest.mark.parametrize(
    "options",
    [
        ome(PhysicalSizeX=0.5, PhysicalSizeY=0.25),
        ome(PhysicalSizeX=500, PhysicalSizeXUnit="nm", PhysicalSizeY=0.25, PhysicalSizeYUnit="µm"),
        {"imagej": True, "resolution": (2, 4), "metadata": {"unit": "micron"}},
        {"imagej": True, "resolution": (2, 4), "metadata": {"unit": "\\u00B5m"}},
        {"resolution": (20000, 40000), "resolutionunit": "centimeter"},
        {"resolution": (50800, 101600), "resolutionunit": "inch", "byteorder": ">"},
    ],
)
def test_pixel_size_is_read(tiff, options):
    (field,) = read_fields(tiff(PLANES[0], **options), SHG)
    assert field.pixel_um == pytest.approx((0.5, 0.25))
    assert np.array_equal(field.pixels, PLANES[0])
    assert field.resampled(0.5).pixels.shape == (10, 30)


@pytest.mark.parametrize(
    "options",
    [{}, ome(), {"imagej": True}, {"resolution": (300, 300), "resolutionunit": "inch"}],
)
def test_pixel_size_is_never_guessed(tiff, options):
    with pytest.raises(InputError, match=r"field.TIF.*pixel size.*mpp="):
        read_fields(tiff(PLANES[0], **options), SHG)


@pytest.mark.parametrize(
    "options",
    [
        ome(axes="CYX", Channel={"Name": ["SHG 405", "Trans", "tpef"]}),
        {"imagej": True, "metadata": {"axes": "CYX", "Labels": ["SHG 405", "Trans", "tpef"]}},
    ],
)
def test_channels_by_name_or_number(tiff, options):
    path = tiff(PLANES, **options)
    assert np.array_equal(pixels_of(path, BOTH, 1), PLANES[[2, 0]])
    assert np.array_equal(pixels_of(path, {"tpef": "trans", "shg": 2}, 1), PLANES[1:])
    with pytest.raises(InputError, match="Did you mean 'Trans'"):
        read_fields(path, {"shg": "Transm"}, 1)
    with pytest.raises(InputError, match="0 to 2"):
        read_fields(path, {"shg": 3}, 1)


def test_rgb_is_green_tpef_and_red_shg(tiff, tmp_path):
    rgb = np.moveaxis(PLANES, 0, -1)
    cv2.imwrite(tmp_path / "deep.png", rgb[..., ::-1])
    for source in (tiff(rgb), tmp_path / "deep.png", rgb):
        assert np.array_equal(pixels_of(source, BOTH, 1), PLANES[[1, 0]])
    Image.fromarray((rgb >> 8).astype(np.uint8)).convert("RGBA").save(tmp_path / "alpha.png")
    assert np.array_equal(pixels_of(tmp_path / "alpha.png", BOTH, 1), PLANES[[1, 0]] >> 8)


def test_another_colour_must_be_named(tiff):
    path = tiff(np.moveaxis(PLANES, 0, -1) * np.uint16([0, 1, 0]))
    with pytest.raises(InputError, match="nothing in red"):
        read_fields(path, SHG, 1)
    assert np.array_equal(pixels_of(path, {"shg": "Green"}, 1), PLANES[[1]])


def test_one_grey_image_is_not_two_modalities(tiff):
    for pixels in (PLANES[0], np.dstack([PLANES[0]] * 3)):
        assert np.array_equal(pixels_of(tiff(pixels), SHG, 1), PLANES[:1])
        with pytest.raises(InputError, match="would both be channel 0"):
            read_fields(tiff(pixels), BOTH, 1)


def test_an_unnamed_axis_needs_a_choice(tiff):
    path = tiff(PLANES[:2])
    with pytest.raises(InputError, match=r"ambiguous.*axes="):
        read_fields(path, BOTH, 1)
    with pytest.raises(InputError, match="does not say which is TPEF"):
        read_fields(path, BOTH, 1, axes="cyx")
    assert np.array_equal(pixels_of(path, {"tpef": 1, "shg": 0}, 1), PLANES[[1, 0]])


def test_a_depth_stack_is_not_taken_for_channels(tiff):
    path = tiff(PLANES, **ome(axes="ZYX"))
    with pytest.raises(InputError, match="project="):
        read_fields(path, {"shg": 1}, 1)
    assert np.array_equal(pixels_of(path, SHG, 1, project="max")[0], PLANES.max(axis=0))


def test_a_real_stack(real_data):
    path = real_data / "collagen" / "shg_pl_stack.tif"
    with pytest.raises(InputError, match="ambiguous"):
        read_fields(path, {"shg": 0}, 1, project="mean")
    found = pixels_of(path, {"tpef": 1, "shg": 0}, 1, axes="CTYX", project="mean")
    np.testing.assert_allclose(found, tifffile.imread(path).mean(axis=1)[[1, 0]], rtol=1e-6)


def test_separate_images_are_not_dropped(tiff):
    tiff(PLANES[0])
    with pytest.raises(InputError, match="2 separate images"):
        read_fields(tiff(PLANES[1], append=True), SHG, 1)


def test_bad_files_are_named(tiff, tmp_path):
    path = tiff(PLANES[0], compression="zlib")
    path.write_bytes(path.read_bytes()[:-600])
    (tmp_path / "text.png").write_text("not an image")
    (tmp_path / "empty.png").touch()
    for bad in (path, tmp_path / "text.png", tmp_path / "empty.png", tmp_path / "absent.tif"):
        with pytest.raises(InputError, match=bad.name):
            read_fields(bad, SHG, 1)
    with pytest.raises(InputError, match="not finite"):
        read_fields(tiff(np.full((5, 5), np.nan)), SHG, 1)


def test_a_pixel_size_in_the_wrong_unit_is_refused():
    with pytest.raises(InputError, match="Check its pixel size"):
        read_fields(np.zeros((512, 512), np.uint8), SHG, 830)[0].resampled(0.83)
