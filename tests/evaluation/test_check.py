import base64
import io
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sklearn.model_selection import GridSearchCV

import radmil
from radmil.extractors import Clinical, Extractor, FeatureFiles, Radiomics, Slices, SuperResolution
from radmil.selection import ICCFilter

SIDE = 16
NATIVE = {"setting": {"binWidth": 10}, "featureClass": {"firstorder": ["Mean"]}}


def volume(voxels, spacing=(1, 1, 1)):
    image = sitk.GetImageFromArray(voxels)
    image.SetSpacing([float(step) for step in spacing])
    return image


def noise(seed):
    return np.random.default_rng(seed).integers(100, 200, (SIDE,) * 3).astype(np.float32)


def cube(start=5, stop=11):
    voxels = np.zeros((SIDE,) * 3, np.uint8)
    voxels[start:stop, start:stop, start:stop] = 1
    return voxels


@pytest.fixture
def cohort(tmp_path):
    ids = list("abcdefgh")
    for seed, name in enumerate(ids):
        sitk.WriteImage(volume(noise(seed)), tmp_path / f"{name}.nii.gz")
        sitk.WriteImage(volume(cube()), tmp_path / f"{name}_mask.nii.gz")
    files = {f"t2{end}": [str(tmp_path / f"{n}{end}.nii.gz") for n in ids] for end in ("", "_mask")}
    return pd.DataFrame(files | {"age": np.arange(8.0) + 50, "ill": ["no", "yes"] * 4}, index=ids)


def rewrite(cohort, patient, image=None, mask=None, spacing=(1, 1, 1)):
    seed = list(cohort.index).index(patient)
    pair = {
        "t2": noise(seed) if image is None else image,
        "t2_mask": cube() if mask is None else mask,
    }
    for column, voxels in pair.items():
        sitk.WriteImage(volume(voxels, spacing), cohort.loc[patient, column])


def told(result, level):
    """Each patient's messages of one level; the cohort's own are under ''."""
    chosen = result.problems[result.problems["level"] == level]
    return chosen.groupby("patient")["message"].agg(" ".join).to_dict()


def test_a_sound_cohort_passes_and_is_measured(cohort):
    model = radmil.make_pipeline(Radiomics("t2", rings_mm=[2], params=NATIVE), "logistic")
    result = radmil.check(model, cohort, cohort["ill"], cv=2)
    assert result.ok and list(told(result, "warning")) == [""]
    assert "4 with the outcome 'yes'. The positive class is 'yes'" in str(result)
    first = result.measures.loc[("training", "a")]
    assert (first["t2: voxels in t2_mask"], first["t2: grey levels"]) == (216, 10)


def test_every_patients_problem_is_listed_at_once(cohort):
    Path(cohort.loc["a", "t2"]).unlink()
    Path(cohort.loc["a", "t2_mask"]).unlink()
    rewrite(cohort, "b", mask=cube() + 2 * cube(0, 2))
    rewrite(cohort, "c", image=noise(2) * 1e4)
    rewrite(cohort, "d", spacing=(6, 6, 6))
    rewrite(cohort, "e", mask=cube(1, 8))
    rewrite(cohort, "f", image=noise(5) / 100)
    far = volume(cube())
    far.SetOrigin((500, 0, 0))
    sitk.WriteImage(far, cohort.loc["g", "t2_mask"])
    cohort.loc["h", "ill"] = None
    result = radmil.check(Radiomics("t2", rings_mm=[1, 3], params=NATIVE), cohort, cohort["ill"])
    errors, doubts = told(result, "error"), told(result, "warning")
    expected = {
        "a": r"a.nii.gz' does not exist.*a_mask.nii.gz' does not exist",
        "b": "has labels 1 and 2",
        "c": "grey levels, and the limit is",
        "d": "ring1mm is empty",
        "g": "wholly outside",
        "h": "outcome is missing",
    }
    assert errors.keys() == expected.keys()
    assert all(re.search(expected[patient], errors[patient]) for patient in errors)
    assert "pixel size (mm) is 6, but the cohort's median is 1" in doubts["d"]
    assert "clips ring3mm." in doubts["e"] and "gives 1 grey level." in doubts["f"]
    with pytest.raises(radmil.InputError, match=r"(?s)7 errors.*Patient b"):
        result.raise_errors()


