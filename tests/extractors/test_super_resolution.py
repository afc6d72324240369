import pickle

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter
from scipy.spatial.transform import Rotation
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import radmil
from radmil.core.bag import object_column
from radmil.core.errors import ExtractionError, InputError
from radmil.core.fingerprint import fingerprint
from radmil.extractors import Radiomics, SuperResolution
from radmil.io.scans import load_image

pytest.importorskip("monai")
torch = pytest.importorskip("torch")

from radmil.nn import super_resolution as network  # noqa: E402
from radmil.nn import super_resolution_training as training  # noqa: E402


def scan(voxels, spacing=(0.8, 0.8, 3.0)):
    image = sitk.GetImageFromArray(voxels)
    image.SetSpacing(spacing[: voxels.ndim])
    return image


def discs(seed, shape=(3, 64, 64)):
    rng = np.random.default_rng(seed)
    rows, columns = np.indices(shape[1:])
    voxels = np.full(shape, 100, np.int16)
    for plane in voxels:
        for row, column, radius in rng.uniform([0, 0, 5], [*shape[1:], 16], (8, 3)):
            plane[np.hypot(rows - row, columns - column) < radius] = rng.integers(200, 900)
    return scan(gaussian_filter(voxels, (0, 1, 1)))


def cohort_of(images, **columns):
    index = [f"P{number}" for number in range(len(images))]
    return pd.DataFrame({"t2": object_column(images), **columns}, index)


@pytest.fixture(scope="module")
def fitted():
    return SuperResolution("t2", steps=100).fit(cohort_of([discs(seed) for seed in range(4)]))


def upscaled(model, image):
    return load_image(model.transform(cohort_of([image]))["t2"].iloc[0])


def test_beats_bicubic_and_its_own_starting_point_on_held_out_scans(fitted):
    held_out = cohort_of([discs(seed) for seed in (10, 11)])
    scores = fitted.quality(held_out)
    silent = fitted.weights_ | {"last.weight": np.zeros_like(fitted.weights_["last.weight"])}
    start = SuperResolution("t2", weights=silent).quality(held_out)
    assert (scores.psnr > start.psnr + 0.3).all() and (start.psnr > scores.psnr_bicubic).all()
    assert (scores.ssim > scores.ssim_bicubic).all()


@given(
    st.tuples(st.integers(2, 3), st.integers(2, 20), st.integers(2, 20)),
    st.sampled_from([1e-3, 1, 4000]),
    st.sampled_from([0, -0.5, 10]),
    st.integers(0, 99),
)
def test_shrinking_gives_back_the_voxels_and_the_geometry(fitted, shape, span, offset, seed):
    rng = np.random.default_rng(seed)
    image = scan(span * (rng.random(shape) ** 4 + offset))
    image.SetOrigin(rng.normal(0, 100, 3))
    image.SetDirection(Rotation.random(rng=rng).as_matrix().ravel())
    fine = upscaled(fitted, image)
    back = sitk.BinShrink(fine, [4, 4, 1])
    np.testing.assert_allclose(
        sitk.GetArrayFromImage(back), sitk.GetArrayFromImage(image), atol=span * 2e-5
    )
    for part in ("GetOrigin", "GetSpacing", "GetDirection"):
        np.testing.assert_allclose(getattr(back, part)(), getattr(image, part)(), atol=1e-9)
    assert offset < 0 or sitk.GetArrayFromImage(fine).min() >= 0


def test_constant_slices_stay_constant(fitted):
    voxels = sitk.GetArrayFromImage(discs(0))
    voxels[0], voxels[2] = 0, 37
    fine = sitk.GetArrayFromImage(upscaled(fitted, scan(voxels)))
    assert (fine[0] == 0).all() and (fine[2] == 37).all()
    with pytest.raises(InputError, match="constant"):
        SuperResolution("t2").fit(cohort_of([scan(np.ones((2, 8, 8)))]))


@pytest.mark.parametrize("orientation", ["RAS", "SLA", "PIR"])
def test_the_storage_order_does_not_matter(fitted, orientation):
    image = discs(3, (3, 12, 16))
    turned = sitk.DICOMOrient(upscaled(fitted, sitk.DICOMOrient(image, orientation)), "LPS")
    plain = upscaled(fitted, image)
    np.testing.assert_array_equal(sitk.GetArrayFromImage(turned), sitk.GetArrayFromImage(plain))
    np.testing.assert_allclose(turned.GetOrigin(), plain.GetOrigin(), atol=1e-9)


