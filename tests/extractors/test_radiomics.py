import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler

import radmil
from radmil.extractors import Radiomics
from tests.radiomics.scans import as_image, blob_scan

VOLUME = {"featureClass": {"shape": ["VoxelVolume"]}}


def cohort_of(image, mask, **others):
    cells = {"t2": image, "t2_mask": mask, **others}
    columns = {name: np.fromiter([cell], dtype=object) for name, cell in cells.items()}
    return pd.DataFrame(columns, index=["0042"])


def features(cohort, **options):
    return Radiomics("t2", cache=False, **options).fit_transform(cohort).iloc[0]


def test_columns_name_image_region_and_feature():
    found = features(cohort_of(*blob_scan()), rings_mm=[3], shells_mm=[(1, 2.5)], params="mr")
    assert len(found) == 3 * (14 + 12 * 93)
    assert np.isfinite(found).all()
    assert {
        "t2_tumor_original_glcm_Contrast",
        "t2_ring3mm_wavelet-LLH_firstorder_Mean",
        "t2_shell1to2.5mm_log-sigma-3-0-mm-3D_ngtdm_Strength",
    } <= set(found.index)


def test_a_region_does_not_depend_on_the_others_asked_for():
    cohort = cohort_of(*blob_scan(shape=(22, 60, 56)))
    filters = {"Wavelet": {}, "LoG": {"sigma": [3]}, "Exponential": {}, "Gradient": {}}
    params = {"setting": {"resampledPixelSpacing": [1, 1, 1]}, "imageType": filters}
    together = features(cohort, rings_mm=[1, 2, 5, 8], params=params)
    for options in ({}, {"rings_mm": [2], "tumor": False}, {"rings_mm": [8]}):
        alone = features(cohort, params=params, **options)
        pd.testing.assert_series_equal(alone, together[alone.index], check_exact=True)


@given(
    spacing=st.tuples(st.floats(0.6, 1.5), st.floats(0.6, 1.5), st.floats(1, 7)),
    inner=st.floats(0, 3),
    width=st.floats(1.6, 5),
)
def test_rings_and_shells_are_measured_in_millimetres(spacing, inner, width):
    image, mask = blob_scan(shape=(9, 20, 20), spacing=spacing)
    tumor = sitk.GetArrayFromImage(mask) > 0
    outside, inside = (np.argwhere(part) * spacing[::-1] for part in (~tumor, tumor))
    distance = cdist(outside, inside).min(axis=1) / (1 + 1e-6)
    outer = inner + width
    found = features(
        cohort_of(image, mask), rings_mm=[outer], shells_mm=[(inner, outer)], params=VOLUME
    )
    expected = [
        tumor.sum(),
        (distance <= outer).sum(),
        ((distance > inner) & (distance <= outer)).sum(),
    ]
    np.testing.assert_allclose(found / np.prod(spacing), expected)


def test_rings_stay_within_the_organ_and_the_tumour_does_not():
    image, mask = blob_scan(spacing=(1, 1, 1))
    mask = sitk.Or(mask, as_image(sitk.GetArrayFromImage(mask)[:, ::-1] > 0, (1, 1, 1)))
    half = np.zeros(image.GetSize()[::-1], dtype=bool)
    half[:, :15] = True
    cohort = cohort_of(image, mask, organ=as_image(half, (1, 1, 1)))
    free = features(cohort, rings_mm=[2], params=VOLUME)
    limited = features(cohort, rings_mm=[2], params=VOLUME, organ_mask="organ")
    assert list(limited) == [free.iloc[0], free.iloc[1] / 2]


def test_a_ring_takes_no_voxel_from_beyond_the_scan():
    image, mask = blob_scan(shape=(5, 30, 28), spacing=(1, 1, 3.27))
    cohort = cohort_of(image + 5000, mask)
    assert features(cohort, rings_mm=[10])["t2_ring10mm_original_firstorder_Minimum"] > 4000


@pytest.mark.parametrize("scale", [1e-3, 1e4])
def test_the_default_suits_any_intensity_scale(scale):
    image, mask = blob_scan(dtype=np.float64)
    plain, scaled = (features(cohort_of(image * by, mask)).filter(like="_gl") for by in (1, scale))
    np.testing.assert_allclose(scaled, plain)
    assert plain["t2_tumor_original_glcm_JointEntropy"] > 5


@pytest.mark.parametrize("preset", [None, "mr", "ct", "pet"])
def test_presets_do_not_depend_on_the_pixel_type(preset):
    image, mask = blob_scan(dtype=np.int16)
    whole, floating = (
        features(cohort_of(scan, mask), params=preset)
        for scan in (image, sitk.Cast(image, sitk.sitkFloat32))
    )
    np.testing.assert_allclose(whole, floating, rtol=1e-9)