@given(
    spacing=st.tuples(*[st.sampled_from([0.4, 1, 3])] * 3),
    new=st.sampled_from([None, 1, 4]),
    corners=st.sampled_from([(0, 16), (0, 15), (2, 14), (7, 9)]),
    shell=st.sampled_from([(0, 0.5), (0, 2), (1.1, 1.3), (30, 40)]),
    scale=st.sampled_from([1, 1e5]),
    normalize=st.booleans(),
)
def test_it_stops_exactly_the_scans_that_extraction_stops(
    spacing, new, corners, shell, scale, normalize
):
    setting = {"binWidth": 10, "normalize": normalize, "resampledPixelSpacing": new and [new] * 3}
    extractor = Radiomics(
        "t2", shells_mm=[shell], params=NATIVE | {"setting": setting}, cache=False
    )
    scan, mask = volume(noise(0) * np.float32(scale), spacing), volume(cube(*corners), spacing)
    X = pd.DataFrame([{"t2": scan, "t2_mask": mask}])
    try:
        extractor.transform(X)
    except radmil.ExtractionError:
        assert not radmil.check(extractor, X).ok
    else:
        assert radmil.check(extractor, X).ok


def test_nan_outside_the_mask_stops_only_a_normalised_scan(cohort):
    voxels = noise(0)
    voxels[0, 0, 0] = np.nan
    rewrite(cohort, "a", image=voxels)
    assert "1 NaN" in told(radmil.check(Radiomics("t2", params="mr"), cohort), "error")["a"]
    assert "1 NaN" in told(radmil.check(Radiomics("t2", params=NATIVE), cohort), "warning")["a"]


def test_a_copy_is_known_in_another_format_type_and_orientation(cohort, tmp_path):
    copy = sitk.DICOMOrient(sitk.Cast(volume(noise(0)), sitk.sitkInt16), "RAS")
    sitk.WriteImage(copy, tmp_path / "again.nrrd")
    cohort.loc["h", "t2"] = str(tmp_path / "again.nrrd")
    errors = told(radmil.check(Radiomics("t2"), cohort), "error")
    assert list(errors) == ["a", "h"] and "also listed for h" in errors["a"]
    across = radmil.check(Slices("t2"), cohort[:4], external={"north": cohort[4:]})
    assert "for h (cohort 'north')" in told(across, "error")["a"]
    assert radmil.check(Radiomics("t2"), cohort, allow_duplicates=True).ok
    assert radmil.check(Radiomics("t2"), cohort, groups=list("xbcdefgx")).ok


def test_evaluate_refuses_a_patient_who_is_listed_twice(cohort):
    shutil.copy(cohort.loc["a", "t2"], cohort.loc["c", "t2"])
    model = radmil.make_pipeline(Radiomics("t2", params=NATIVE), "logistic")
    with pytest.raises(radmil.InputError, match=r"Patient a: t2: the same scan .* for c"):
        radmil.evaluate(model, cohort, cohort["ill"], cv=2)


def signature(step):
    return radmil.Signature(radmil.make_pipeline(step, "logistic"))


@pytest.mark.parametrize(
    "build",
    [
        lambda: Slices("t2"),
        lambda: SuperResolution("t2"),
        lambda: ICCFilter({"radiomics": {"image": "t2"}}),
        lambda: radmil.make_pipeline([Clinical("age"), signature(Radiomics("t2"))], "logistic"),
        lambda: {"one": Clinical("age"), "two": signature([Clinical("age"), Slices("t2")])},
        lambda: GridSearchCV(
            radmil.make_pipeline(Radiomics("unset", "t2_mask"), "logistic"),
            {"radiomics__image": ["t2"]},
        ),
    ],
)
def test_steps_are_found_however_they_are_nested(cohort, build):
    assert radmil.check(build(), cohort).ok
    Path(cohort.loc["c", "t2"]).write_bytes(b"not a scan")
    assert list(told(radmil.check(build(), cohort), "error")) == ["c"]


