import sys
import types

import numpy as np
import pytest
import scipy.special
import SimpleITK as sitk
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import ndimage

from radmil.radiomics.feature_names import FEATURES, ONLY_BY_NAME
from radmil.radiomics.presets import PRESETS
from tests.radiomics.oracle import differences, ours, theirs, theirs_for_rings
from tests.radiomics.scans import as_image, blob_scan

pytestmark = pytest.mark.filterwarnings("ignore")

ALL_FILTERS = {
    **{name: {} for name in ("Original", "Wavelet", "Square", "SquareRoot", "Logarithm")},
    **{"Exponential": {}, "Gradient": {}, "LoG": {"sigma": [1, 2.5]}},
}
ONE_MM = {"resampledPixelSpacing": [1, 1, 1]}
SETTINGS = {
    "plain": {},
    "pre-crop": {"preCrop": True, "padDistance": 3},
    "bin count": {"binCount": 16, "normalize": True},
    "resampled": {**ONE_MM, "binWidth": 20},
    "linear": {"resampledPixelSpacing": [2, 2, 0], "interpolator": "sitkLinear"},
    "outliers": {"normalize": True, "removeOutliers": 1.5, "normalizeScale": 50, "binWidth": 10},
    "absolute range": {"resegmentRange": [60, 170]},
    "relative range": {"resegmentRange": [0.3], "resegmentMode": "relative"},
    "sigma range": {"resegmentRange": [-1, 1], "resegmentMode": "sigma", "resegmentShape": True},
    "axial": {"force2D": True},
    "sagittal": {"force2D": True, "force2Ddimension": 2},
    "distances": {"distances": [1, 2], "gldm_a": 1},
    "far only": {"distances": [3]},
    "asymmetric": {"symmetricalGLCM": False, "voxelArrayShift": 50},
    "two levels": {"wavelet": "db2", "level": 2, "start_level": 1, "gradientUseSpacing": False},
    **{norm: {"weightingNorm": norm} for norm in ("euclidean", "manhattan", "infinity")},
    "no weighting": {"weightingNorm": "no_weighting"},
}


def sarcoma(real_data, patient, modality):
    stem = real_data / "sarcoma" / "images" / f"{patient}_{modality}"
    return sitk.ReadImage(f"{stem}.nii.gz"), sitk.ReadImage(f"{stem}_mask.nii.gz") > 0


def preset(name):
    return {key: value for key, value in PRESETS[name].items() if key != "featureClass"}


def assert_equal_to_pyradiomics(image, mask, params):
    assert differences(ours(image, mask, params)["tumor"], theirs(image, mask, params)) == {}


@pytest.mark.parametrize(
    ("setting", "dtype"),
    [(name, (np.int16, np.float32, np.float64)[at % 3]) for at, name in enumerate(SETTINGS)],
)
def test_every_setting_and_filter(setting, dtype):
    classes = dict.fromkeys(family for family in FEATURES if family != "shape2D")
    params = {"setting": SETTINGS[setting], "imageType": ALL_FILTERS, "featureClass": classes}
    assert_equal_to_pyradiomics(*blob_scan(dtype=dtype), params)


@pytest.mark.parametrize("dtype", [np.int16, np.float32, np.float64])
@pytest.mark.parametrize("spacing", [(0.9, 1.1, 2.3), (1, 1, 3), (0.5, 0.5, 2.5)])
def test_resampling_whole_numbers_also_onto_the_old_grid_points(dtype, spacing):
    image, mask = blob_scan(shape=(9, 30, 28), spacing=spacing)
    image = as_image(sitk.GetArrayFromImage(image).astype(dtype), spacing)
    assert_equal_to_pyradiomics(image, mask, {"setting": {**ONE_MM, "binWidth": 5}})


def test_settings_of_one_image_type_and_features_by_name():
    params = {
        "imageType": {"Original": {"binWidth": 5}, "Wavelet": {"binCount": 8, "force2D": True}},
        "featureClass": {
            "glcm": ["MCC", "Contrast"],
            "glszm": [],
            **{family: list(ONLY_BY_NAME[family]) for family in ("shape", "firstorder")},
        },
    }
    assert_equal_to_pyradiomics(*blob_scan(), params)


