import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st

from radmil.core.bag import object_column
from radmil.core.errors import ExtractionError, InputError
from radmil.extractors import Slices


def drawn(function, size=(40, 36, 15), spacing=(1.0, 1.5, 3.0), origin=(0, 0, 0), dtype="f4"):
    """An LPS image whose voxels are `function` of their place in mm."""
    x, y, z = (o + s * i for o, s, i in zip(origin, spacing, np.indices(size), strict=True))
    image = sitk.GetImageFromArray(function(x, y, z).T.astype(dtype))
    image.SetSpacing(spacing)
    image.SetOrigin(origin)
    return image


def ball(centre=(20, 27, 21), **grid):
    def inside(x, y, z):
        return (x - centre[0]) ** 2 + (y - centre[1]) ** 2 + (z - centre[2]) ** 2 <= 9.2**2

    return drawn(inside, dtype="u1", **grid)


def bag_of(images, settings=None, **cells):
    X = pd.DataFrame({name: object_column([cell]) for name, cell in cells.items()}, ["P1"])
    extractor = Slices(images, **{"size_px": 32, "margin_mm": 4, "cache": False} | (settings or {}))
    return extractor.transform(X).iloc[0, 0]


def test_takes_the_largest_slice_and_the_papers_neighbours():
    bag = bag_of("a", a=drawn(lambda x, y, z: z), a_mask=ball())
    assert bag.shape == (7, 32, 32, 3) and bag.instances.dtype == np.uint8
    assert bag.coords["z_mm"].tolist() == [9, 15, 18, 21, 24, 27, 33]
    expected = 255 * (bag.coords["z_mm"].to_numpy() - 9) / 24
    assert np.abs(bag.instances - expected[:, None, None, None]).max() <= 0.5


def test_repeats_the_last_slice_past_the_end():
    bag = bag_of("a", a=drawn(lambda x, y, z: z), a_mask=ball((20, 27, 3)))
    assert bag.coords["z_mm"].tolist() == [0, 0, 0, 3, 6, 9, 15]


def test_front_is_up_left_is_right_and_the_third_channel_is_the_mean():
    left, back = drawn(lambda x, y, z: x), drawn(lambda x, y, z: y)
    pixels = bag_of({"a": "m", "b": "m"}, a=left, b=back, m=ball()).instances[3].astype(float)
    ramp = np.broadcast_to(np.linspace(0, 255, 32), (32, 32))
    np.testing.assert_allclose(pixels, np.dstack([ramp, ramp.T, (ramp + ramp.T) / 2]), atol=0.51)


def test_three_sequences_get_a_channel_each():
    planes = {name: drawn(lambda *place, at=at: place[at]) for at, name in enumerate("abc")}
    pixels = bag_of(dict.fromkeys("abc", "m"), m=ball(), **planes).instances
    assert [np.ptp(pixels[..., 2], axis=axis).max() for axis in range(3)] == [255, 0, 0]


def test_the_margin_is_in_millimetres_and_pixels_are_square():
    bag = bag_of("a", {"size_px": 110, "margin_mm": 4}, a=ball(), a_mask=ball())
    assert bag.info["edge_mm"] == {"a": 19.5 + 8}
    tumor = bag.instances[3, ..., 0] > 127
    assert tumor.any(axis=0).sum() / 4 == pytest.approx(19, abs=0.5)
    assert tumor.any(axis=1).sum() / 4 == pytest.approx(19.5, abs=0.5)


@given(st.permutations(["LR", "PA", "SI"]), st.lists(st.integers(0, 1), min_size=3, max_size=3))
def test_the_storage_order_does_not_matter(axes, flips):
    orientation = "".join(axis[flip] for axis, flip in zip(axes, flips, strict=True))
    image = drawn(lambda x, y, z: np.random.default_rng(0).random(x.shape))
    mask = ball((18, 24, 22.5))  # two slices tie for the largest
    turned = bag_of("a", a=sitk.DICOMOrient(image, orientation), a_mask=mask)
    plain = bag_of("a", a=image, a_mask=sitk.DICOMOrient(mask, "RAI"))
    np.testing.assert_allclose(turned.instances, plain.instances, atol=1)


