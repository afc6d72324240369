import shutil

import numpy as np
import pandas as pd
import pydicom
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path as Polygon
from pydicom import uid

from radmil import InputError
from radmil.extractors import Radiomics
from radmil.io.dicom_masks import fill_polygon
from radmil.io.scans import load_image, load_mask, load_scan

voxels = sitk.GetArrayFromImage


@pytest.fixture(scope="module")
def volumes(real_data):
    return real_data / "volumes"


def read_with_itk(folder):
    return sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))


def assert_same_image(one, other):
    np.testing.assert_array_equal(voxels(one), voxels(other))
    for read in (sitk.Image.GetOrigin, sitk.Image.GetSpacing, sitk.Image.GetDirection):
        np.testing.assert_allclose(read(one), read(other), atol=1e-4)


def write_series(folder, slices=5, each=None, **tags):
    """A synthetic series in which slice k holds 100 k + (0 … 47), with names out of order."""
    folder.mkdir(exist_ok=True)
    series = uid.generate_uid()
    for k in range(slices):
        file = pydicom.Dataset()
        pixels = (np.arange(48).reshape(6, 8) + 100 * k).astype(np.uint16)
        file.set_pixel_data(pixels, "MONOCHROME2", 16)
        file.SOPClassUID, file.Modality, file.SeriesInstanceUID = uid.MRImageStorage, "MR", series
        file.ImageOrientationPatient, file.PixelSpacing = [1, 0, 0, 0, 1, 0], [0.5, 0.8]
        file.ImagePositionPatient, file.InstanceNumber = [10, 20, 3 * k], slices - k
        for keyword, value in (tags | (each(k) if each else {})).items():
            setattr(file, keyword, value)
        file.save_as(folder / f"{series[-6:]}-{(k * 7) % 31}.dcm", enforce_file_format=True)
    return folder


SYNTHETIC = np.arange(48).reshape(6, 8) + 100 * np.arange(5)[:, None, None]


@pytest.mark.parametrize("series", ["prostate/t2", "prostate/adc", "dicom_seg/ct-3slice"])
def test_a_series_equals_itks_reading(volumes, series):
    assert_same_image(load_image(volumes / series), read_with_itk(volumes / series))


def test_rtstruct_equals_its_nifti_twin(volumes):
    image, mask = load_scan(volumes / "rtstruct/dicom/image", volumes / "rtstruct/dicom/mask")
    twins = load_scan(*(volumes / f"rtstruct/nifti/{name}.nii.gz" for name in ("image", "mask")))
    assert voxels(mask).sum() == 17_090
    assert_same_image(image, twins[0])
    assert_same_image(mask, twins[1])
    on_nifti = load_mask(volumes / "rtstruct/dicom/mask/RS.dcm", sitk.DICOMOrient(twins[0], "SAR"))
    assert_same_image(on_nifti, sitk.DICOMOrient(twins[1], "SAR"))


@pytest.mark.parametrize(
    ("dicom", "twin"),
    [
        (
            ["rtstruct/dicom/image", "rtstruct/dicom/mask/RS.dcm"],
            ["rtstruct/nifti/image.nii.gz", "rtstruct/nifti/mask.nii.gz"],
        ),
        (["dicom_seg/ct-3slice", "dicom_seg/liver.dcm"], [None, "dicom_seg/liver_seg.nrrd"]),
    ],
)
@pytest.mark.parametrize("params", [{"imageType": {"Original": {}}}, None], ids=["native", "1 mm"])
def test_dicom_routes_give_the_features_of_their_twins(volumes, dicom, twin, params):
    rows = [[str(volumes / path) for path in dicom]]
    rows.append([str(volumes / path) if path else read_with_itk(rows[0][0]) for path in twin])
    step = Radiomics("scan", mask="mask", params=params, rings_mm=[3], cache=False)
    features = step.fit_transform(pd.DataFrame(rows, columns=["scan", "mask"]))
    np.testing.assert_allclose(features.iloc[0], features.iloc[1], rtol=1e-6)


def test_rtstruct_on_a_tilted_grid(volumes):
    twin = sitk.ReadImage(volumes / "rtstruct/nifti/mask.nii.gz", sitk.sitkUInt8)
    tilted = sitk.Image(twin)
    tilted.SetDirection(sitk.Euler3DTransform((0, 0, 0), 0.05, 0.03, 0.1).GetMatrix())
    mask = voxels(load_mask(volumes / "rtstruct/dicom/mask/RS.dcm", tilted))
    expected = voxels(sitk.Resample(twin, tilted, sitk.Transform(), sitk.sitkNearestNeighbor))
    assert 2 * (mask & expected).sum() / (mask.sum() + expected.sum()) > 0.98