def test_faults_that_need_not_stop_a_run_are_warnings(cohort):
    rewrite(cohort, "a", spacing=(2, 2, 2))
    rings = {"image": "t2", "rings_mm": [1], "params": NATIVE}
    upscaled = radmil.make_pipeline(SuperResolution("t2"), Radiomics(**rings))
    for model in (upscaled, Radiomics(**rings, on_error="nan")):
        result = radmil.check(model, cohort)
        assert result.ok and "ring1mm is empty" in told(result, "warning")["a"]


def test_second_masks_are_checked_where_there_are_any(cohort, tmp_path):
    sitk.WriteImage(volume(cube() * 0), tmp_path / "empty.nii.gz")
    cohort["second"] = [*cohort["t2_mask"][:3], str(tmp_path / "empty.nii.gz"), *[None] * 4]
    model = ICCFilter(Radiomics("t2"), second_mask="second")
    errors = told(radmil.check(model, cohort), "error")
    assert list(errors) == ["d"] and "empty.nii.gz' is empty" in errors["d"]
    assert "An ICC needs 3" in told(radmil.check(model, cohort[2:]), "error")[""]


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (Radiomics("t1"), {}, "needs the column 't1'"),
        (Radiomics("t2", rings_mm=[-1]), {}, "cannot be drawn"),
        (Clinical(["age", "ill"]), {}, "holds the outcome"),
        (Clinical("age"), {"cv": 5}, "Only 4 of 8 patients"),
        (Clinical("age"), {"positive": "Y"}, "has no class 'Y'"),
        (Clinical(["t2", "agee"]), {}, "seems to hold IDs, paths.*Did you mean 'age'"),
    ],
)
def test_faults_of_the_whole_study(cohort, model, options, message):
    result = radmil.check(model, cohort, cohort["ill"], **{"cv": 2} | options)
    assert re.search(message, told(result, "error")[""])


def test_events_are_counted_and_another_centres_categories_compared(cohort):
    cohort["sex"] = ["f", "m"] * 4
    north = cohort.assign(sex=["female", "male"] * 4).set_axis(list("ijklmnop"))
    y = radmil.survival([1, 1, 1, 0, 0, 0, 0, 0], np.arange(1, 9))
    result = radmil.check(Clinical("sex"), cohort, y, cv=2, external={"north": (north, y)})
    assert result.counts["training"] == "8 patients, 3 with the event"
    assert re.match(r"Cohort 'north': Patients i, j.*does not know", result.lines("error")[0])


class Size(Extractor):
    def __init__(self, column):
        self.column = column

    def extract(self, patient):
        raise AssertionError("a check extracts nothing")


class Watchful(Size):
    seen = []  # noqa: RUF012

    def inspect(self, patient, found):
        self.seen.append(patient.name)
        if not Path(patient[self.column]).stat().st_size:
            raise radmil.InputError("it is empty.")


def test_an_outside_plugin_is_checked_for_missing_and_shared_files(cohort):
    cohort.loc["a", "t2"] += ".gone"
    shutil.copy(cohort.loc["b", "t2"], cohort.loc["c", "t2"])
    errors = told(radmil.check(Size("t2"), cohort), "error")
    assert list(errors) == ["a", "b", "c"] and "does not exist" in errors["a"]


def test_patients_who_passed_are_remembered_until_their_files_change(cohort, empty_cache):
    assert radmil.check(Watchful("t2"), cohort, remember=True).ok
    Path(cohort.loc["b", "t2"]).write_bytes(b"")
    for _ in range(2):
        Watchful.seen.clear()
        assert list(told(radmil.check(Watchful("t2"), cohort, remember=True), "error")) == ["b"]
        assert Watchful.seen == ["b"]


def test_a_remembered_scan_is_still_known_under_a_new_id(cohort, empty_cache, tmp_path):
    assert radmil.check(Radiomics("t2"), cohort, remember=True).ok
    sitk.WriteImage(volume(noise(0)), tmp_path / "again.mha")
    cohort.loc["h", "t2"] = str(tmp_path / "again.mha")
    assert list(told(radmil.check(Radiomics("t2"), cohort, remember=True), "error")) == ["a", "h"]


