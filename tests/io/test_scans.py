import gzip
import itertools

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st

from radmil import InputError
from radmil.io.scans import load_image, load_mask, load_scan, require_finite

voxels = sitk.GetArrayFromImage

GREY = np.random.default_rng(0).integers(1, 250, (9, 12, 14)).astype(np.int16)
REGION = np.zeros(GREY.shape, np.uint8)
REGION[2:6, 3:9, 4:8] = REGION[3, 9, 4] = 1
ORIENTATIONS = [
    "".join(letters)
    for axes in itertools.permutations(["LR", "PA", "SI"])
    for letters in itertools.product(*axes)
]


def oblique(array):
    image = sitk.GetImageFromArray(array)
    image.SetSpacing((0.7, 0.9, 3))
    image.SetOrigin((-40, 12.5, 100))
    image.SetDirection(sitk.Euler3DTransform((0, 0, 0), 0.2, -0.1, 0.3).GetMatrix())
    return image


def written(image, path, compress=True):
    sitk.WriteImage(image, path, compress)
    return path


def assert_is_the_scan(image, mask):
    np.testing.assert_array_equal(voxels(image), GREY)
    np.testing.assert_array_equal(voxels(mask), REGION)
    assert mask.GetPixelID() == sitk.sitkUInt8
    for read in (sitk.Image.GetOrigin, sitk.Image.GetSpacing, sitk.Image.GetDirection):
        assert read(mask) == read(image)
        np.testing.assert_allclose(read(image), read(oblique(GREY)), atol=1e-4)


@pytest.fixture
def nifti(tmp_path):
    return nib.load(written(oblique(GREY), tmp_path / "scan.nii"), mmap=False)


@pytest.mark.parametrize("suffix", ["nii", "nii.gz", "nrrd", "mha", "mhd", "nhdr", "hdr"])
def test_formats(tmp_path, suffix):
    paths = [written(oblique(a), tmp_path / f"{n}.{suffix}") for n, a in enumerate([GREY, REGION])]
    image, mask = load_scan(*map(str, paths))
    assert_is_the_scan(image, mask)
    assert image.GetPixelID() == sitk.sitkInt16


def test_capital_suffixes_nifti_2_and_images_in_memory(tmp_path, nifti):
    loud = written(oblique(GREY), tmp_path / "a.nii.gz").rename(tmp_path / "SCAN.NII.GZ")
    nib.save(nib.Nifti2Image(nifti.dataobj, nifti.affine), tmp_path / "second.nii")
    mask = nib.Nifti1Image(REGION.T, nifti.affine)
    for cell in (loud, [loud], tmp_path / "second.nii", nifti, oblique(GREY)):
        assert_is_the_scan(*load_scan(cell, mask))


def test_sarcoma_scans_are_read_as_itk_reads_them(real_data):
    for path in sorted((real_data / "sarcoma/images").glob("STS_00[12]*")):
        ours, theirs = load_image(path), sitk.ReadImage(path)
        assert sitk.Hash(ours) == sitk.Hash(theirs)
        for read in ("GetPixelID", "GetOrigin", "GetSpacing", "GetDirection"):
            assert getattr(ours, read)() == getattr(theirs, read)()


def test_scaled_integers_are_read_as_itk_reads_them(tmp_path, nifti):
    scaled = nib.Nifti1Image(GREY.T * 0.37 - 5, nifti.affine, dtype=np.int16)
    nib.save(scaled, path := tmp_path / "scaled.nii")
    np.testing.assert_array_equal(
        voxels(load_image(path)), voxels(sitk.ReadImage(path)), strict=True
    )


@given(st.sampled_from(ORIENTATIONS), st.integers(0, 2), st.sampled_from([1, 3, 255, 0.5, -1]))
def test_a_flipped_permuted_cropped_or_float_mask_is_the_same(orientation, crop, value):
    mask = sitk.Crop(oblique(REGION * np.float32(value)), [crop] * 3, [crop] * 3)
    assert_is_the_scan(*load_scan(oblique(GREY), sitk.DICOMOrient(mask, orientation)))


def test_the_callers_mask_is_left_alone():
    mask = oblique(REGION)
    mask.SetOrigin(origin := (-40.001, 12.5, 100))
    assert_is_the_scan(*load_scan(oblique(GREY), mask))
    assert mask.GetOrigin() == origin