def write_structures(path, structures, **tags):
    file = pydicom.Dataset()
    file.SOPClassUID, file.SOPInstanceUID = uid.RTStructureSetStorage, uid.generate_uid()
    file.update({"Modality": "RTSTRUCT", "StructureSetROISequence": [], "ROIContourSequence": []})
    file.update(tags)
    for number, (name, boxes) in enumerate(structures.items(), start=1):
        roi, outline = pydicom.Dataset(), pydicom.Dataset()
        roi.ROINumber, roi.ROIName = number, name
        outline.ReferencedROINumber, outline.ContourSequence = number, []
        for low, high, z in boxes:
            contour = pydicom.Dataset()
            contour.ContourGeometricType = "CLOSED_PLANAR"
            contour.ContourData = [low, low, z, high, low, z, high, high, z, low, high, z]
            outline.ContourSequence.append(contour)
        file.StructureSetROISequence.append(roi)
        file.ROIContourSequence.append(outline)
    file.save_as(path, enforce_file_format=True, implicit_vr=True)
    return path


def test_structures_by_name_or_number_with_holes_and_gaps(tmp_path):
    structures = {
        "GTV": [(1.5, 7.5, 2), (3.5, 5.5, 2), (1.5, 3.5, 7)],
        "Node": [(2.5, 4.5, 2)],
        "Undrawn": [],
        "Body": [(-20, 20, 2)],
    }
    path, grid = write_structures(tmp_path / "rs", structures), sitk.Image([10] * 3, sitk.sitkInt16)
    for label in ("GTV", " gtv", 1, "1"):
        assert voxels(load_mask(path, grid, label)).sum(axis=(1, 2)).tolist() == [
            *(0, 0, 36 - 4, 0, 0, 0, 0, 4, 0, 0)
        ]
    assert voxels(load_mask(path, grid, ["GTV", "Node"])).sum() == 37
    assert voxels(load_mask(path, grid, "Body", may_overhang=True)).sum() == 100
    for label, message in [
        (None, "1 'GTV', 2 'Node', 4 'Body'. Choose one with mask_label="),
        ("Nodes", "Did you mean 'Node'"),
        (["GTV", "Nodes"], "Did you mean 'Node'"),
        ("Undrawn", "no closed outline"),
        ("Body", "outside the image"),
    ]:
        with pytest.raises(InputError, match=message):
            load_mask(path, grid, label)


def test_a_mask_from_another_frame_of_reference(tmp_path):
    series = write_series(tmp_path / "mr", FrameOfReferenceUID="1.2.3")
    mask = write_structures(tmp_path / "rs", {"a": [(0, 30, 3)]}, FrameOfReferenceUID="1.2.4")
    with pytest.raises(InputError, match="another frame of reference"):
        load_scan(series, mask)
    with pytest.raises(InputError, match="swapped"):
        load_scan(mask, series)


@given(st.integers(0, 10**6), st.integers(3, 12))
def test_polygons_are_filled_as_matplotlib_does(seed, corners):
    points = np.random.default_rng(seed).uniform(-3, 15, (corners, 2))
    centres = np.mgrid[:10, :12][::-1].reshape(2, -1).T
    expected = Polygon(points).contains_points(centres).reshape(10, 12)
    np.testing.assert_array_equal(fill_polygon(points, (10, 12)), expected)


@pytest.mark.parametrize(
    ("file", "label", "twin", "twin_label"),
    [("liver.dcm", None, "liver_seg.nrrd", None)]
    + [
        ("partial_overlaps.dcm", segment, f"partial_overlaps-{twin}.nrrd", segment)
        for segment, twin in {1: 1, 2: 2, 3: 3, 4: 1, 5: 1}.items()
    ],
)
def test_dicom_seg_equals_its_nrrd_twin(volumes, file, label, twin, twin_label):
    image, mask = load_scan(volumes / "dicom_seg/ct-3slice", volumes / "dicom_seg" / file, label)
    assert_same_image(mask, load_mask(volumes / "dicom_seg" / twin, image, twin_label))
    if label is None:
        assert voxels(mask).sum() == 107_098
        assert_same_image(mask, load_mask(volumes / "dicom_seg" / file, image, "liver"))


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_segmentations_as_highdicom_writes_them(volumes, tmp_path, kind):
    hd = pytest.importorskip("highdicom")
    from pydicom.sr.codedict import codes

    folder = volumes / "prostate/adc"
    files = [pydicom.dcmread(f) for f in sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder))]
    labels = np.zeros((len(files), files[0].Rows, files[0].Columns), np.uint8)
    labels[[3, 4, 9], 40:50, 30:35], labels[6, 20:30, 20:30] = 1, 2
    tissue = codes.SCT.Tissue
    segments = [hd.seg.SegmentDescription(n, f"S{n}", tissue, tissue, "MANUAL") for n in (1, 2)]
    details = [uid.generate_uid(), 1, uid.generate_uid(), 1, "maker", "model", "1", "1"]
    hd.seg.Segmentation(files, labels, kind, segments, *details).save_as(tmp_path / "seg.dcm")
    image = load_image(folder)
    for number in (1, 2):
        mask = load_mask(tmp_path / "seg.dcm", image, f"S{number}")
        np.testing.assert_array_equal(voxels(mask), labels == number)
    with pytest.raises(InputError, match="segments 1 'S1', 2 'S2'"):
        load_mask(tmp_path / "seg.dcm", image)