def test_presets_take_two_dimensional_images():
    found = features(cohort_of(*blob_scan(shape=(40, 40), spacing=(0.8, 0.8))), params="mr")
    assert {"t2_tumor_original_shape2D_Perimeter", "t2_tumor_wavelet-HH_glcm_Id"} <= set(
        found.index
    )


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
def test_files_give_the_features_of_images_in_memory(tmp_path, suffix):
    image, mask = blob_scan(spacing=(0.75, 0.75, 2.25))
    paths = [str(tmp_path / f"{name}{suffix}") for name in ("image", "mask")]
    sitk.WriteImage(image, paths[0])
    sitk.WriteImage(mask * 255, paths[1])
    params = {"setting": {"label": 1}}
    expected = features(cohort_of(image, mask), params=params)
    pd.testing.assert_series_equal(features(cohort_of(*paths), params=params), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rings_mm": [0.5], "params": {}}, "ring0.5mm is empty: no voxel of 0.9 × 1.1 × 2.3 mm"),
        ({"params": {"setting": {"binWidth": 0.001}}}, "grey levels.*larger binWidth"),
        ({"params": {"setting": {"resampledPixelSpacing": [0.001] * 3}}}, "needs about .* GB"),
        ({"params": {"setting": {"resampledPixelSpacing": [1, 1]}}}, "Give three values"),
        ({"params": {"setting": {"resegmentRange": [5000]}}}, "Widen the range"),
        ({"params": {"setting": {"minimumROISize": 5000}}}, "minimumROISize"),
        ({"params": {"imageType": {"LoG": {"sigma": [50]}}}}, "LoG with sigma 50"),
        ({"params": {"featureClass": {"shape2D": None}}}, "shape2D needs a 2-D image"),
    ],
)
def test_a_scan_that_cannot_be_measured_names_patient_and_remedy(options, message):
    with pytest.raises(radmil.ExtractionError, match=f"Patient 0042: .*{message}"):
        features(cohort_of(*blob_scan()), **options)


@pytest.mark.parametrize("rings", [[0], [-1], [1000], ["wide"], [float("nan")]])
def test_impossible_rings_are_refused_before_any_patient(rings):
    with pytest.raises(radmil.InputError, match=r"cannot be drawn|takes distances"):
        features(cohort_of("absent.nii", "absent.nii"), rings_mm=rings)


def test_nan_matters_only_where_it_reaches_a_region():
    image, mask = blob_scan(dtype=np.float32)
    clean = features(cohort_of(image, mask), params={})
    image[0, 0, 0] = float("nan")
    pd.testing.assert_series_equal(features(cohort_of(image, mask), params={}), clean)
    for params in ("mr", {"imageType": {"LoG": {"sigma": [1]}}}):
        with pytest.raises(radmil.ExtractionError, match="NaN"):
            features(cohort_of(image, mask), params=params)


def test_one_grey_level_gives_the_flat_values_and_the_remedy():
    image, mask = blob_scan(dtype=np.float32)
    with pytest.warns(UserWarning, match="one grey level.*smaller binWidth"):
        found = features(cohort_of(image / 100 + 5, mask), params={})
    assert found["t2_tumor_original_glcm_Correlation"] == 1
    assert found["t2_tumor_original_ngtdm_Coarseness"] == 1e6


def test_a_grid_search_extracts_each_patient_once(empty_cache, monkeypatch):
    cohort = pd.concat([cohort_of(*blob_scan(seed)) for seed in range(10)], ignore_index=True)
    extracted, extract = [], Radiomics.extract
    monkeypatch.setattr(
        Radiomics, "extract", lambda self, row: extracted.append(row.name) or extract(self, row)
    )
    model = radmil.make_pipeline(Radiomics("t2"), StandardScaler(), LogisticRegression())
    GridSearchCV(model, {"logisticregression__C": [0.1, 1]}, cv=5).fit(cohort, [0, 1] * 5)
    assert sorted(extracted) == list("0123456789")


def test_editing_the_parameter_file_is_noticed(tmp_path, empty_cache):
    cohort, path = cohort_of(*blob_scan()), tmp_path / "params.yaml"
    entropies = []
    for count in (2, 8):
        path.write_text(f"setting: {{binCount: {count}}}\nfeatureClass: {{firstorder: [Entropy]}}")
        entropies.append(Radiomics("t2", params=path).fit_transform(cohort).iloc[0, 0])
    assert entropies[0] <= 1 < 2 < entropies[1]
