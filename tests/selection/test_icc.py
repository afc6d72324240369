import shutil

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st

from radmil.core.errors import InputError
from radmil.datasets import make_rectal_cohort
from radmil.extractors import Radiomics
from radmil.extractors.base import Extractor
from radmil.io.mask_perturbation import perturbed_mask
from radmil.selection.icc import ICCFilter

PARAMS = {"featureClass": {"firstorder": ["Median", "Minimum"]}}


class Reading(Extractor):
    """Takes a number for a mask, so that the agreement is known."""

    cache = False

    def __init__(self, mask="first"):
        self.mask = mask

    def extract(self, patient):
        value = patient[self.mask]
        features = {"whole": value // 1, "fraction": value % 1, "flat": 1}
        return {f"{self.mask}_{name}": feature for name, feature in features.items()}


@pytest.fixture
def readings():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(np.arange(30)[:, None] + rng.random((30, 2)), columns=["first", "second"])
    X.loc[20:, "second"] = np.nan
    return X


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    return make_rectal_cohort(tmp_path_factory.mktemp("rectal"), 15)


def test_keeps_the_first_readers_values_of_what_agrees(readings):
    step = ICCFilter(Reading(), second_mask="second")
    kept = step.fit_transform(readings)
    assert list(kept) == list(step.get_feature_names_out()) == ["first_whole"]
    assert kept["first_whole"].tolist() == list(range(30)) and step.n_patients_ == 20
    pd.testing.assert_frame_equal(step.transform(readings[["first"]]), kept)
    assert step.agreement()["icc"].isna().tolist() == [False, False, True]


def test_matches_the_textbook_formula_for_absolute_agreement():
    # Shifted by 2: patients' mean square 20, readers' 10, no error. 20 / (20 + 2 × 10 / 5).
    X = pd.DataFrame({"first": [0.0, 2, 4, 6, 8], "second": [2.0, 4, 6, 8, 10]})
    assert ICCFilter(Reading(), "second").fit(X).icc_[0] == pytest.approx(20 / 24)
    assert ICCFilter(Reading(), "second", kind="ICC3").fit(X).icc_[0] == pytest.approx(1)
    with pytest.warns(UserWarning, match="only the best"):
        assert ICCFilter(Reading(), "second", threshold=0.9).fit_transform(X).shape == (5, 1)


def test_held_out_second_masks_change_nothing(readings):
    step = ICCFilter(Reading(), "second").fit(readings[:10])
    before = step.icc_.copy()
    assert list(step.transform(readings[10:].assign(second=0.0))) == ["first_whole"]
    np.testing.assert_equal(step.icc_, before)


def test_each_mask_column_has_its_own_second_reader(readings):
    X = readings.assign(other=readings["first"], again=readings["first"])
    extractors = [Reading(), Reading("other")]
    step = ICCFilter(extractors, {"first": "second", "other": "again"}).fit(X)
    assert list(step.get_feature_names_out()) == ["first_whole", "other_whole", "other_fraction"]
    with pytest.raises(InputError, match="another column for each"):
        ICCFilter(extractors, "second").fit(X)


@pytest.mark.parametrize("second_mask", ["second_mask", None])
def test_the_median_survives_a_moved_boundary_and_the_minimum_does_not(cohort, second_mask):
    step = ICCFilter(Radiomics("t2", "mask", params=PARAMS), second_mask, n_perturbed=8)
    assert list(step.fit_transform(cohort)) == ["t2_tumor_original_firstorder_Median"]
    assert step.n_patients_ == (5 if second_mask else 8)
    first = step.icc_
    np.testing.assert_allclose(step.fit(cohort[::-1]).icc_, first)


@given(st.sampled_from([(1, 1, 1), (0.5, 0.5, 4), (5, 5, 3)]), st.integers(0, 999))
def test_a_perturbed_mask_differs_but_overlaps(spacing, seed):
    places = (np.indices((12, 40, 40)).T - [6, 20, 20]) * spacing[::-1]
    voxels = max(9, 3 * spacing[0]) > np.linalg.norm(places, axis=-1).T
    mask = sitk.GetImageFromArray(voxels.astype(np.uint8))
    mask.SetSpacing(spacing)
    moved = perturbed_mask(mask, 1.0, np.random.default_rng(seed))
    other = sitk.GetArrayFromImage(sitk.Resample(moved, mask, interpolator=1)) > 0
    assert 0.6 < 2 * (other & voxels).sum() / (other.sum() + voxels.sum()) < 1


def test_bad_input_is_named(readings, cohort):
    with pytest.raises(InputError, match="2 of these 12 have one"):
        ICCFilter(Reading(), "second").fit(readings[18:])
    with pytest.raises(InputError, match="Did you mean 'second'"):
        ICCFilter(Reading(), "secnd").fit(readings)
    with pytest.raises(InputError, match="threshold"):
        ICCFilter(Reading(), "second", threshold=75).fit(readings)
    with pytest.raises(InputError, match="takes a mask"):
        ICCFilter({"slices": {"images": "t2"}}).fit(cohort)
    lost = cohort.assign(second_mask=cohort["second_mask"].str.replace("P004", "gone"))
    with pytest.raises(InputError, match=r"P004.*gone"):
        ICCFilter(Radiomics("t2", "mask", params=PARAMS), "second_mask").fit(lost)


def test_copies_of_the_first_mask_do_not_count_as_agreement(tmp_path):
    X = make_rectal_cohort(tmp_path, 9)
    icc = ICCFilter(Radiomics("t2", mask="mask", params=PARAMS), "second_mask", threshold=-1)
    expected = icc.fit(X).icc_
    copies = X["mask"].map(lambda path: shutil.copy(path, path.replace(".nii", "_copy.nii")))
    with pytest.warns(UserWarning, match="holds a copy of 'mask' for P002"):
        icc.fit(X.assign(second_mask=X["second_mask"].fillna(copies)))
    np.testing.assert_array_equal(icc.icc_, expected)