@pytest.mark.parametrize(
    ("shape", "spacing", "size"),
    [
        ((5, 6, 7), (4, 1, 1), (7, 24, 20)),  # sagittal
        ((5, 6, 7), (5, 5, 3), (28, 24, 5)),  # PET, whose slices are thinner than its pixels
        ((5, 6, 7), (1, 1, 1), (28, 24, 5)),
        ((6, 7), (1, 1), (28, 24)),
    ],
)
def test_upscales_within_the_acquired_plane(fitted, shape, spacing, size):
    image = scan(np.random.default_rng(0).random(shape), spacing)
    assert upscaled(fitted, image).GetSize() == size


def test_one_volume_of_several_is_chosen(fitted):
    first, second = discs(0, (2, 8, 8)), discs(1, (2, 8, 8))
    model = SuperResolution("t2", weights=fitted.weights_, volume={"t2": 1})
    chosen = upscaled(model, sitk.JoinSeries([first, second]))
    assert sitk.Hash(chosen) == sitk.Hash(upscaled(fitted, second))


def test_tiles_leave_no_seams(fitted, monkeypatch):
    image = discs(5, (2, 50, 70))
    whole = sitk.GetArrayFromImage(upscaled(fitted, image))
    monkeypatch.setattr(network, "_TILE_PX", 16)
    np.testing.assert_allclose(sitk.GetArrayFromImage(upscaled(fitted, image)), whole, atol=0.01)


def test_scans_past_the_memory_limit_are_computed_when_read(fitted, monkeypatch):
    image = sitk.DICOMOrient(discs(6, (3, 20, 24)), "RPI")
    frugal = SuperResolution("t2", weights=fitted.weights_, memory_gb=0)
    cell, other = frugal.transform(cohort_of([image, discs(7, (3, 20, 24))]))["t2"]
    late, early = load_image(pickle.loads(pickle.dumps(cell))), upscaled(fitted, image)
    np.testing.assert_array_equal(sitk.GetArrayFromImage(late), sitk.GetArrayFromImage(early))
    assert late.IsSameImageGeometryAs(early)
    monkeypatch.setattr(network.Generator, "detail", None)
    assert fingerprint(cell) != fingerprint(other)


def test_stands_first_in_a_pipeline_with_masks_of_the_original_size(fitted, tmp_path):
    fitted.save_weights(tmp_path / "generator.safetensors")
    mask = np.zeros((3, 16, 16), np.uint8)
    mask[:, 4:12, 4:12] = 1
    X = cohort_of(
        [discs(seed, mask.shape) for seed in range(2)], mask=object_column([scan(mask)] * 2), age=50
    )
    params = {"featureClass": {"firstorder": ["Mean"], "shape": ["VoxelVolume"]}}
    radiomics = Radiomics("t2", "mask", params=params)
    model = radmil.make_pipeline(
        SuperResolution("t2", weights=tmp_path / "generator.safetensors"), clone(radiomics)
    )
    features = model.fit(X).transform(X.drop(columns="age"))
    pd.testing.assert_frame_equal(features, radiomics.transform(X), rtol=1e-5)
    assert X["t2"].iloc[0].GetSize() == (16, 16, 3)


def test_training_repeats_and_is_cached_by_the_training_scans(empty_cache, monkeypatch):
    X = cohort_of([discs(seed) for seed in range(3)])
    model = SuperResolution("t2", steps=2)
    state = torch.get_rng_state()
    first = clone(model).fit(X).weights_
    assert torch.equal(state, torch.get_rng_state())
    assert fingerprint(clone(model).set_params(cache=False).fit(X).weights_) == fingerprint(first)
    assert fingerprint(clone(model).fit(X[:2]).weights_) != fingerprint(first)
    plain = clone(model).set_params(adversarial_weight=0).fit(X).weights_
    assert fingerprint(plain) != fingerprint(first)
    monkeypatch.setattr(training, "train_generator", None)
    np.testing.assert_equal(clone(model).fit(X).weights_, first)


def test_bad_input_is_named(fitted, tmp_path):
    X = cohort_of([discs(0), "missing.nii.gz", scan(np.full((2, 8, 8), np.nan))])
    for call in (fitted.transform, clone(fitted).fit):
        with pytest.raises(ExtractionError, match=r"(?s)P1.*does not exist.*P2.*NaN"):
            call(X)
    with pytest.raises(NotFittedError):
        clone(fitted).transform(X)
    with pytest.raises(InputError, match="not the weights of a 2× generator"):
        SuperResolution("t2", 2, fitted.weights_).fit(X)
    (tmp_path / "notes.txt").write_text("no weights here")
    for name in ("notes.txt", "absent"):
        with pytest.raises(InputError, match="cannot be read"):
            SuperResolution("t2", weights=tmp_path / name).fit(X)
    for wrong in ({"scale": 1}, {"scale": 2.5}, {"steps": 0}, {"adversarial_weight": -1}):
        with pytest.raises(InputError, match=next(iter(wrong))):
            SuperResolution("t2", **wrong).fit(X)