@pytest.mark.parametrize("masks", [{"a": "m", "b": "m"}, {"b": "copy", "a": "m"}])
def test_sequences_that_share_a_mask_are_aligned_in_physical_space(masks):
    def slope(x, y, z):
        return x + 2 * y - z

    coarse = drawn(slope, size=(20, 22, 14), spacing=(3, 3, 5), origin=(-7, -4, -6))
    cells = {"a": drawn(slope), "b": sitk.DICOMOrient(coarse, "ASR"), "m": ball(), "copy": ball()}
    pixels = bag_of(masks, **cells).instances
    np.testing.assert_allclose(pixels[..., 0], pixels[..., 1], atol=1)


def test_sequences_with_their_own_masks_are_cropped_about_their_own():
    far = ball((514, 321, -188), origin=(500, 300, -200))
    pixels = bag_of(["a", "b"], a=ball(), a_mask=ball(), b=far, b_mask=far).instances
    assert pixels[3, 16, 16, 1] == 255
    np.testing.assert_allclose(pixels[..., 0], pixels[..., 1], atol=1)


def test_flat_images_2d_images_and_the_scans_edge():
    assert not bag_of("a", a=drawn(lambda x, y, z: 0 * x + 5), a_mask=ball()).instances.any()
    image = drawn(lambda x, y, z: 500 + y)
    flat = bag_of("a", a=image[:, :, 7], a_mask=ball()[:, :, 7]).instances
    assert (flat == flat[0]).all() and flat.max() == 255
    wide = bag_of("a", {"margin_mm": 30}, a=image, a_mask=ball()).instances[3, ..., 0]
    assert not wide[:, 0].any() and int(wide[16, 16]) == pytest.approx(133, abs=8)


def test_an_encoder_gives_the_images_vectors():
    pytest.importorskip("timm")
    from radmil.nn.encoder_frozen import frozen_encoder

    encoder = {"test_resnet": {"weights": "random", "input_px": 32}}
    cells = {"a": drawn(lambda x, y, z: x * z), "a_mask": ball()}
    vectors = bag_of("a", {"encoder": encoder, "cache": True}, **cells).instances
    np.testing.assert_allclose(vectors, frozen_encoder(encoder)(bag_of("a", **cells).instances))


def test_real_t2_and_adc_on_different_oblique_grids(real_data):
    folder = real_data / "volumes" / "prostate"
    cells = {
        "t2": folder / "t2",
        "adc": folder / "adc",
        "m": folder / "masks/lesion_human_expert_original.nii.gz",
    }
    bag = bag_of({"adc": "m", "t2": "m"}, {"margin_mm": 10}, **cells)
    adc = bag.instances[3, ..., 0]
    assert adc[13:19, 13:19].mean() < 0.8 * adc.mean()  # a cancer is dark on ADC


def test_one_volume_of_several_is_chosen():
    plain = drawn(lambda x, y, z: x * y)
    series = sitk.JoinSeries([drawn(lambda x, y, z: z), plain])
    chosen = bag_of("a", {"volume": {"a": 1}}, a=series, a_mask=ball())
    np.testing.assert_array_equal(chosen.instances, bag_of("a", a=plain, a_mask=ball()).instances)


def test_bad_input_is_named():
    hole = drawn(lambda x, y, z: np.where((x == 9) & (y == 15), np.nan, x))
    with pytest.raises(ExtractionError, match=r"P1.*NaN"):
        bag_of("a", a=hole, a_mask=ball())
    with pytest.raises(InputError, match="three channels"):
        bag_of(dict.fromkeys("abcd", "m"), **dict.fromkeys("abcdm", ball()))
    for wrong in ({"offsets": []}, {"offsets": [0.5]}, {"margin_mm": -1}, {"size_px": 10**6}):
        with pytest.raises(InputError, match=next(iter(wrong))):
            bag_of("a", wrong, a=ball(), a_mask=ball())