def test_feature_files(tmp_path):
    rng = np.random.default_rng(0)
    bags = {name: rng.normal(size=(9, 4)) for name in "abc"}
    bags |= {"copy": bags["a"].astype("f4"), "wide": np.ones((9, 5)), "nan": bags["b"] * np.nan}
    for name, bag in bags.items():
        np.save(tmp_path / f"{name}.npy", bag)
    X = pd.DataFrame({"bag": {name: str(tmp_path / f"{name}.npy") for name in bags}})
    errors = told(radmil.check(FeatureFiles("bag"), X), "error")
    assert list(errors) == ["a", "copy", "nan", "wide"] and "a tile is 5" in errors["wide"]


def pictures_in(sheet):
    found = re.findall(r'base64,([^"]+)"', sheet.read_text(encoding="utf-8"))
    return [np.asarray(Image.open(io.BytesIO(base64.b64decode(text)))) for text in found]


def orange_box(picture):
    red, _, blue = picture.astype(int).transpose(2, 0, 1)
    rows, columns = np.nonzero((red > 200) & (blue < 70))
    return [rows.min(), rows.max() + 1, columns.min(), columns.max() + 1]


def test_the_sheet_outlines_each_mask_and_puts_problems_first(cohort, tmp_path):
    mask = cube() * 0
    mask[5:8, 2:6, 8:14] = 1
    rewrite(cohort, "a", mask=mask, spacing=(1, 0.5, 3))
    Path(cohort.loc["h", "t2"]).unlink()
    radmil.check(Radiomics("t2"), cohort.rename({"h": "<b>h"}), sheet=tmp_path / "sheet.html")
    page = (tmp_path / "sheet.html").read_text(encoding="utf-8")
    assert re.findall("<h2>(.*)</h2>", page)[:2] == ["&lt;b&gt;h", "a"]
    pictures = pictures_in(tmp_path / "sheet.html")
    assert len(pictures) == 7 and pictures[0].shape == (112, 224, 3)
    assert orange_box(pictures[0]) == pytest.approx([14, 42, 112, 196], abs=1)


def test_slides(real_data, tmp_path):
    for package in ("openslide", "cv2", "tifffile"):
        pytest.importorskip(package)
    good = real_data / "slides" / "CMU-1-Small-Region.svs"
    Image.new("RGB", (1200, 1200), "white").save(tmp_path / "glass.png")
    Image.new("RGB", (1100, 1200), "white").save(tmp_path / "bare.png")
    slides = [good, shutil.copy(good, tmp_path), tmp_path / "glass.png", tmp_path / "bare.png"]
    X = pd.DataFrame({"slide": slides, "mpp": [None, 2, 0.5, None]}, index=list("abcd"))
    step = radmil.extractors.SlideTiles("slide", mpp="mpp")
    result = radmil.check(step, X, sheet=tmp_path / "sheet.html")
    errors = told(result, "error")
    assert "also listed for b" in errors["a"] and "states 0.499" in told(result, "warning")["b"]
    assert "no tissue" in errors["c"] and "does not state its pixel size" in errors["d"]
    assert radmil.check(step, X[:1]).ok
    top, bottom, _, _ = orange_box(pictures_in(tmp_path / "sheet.html")[0])
    assert bottom - top > 180


def test_multiphoton_fields(tmp_path):
    for package in ("cv2", "tifffile"):
        pytest.importorskip(package)
    fields = np.random.default_rng(0).integers(255, size=(5, 32, 32), dtype=np.uint8)
    pairs = [fields[:2], (fields[2], fields[1]), (fields[3], fields[4, :20]), fields[:2] * 0]
    X = pd.DataFrame([{"tpef": one, "shg": two} for one, two in pairs], index=list("abcd"))
    fibres = radmil.check(radmil.extractors.FiberStats("shg", mpp=1), X)
    assert list(told(fibres, "error")) == ["a", "b"] and "blank" in told(fibres, "warning")["d"]
    paired = radmil.check(radmil.extractors.PairedTiles("tpef", "shg", mpp=1), X)
    assert "differ in size" in told(paired, "error")["c"]