def test_a_mask_on_the_oblique_t2_grid_used_with_adc(volumes):
    lesion = volumes / "prostate/masks/lesion_human_expert_original.nii.gz"
    assert voxels(load_scan(volumes / "prostate/t2", lesion)[1]).sum() == 427
    adc, mask = load_scan(volumes / "prostate/adc", lesion)
    reference = read_with_itk(volumes / "prostate/adc")
    aligned = sitk.Resample(
        sitk.ReadImage(lesion), reference, interpolator=sitk.sitkNearestNeighbor
    )
    assert_same_image(mask, aligned == 3)
    assert_same_image(adc, reference)


def test_b_values_are_listed_and_can_be_chosen(volumes):
    folder = volumes / "prostate/dwi_3b"
    with pytest.raises(InputError, match=r"3 volumes: 'b=50' \(19 slices\), 'b=400'.*'b=800'"):
        load_image(folder)
    images = [load_image(folder, volume) for volume in (50, "b=400", "B = 800")]
    assert {image.GetSize()[2] for image in images} == {19}
    assert voxels(images[0]).mean() > voxels(images[1]).mean() > voxels(images[2]).mean()
    last = sorted(folder.iterdir())[38:]
    assert_same_image(images[2], load_image([str(path) for path in last]))


def test_several_series_are_listed_and_can_be_chosen(tmp_path):
    write_series(tmp_path / "t2", SeriesNumber=4, SeriesDescription="T2 tra")
    write_series(tmp_path / "adc", 3, SeriesNumber=7, SeriesDescription="ADC")
    with pytest.raises(InputError, match=r"'series 7 ADC' \(3 slices\), 'series 4 T2 tra'"):
        load_image(tmp_path)
    assert [load_image(tmp_path, v).GetSize()[2] for v in ("t2 tra", 7, "series 7 ADC")] == [
        5,
        3,
        3,
    ]
    with pytest.raises(InputError, match="no single volume 'T2 tra'"):
        load_image(tmp_path / "adc", "T2 tra")