def test_a_trailing_axis_and_grey_as_rgb(tmp_path, nifti):
    nib.save(nib.Nifti1Image(REGION.T[..., None], nifti.affine), mask := tmp_path / "mask.nii")
    nib.save(nib.Nifti1Image(GREY.T[..., None, None], nifti.affine), tmp_path / "five.nii")
    rgb = sitk.Compose([oblique(GREY.astype(np.uint8))] * 3)
    packed = np.rec.fromarrays([GREY.T.astype(np.uint8)] * 3, names="R,G,B")
    nib.save(nib.Nifti1Image(np.asarray(packed), nifti.affine), tmp_path / "packed.nii")
    cells = [written(rgb, tmp_path / f"rgb.{suffix}") for suffix in ("nrrd", "nii", "mha")]
    cells += [tmp_path / "five.nii", tmp_path / "packed.nii", sitk.JoinSeries([oblique(GREY)])]
    for cell in cells:
        assert_is_the_scan(*load_scan(cell, mask))


@pytest.mark.parametrize("suffix", ["nii.gz", "nrrd", "mha"])
@pytest.mark.parametrize("join", [sitk.JoinSeries, sitk.Compose])
def test_several_volumes_need_a_choice(tmp_path, suffix, join):
    path = written(join([oblique(GREY * 2), oblique(GREY)]), tmp_path / f"dwi.{suffix}")
    with pytest.raises(InputError, match=r"2 volumes, numbered 0 to 1. Choose with volume="):
        load_image(path)
    assert_is_the_scan(*load_scan(path, oblique(REGION), volume=1))


def test_a_single_slice_with_and_without_a_third_axis(tmp_path):
    flat = written(oblique(GREY)[:, :, 3], tmp_path / "flat.nii")
    deep = written(oblique(GREY)[:, :, 3:4], tmp_path / "deep.nrrd")
    for image, mask in [(flat, oblique(REGION)[:, :, 3:4]), (deep, oblique(REGION)[:, :, 3])]:
        np.testing.assert_array_equal(voxels(load_scan(image, mask)[1]).squeeze(), REGION[3])
    with pytest.raises(InputError, match="slices cannot be matched"):
        load_scan(flat, oblique(REGION))


def test_labels():
    labels = REGION.copy()
    labels[0, :2, 0], labels[8, :3, 0] = 2, 4
    image, mask = oblique(GREY), oblique(labels)
    assert_is_the_scan(*load_scan(image, mask, 1))
    assert voxels(load_mask(mask, image, [2, 4])).sum() == 5
    with pytest.raises(InputError, match=r"has labels 1, 2 and 4. Choose one with mask_label="):
        load_scan(image, mask)
    for label in (3, 0, "tumour"):
        with pytest.raises(InputError, match=r"no label .*, only 1, 2, 4"):
            load_scan(image, mask, label)


def shifted(image, voxels_along_x):
    image.SetOrigin(image.TransformIndexToPhysicalPoint((voxels_along_x, 0, 0)))
    return image