@pytest.mark.parametrize("setting", [{}, {"resampledPixelSpacing": [0.7, 0.7]}])
def test_two_dimensional_images(setting):
    classes = dict.fromkeys(FEATURES) | {"shape2D": list(FEATURES["shape2D"])}
    params = {"setting": setting, "imageType": ALL_FILTERS, "featureClass": classes}
    assert_equal_to_pyradiomics(*blob_scan(shape=(41, 36), spacing=(0.8, 1.3)), params)


def test_a_single_slice_of_a_volume():
    image, mask = blob_scan()
    mask[:, :, :7] = 0
    mask[:, :, 8:] = 0
    params = {"setting": {**ONE_MM, "force2D": True}, "featureClass": dict.fromkeys(FEATURES)}
    assert_equal_to_pyradiomics(image, mask, params)


@pytest.mark.parametrize("dtype", [np.int16, np.float64])
def test_local_binary_patterns(dtype, monkeypatch):
    pytest.importorskip("trimesh")
    # PyRadiomics imports two names that SciPy has since moved.
    moved = types.SimpleNamespace(map_coordinates=ndimage.map_coordinates)
    monkeypatch.setitem(sys.modules, "scipy.ndimage.interpolation", moved)

    def sph_harm(order, degree, azimuth, polar):
        return scipy.special.sph_harm_y(degree, order, np.abs(polar), azimuth)

    if not hasattr(scipy.special, "sph_harm"):
        monkeypatch.setattr(scipy.special, "sph_harm", sph_harm, raising=False)
    params = {"setting": {"binWidth": 0.7}, "imageType": {"LBP2D": {}, "LBP3D": {}}}
    assert_equal_to_pyradiomics(*blob_scan(dtype=dtype), params)


@given(
    seed=st.integers(0, 2**16),
    shape=st.tuples(st.integers(1, 7), st.integers(4, 9), st.integers(4, 9)),
    filled=st.floats(0.3, 1),
    levels=st.integers(1, 12),
)
def test_random_masks_with_holes_and_islands(seed, shape, filled, levels):
    rng = np.random.default_rng(seed)
    mask = np.pad(rng.random(shape) < filled, 1)
    assume(mask.sum() > 9)
    voxels = rng.integers(0, levels, mask.shape).astype(np.int32) ** 2 - 7
    image, mask = (as_image(array, (0.7, 1.2, 3)) for array in (voxels, mask))
    params = {"setting": {"binWidth": 3}}
    # The root of a zero eigenvalue is rounding noise of 1e-8.
    found = differences(ours(image, mask, params)["tumor"], theirs(image, mask, params), 1e-7)
    assert found == {}


@pytest.mark.parametrize(
    ("patient", "modality", "params"),
    [
        ("STS_019", "t1", preset("mr")),
        ("STS_025", "t1", preset("ct")),
        ("STS_024", "t1", preset("default")),
        ("STS_019", "pet", preset("pet")),
        ("STS_001", "pet", {"setting": {"binWidth": 0.5}, "imageType": ALL_FILTERS}),
        ("STS_013", "pet", {"setting": {"resampledPixelSpacing": [3, 3, 3]}}),
    ],
)
def test_sarcoma_tumours(real_data, patient, modality, params):
    assert_equal_to_pyradiomics(*sarcoma(real_data, patient, modality), params)


@pytest.mark.parametrize(("modality", "name", "ring"), [("t1", "mr", 2), ("pet", "pet", 7)])
def test_sarcoma_rings(real_data, modality, name, ring):
    scan = sarcoma(real_data, "STS_019", modality)
    found = ours(*scan, preset(name), rings_mm=[1, ring])[f"ring{ring}mm"]
    (expected,) = theirs_for_rings(*scan, preset(name), [ring]).values()
    assert differences(found, expected) == {}