@pytest.mark.parametrize(
    ("tag", "choice"),
    [("EchoTime", "echo=2"), ("TemporalPositionIdentifier", "time=2"), ("StudyID", "repeat=1")],
)
def test_repeated_positions_are_never_stacked(tmp_path, tag, choice):
    write_series(
        tmp_path, 6, lambda k: {"ImagePositionPatient": [0, 0, k % 3], tag: str(1 + k // 3)}
    )
    with pytest.raises(InputError, match=f"2 volumes.*'{choice}"):
        load_image(tmp_path)
    assert voxels(load_image(tmp_path, choice))[:, 0, 0].tolist() == [300, 400, 500]


def test_clutter_and_copies_change_nothing(tmp_path):
    folder = write_series(tmp_path / "mr")
    shutil.copy(next(folder.iterdir()), folder / "copy")
    (folder / "notes.txt").write_text("exported")
    (folder / "._a.dcm").write_bytes(b"\0\5\26\7")
    write_structures(folder / "rs.dcm", {"a": [(0, 1, 0)]})
    image = load_image(folder)
    np.testing.assert_array_equal(voxels(image), SYNTHETIC)
    assert (image.GetSpacing(), image.GetOrigin()) == ((0.8, 0.5, 3), (10, 20, 0))


@pytest.mark.parametrize("codec", ["JPEG", "JPEG2000", "RLE"])
def test_compressed_series(tmp_path, codec):
    folder = write_series(tmp_path, RescaleSlope=2, RescaleIntercept=-1000)
    for path in folder.iterdir():
        file = pydicom.dcmread(path)
        if codec == "RLE":
            file.compress(uid.RLELossless)
        else:
            codecs = pytest.importorskip("imagecodecs")
            if codec == "JPEG":
                frame = codecs.jpeg8_encode(file.pixel_array, lossless=True, bitspersample=16)
            else:
                frame = codecs.jpeg2k_encode(file.pixel_array, codecformat="j2k", reversible=True)
            file.PixelData = pydicom.encaps.encapsulate([bytes(frame)])
            file["PixelData"].VR = "OB"
            syntax = uid.JPEGLosslessSV1 if codec == "JPEG" else uid.JPEG2000Lossless
            file.file_meta.TransferSyntaxUID = syntax
        file.save_as(path)
    np.testing.assert_array_equal(voxels(load_image(folder)), 2 * SYNTHETIC - 1000)


def test_an_enhanced_file_equals_its_classic_series(volumes, tmp_path):
    hd = pytest.importorskip("highdicom")
    folder = volumes / "dicom_seg/ct-3slice"
    files = [pydicom.dcmread(path) for path in folder.iterdir()]
    details = [uid.generate_uid(), 1, uid.generate_uid(), 1]
    hd.legacy.LegacyConvertedEnhancedCTImage(files, *details).save_as(tmp_path / "all.dcm")
    assert_same_image(load_image(tmp_path / "all.dcm"), read_with_itk(folder))


@pytest.mark.parametrize(
    ("each", "message"),
    [
        (lambda k: {"ImagePositionPatient": [0, 0, 3 * (k + (k > 2))]}, "missing.*6 mm.*3 mm is"),
        (lambda k: {"SpacingBetweenSlices": 1.5}, "missing"),
        (lambda k: {"ImagePositionPatient": [0, k, 3 * k]}, "gantry tilt"),
        (lambda k: {"PixelSpacing": [1 + (k == 2), 1]}, "differ in PixelSpacing"),
        (lambda k: {"PixelSpacing": None}, "does not state its pixel size"),
        (lambda k: {"ImageType": ["ORIGINAL", "PRIMARY", "MOSAIC"]}, "mosaic"),
        (lambda k: {"Rows": 65535, "Columns": 65535}, "declares 65535 × 65535 voxels"),
        (lambda k: {"NumberOfFrames": 10**6}, "does not say where each lies"),
    ],
)
def test_series_that_cannot_be_stacked(tmp_path, each, message):
    with pytest.raises(InputError, match=message):
        load_image(write_series(tmp_path, each=each))


@pytest.mark.parametrize("kept", [0, 0.3, 0.6, 0.95])
def test_a_truncated_last_slice_does_not_vanish(tmp_path, kept):
    last = next(write_series(tmp_path).glob("*-28.dcm"))
    last.write_bytes(last.read_bytes()[: int(kept * last.stat().st_size)])
    with pytest.raises(InputError, match=rf"{last.name}.*damaged"):
        load_image(tmp_path)


def write_pet(folder, injected="090000", dose=350e6, **tags):
    tracer = pydicom.Dataset()
    tracer.RadionuclideTotalDose, tracer.RadionuclideHalfLife = dose, 6600
    tracer.RadiopharmaceuticalStartTime = injected
    usual = {
        "Modality": "PT",
        "Units": "BQML",
        "DecayCorrection": "START",
        "CorrectedImage": ["ATTN", "DECY"],
        "PatientWeight": 70,
        "SeriesTime": "105000",
        "RadiopharmaceuticalInformationSequence": [tracer],
    }
    return write_series(folder, each=lambda k: {"RescaleSlope": 1.5 + k}, **usual | tags)


@pytest.mark.parametrize(
    ("tags", "factor"),
    [
        ({}, 70_000 / 175e6),  # scanned one half-life after the injection
        ({"injected": "230000", "SeriesTime": "005000"}, 70_000 / 175e6),
        ({"DecayCorrection": "ADMIN"}, 70_000 / 350e6),
        ({"Units": "GML"}, 1),
    ],
)
def test_pet_is_in_suv_with_each_slices_own_slope(tmp_path, tags, factor):
    expected = SYNTHETIC * (1.5 + np.arange(5))[:, None, None] * factor
    np.testing.assert_allclose(voxels(load_image(write_pet(tmp_path, **tags))), expected)


@pytest.mark.parametrize(
    ("tags", "message"),
    [
        ({"PatientWeight": None}, "lacks PatientWeight"),
        ({"PatientWeight": 70_000}, "cannot be in kg"),
        ({"dose": 350}, "cannot be in Bq"),
        ({"Units": "CNTS"}, "units are CNTS"),
        ({"Units": "GML", "SUVType": "LBM"}, "not by body weight"),
        ({"CorrectedImage": ["DECY", "SCAT"]}, "attenuation"),
        ({"DecayCorrection": "NONE"}, "DecayCorrection is NONE"),
        ({"injected": "110000"}, "hours before the scan"),
        ({"AcquisitionTime": "100000"}, "later than its acquisition"),
    ],
)
def test_pet_that_cannot_be_put_in_suv(tmp_path, tags, message):
    with pytest.raises(InputError, match=message):
        load_image(write_pet(tmp_path, **tags))