@pytest.mark.parametrize(
    ("image", "mask", "message"),
    [
        (oblique(GREY), oblique(REGION * 0), "is empty"),
        (oblique(GREY), shifted(oblique(REGION), 100), "wholly outside the image"),
        (oblique(GREY), shifted(oblique(REGION), 8), "49% outside the image"),
        (oblique(GREY), oblique(REGION)[4:5, 3:4, 2:3], "one voxel"),
        (oblique(GREY), oblique(REGION * GREY / 250), "threshold it"),
        (oblique(REGION), oblique(GREY), "swapped"),
        (oblique(GREY), np.nan, "the mask's cell is empty"),
        (GREY, oblique(REGION), "ndarray"),
        ("nowhere.nii", oblique(REGION), "image 'nowhere.nii' does not exist"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("label", [None, 1])
def test_scans_that_cannot_be_measured(image, mask, message, label):
    with pytest.raises(InputError, match=message):
        load_scan(image, mask, label)


@pytest.mark.parametrize("suffix", ["nii.gz", "nrrd"])
def test_nan_is_never_taken_for_zero(tmp_path, suffix):
    grey = GREY.astype(np.float32)
    grey[0, 0, 0] = np.nan
    mask = oblique(np.where(REGION, 1, np.nan))
    image, region = load_scan(written(oblique(grey), tmp_path / f"a.{suffix}"), mask)
    np.testing.assert_array_equal(voxels(region), REGION)
    require_finite(image[1:, :, :])
    with pytest.raises(InputError, match="1 NaN or infinite voxels in the part"):
        require_finite(image)
    grey[3, 4, 4:6] = np.nan, np.inf
    with pytest.raises(InputError, match=r"2 NaN or infinite voxels inside the mask. Replace"):
        load_scan(written(oblique(grey), tmp_path / f"a.{suffix}"), mask)


def test_nifti_headers_that_itk_rejects(tmp_path, nifti):
    def sheared(amount):
        affine = nifti.affine.copy()
        affine[:3, 1] += amount * affine[:3, 0]
        nib.save(nib.Nifti1Image(GREY.T, affine), path := tmp_path / f"{amount}.nii")
        with pytest.raises(RuntimeError, match="orthonormal"):
            sitk.ReadImage(path)
        return path

    image, mask = load_scan(sheared(1e-3), oblique(REGION))
    np.testing.assert_array_equal(voxels(image), GREY)
    np.testing.assert_array_equal(voxels(mask), REGION)
    with pytest.raises(InputError, match=r"from a right angle.*Resample"):
        load_image(sheared(0.2))


@pytest.mark.parametrize("suffix", ["nii", "nii.gz", "nrrd", "mha"])
def test_truncated_and_damaged_files(tmp_path, suffix):
    path = written(oblique(GREY), tmp_path / f"a.{suffix}")
    whole = path.read_bytes()
    changed = [whole[:1000] + bytes([whole[1000] ^ 255]) + whole[1001:]] * (suffix != "nii")
    for content in (b"", b"not an image", whole[:100], whole[:-200], *changed):
        path.write_bytes(content)
        with pytest.raises(InputError, match="cut short, damaged"):
            load_image(path)


def header_only(path, side, spacing=True):
    if path.suffix == ".nrrd":
        fields = ["NRRD0004", "type: short", "dimension: 3", "encoding: raw", "endian: little"]
        fields += [f"sizes: {side} {side} {side}", *["spacings: 1 1 1"] * spacing, ""]
    elif path.suffix == ".mha":
        fields = ["ObjectType = Image", "NDims = 3", f"DimSize = {side} {side} {side}"]
        fields += ["ElementSpacing = 1 1 1"] * spacing
        fields += ["ElementType = MET_SHORT", "ElementDataFile = LOCAL"]
    else:
        header = nib.Nifti1Header()
        header.set_data_shape([side] * 3)
        header["pixdim"][1:4], header["vox_offset"] = spacing, 352
        path.write_bytes(gzip.compress(header.binaryblock + bytes(100)))
        return path
    path.write_bytes("\n".join([*fields, ""]).encode() + bytes(100))
    return path


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nrrd", "a.mha"])
def test_absurd_sizes_and_unknown_spacings(tmp_path, name):
    assert load_image(header_only(tmp_path / name, 2)).GetSize() == (2, 2, 2)
    with pytest.raises(InputError, match="declares 30000 × 30000 × 30000 voxels"):
        load_image(header_only(tmp_path / name, 30_000))
    with pytest.raises(InputError, match="its header declares"):
        load_image(header_only(tmp_path / name, 1200))
    with pytest.raises(InputError, match="does not state its voxel size"):
        load_image(header_only(tmp_path / name, 2, spacing=False))


def test_pictures_and_lists_of_volumes(tmp_path):
    picture = written(sitk.GetImageFromArray(REGION[3]), tmp_path / "a.png")
    with pytest.raises(InputError, match="without a voxel size"):
        load_image(picture)
    with pytest.raises(InputError, match="there are 2 images"):
        load_image([written(oblique(GREY), tmp_path / f"{n}.nii") for n in "ab"])


def test_slicer_segments_by_name_or_number(real_data):
    folder = real_data / "volumes/slicer"
    image = load_image(folder / "CTChest4.nrrd")
    plain, layered = folder / "Segmentation.seg.nrrd", folder / "SegmentationOverlapping.seg.nrrd"

    def on_image(stored):
        return voxels(sitk.Resample(stored, image, interpolator=sitk.sitkNearestNeighbor))

    ribs = on_image(sitk.ReadImage(plain) == 1)
    assert ribs.sum() > 1000
    for path, label in itertools.product([plain, layered], ["ribs", "RIBS", 1]):
        np.testing.assert_array_equal(voxels(load_mask(path, image, label)), ribs)
    second_layer = on_image(sitk.VectorIndexSelectionCast(sitk.ReadImage(layered), 1))
    for label in (8, "overlapping sphere"):
        np.testing.assert_array_equal(voxels(load_mask(layered, image, label)), second_layer)
    with pytest.raises(InputError, match="1 'ribs', 2 'cervical vertebral column'"):
        load_mask(plain, image)


def test_one_slice_of_a_series_is_told_from_a_misplaced_mask():
    with pytest.raises(InputError, match="series' folder"):
        load_scan(oblique(GREY[:1]), oblique(REGION))
