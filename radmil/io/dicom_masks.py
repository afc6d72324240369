"""RTSTRUCT and DICOM-SEG as masks, each on a grid that holds all of the outline."""

from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk

from radmil.core.errors import InputError
from radmil.core.patients import name_some
from radmil.io.dicom_frames import Frame, damaged, frames_of, read_headers, stored_values
from radmil.io.dicom_series import FRAME_OF_REFERENCE, SERIES, require_one_grid
from radmil.io.mask_labels import MaskLabel, choose_segments
from radmil.io.volume_files import require_sane_size

_ON_PLANE = 0.1  # of the distance between slices


def read_dicom_mask(paths: list[Path], like: sitk.Image, label: MaskLabel, name: str) -> sitk.Image:
    """The chosen structures or segments as 0 and 1, still to be aligned with `like`."""
    files = [f for f in read_headers(paths, name) if f.get("Modality") in ("RTSTRUCT", "SEG")]
    if not files:
        raise InputError(f"{name} holds no RTSTRUCT or DICOM-SEG. Are image and mask swapped?")
    if len(files) > 1:
        listed = name_some(f"'{file.filename}'" for file in files)
        raise InputError(f"{name} holds several segmentations: {listed}. Name one in the cohort.")
    if like.GetDimension() != 3:
        raise InputError(f"{name} lies in 3-D space, but the image is 2-D. Give the DICOM series.")
    read = _structures if files[0].Modality == "RTSTRUCT" else _segments
    try:
        _require_same_space(files[0], like, name)
        return read(files[0], like, label, name)
    except InputError:
        raise
    except (AttributeError, ValueError, TypeError, IndexError, EOFError, OSError) as error:
        raise damaged(files[0].filename, error) from error


def fill_polygon(corners: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The pixels whose centres lie inside, by the even-odd rule. Corners are (x, y) in pixels."""
    (x, y), (next_x, next_y) = corners.T, np.roll(corners, -1, axis=0).T
    rows = np.arange(shape[0])[:, None]
    row, edge = np.nonzero((y <= rows) != (next_y <= rows))
    crossing = x[edge] + (row - y[edge]) / (next_y - y)[edge] * (next_x - x)[edge]
    flips = np.zeros((shape[0], shape[1] + 1), np.uint8)
    np.bitwise_xor.at(flips, (row, np.ceil(crossing).clip(0, shape[1]).astype(int)), 1)
    return np.bitwise_xor.accumulate(flips, axis=1)[:, :-1]


def _require_same_space(file: pydicom.Dataset, like: sitk.Image, name: str) -> None:
    space = like.GetMetaData(FRAME_OF_REFERENCE) if like.HasMetaDataKey(FRAME_OF_REFERENCE) else ""
    series = like.GetMetaData(SERIES) if like.HasMetaDataKey(SERIES) else ""
    items = [file, *file.get("ReferencedFrameOfReferenceSequence", [])]
    spaces = {item.get("FrameOfReferenceUID") for item in items} - {None, ""}
    if not space or not spaces or space.strip(" \0") in spaces:
        return
    if not any(
        tag.keyword == "SeriesInstanceUID" and tag.value == series for tag in file.iterall()
    ):
        raise InputError(
            f"{name} was drawn on a scan with another frame of reference than the image's. Pair it "
            "with that scan, or register the two and save the mask as NIfTI or NRRD."
        )


def _structures(file: pydicom.Dataset, like: sitk.Image, label: MaskLabel, name: str) -> sitk.Image:
    outlines = {
        int(roi.ReferencedROINumber): [
            contour
            for contour in roi.get("ContourSequence", [])
            if contour.ContourGeometricType.startswith("CLOSED")
        ]
        for roi in file.ROIContourSequence
    }
    names = {int(roi.ROINumber): roi.get("ROIName", "") for roi in file.StructureSetROISequence}
    if label is None:  # points of interest and structures that were never drawn are no choice
        names = {number: text for number, text in names.items() if outlines.get(number)}
    structures = [
        [np.array(c.ContourData, dtype=float).reshape(-1, 3) for c in outlines.get(number, [])]
        for number in choose_segments(names, label, name)
    ]
    contours = [contour for structure in structures for contour in structure]
    if not contours:
        raise InputError(f"{name} has no closed outline for {label!r}. Choose another structure.")

    axes, spacing = _contour_grid(contours, like)
    origin = np.array(like.GetOrigin()) @ axes
    heights = np.array([(contour @ axes[:, 2]).mean() for contour in contours])
    spacing[2] = _slice_step(heights, axes[:, 2], like, name)
    origin[2] = heights.min()
    points = (np.concatenate(contours) @ axes - origin) / spacing
    if np.abs(points[:, 2] - points[:, 2].round()).max() > 2 * _ON_PLANE:
        raise InputError(
            f"{name} has outlines that do not lie in parallel, evenly spaced planes. "
            "Export it as a label map."
        )
    low, high = points.min(axis=0).round(), points.max(axis=0).round()
    require_sane_size(size := (high - low + 1).astype(int).tolist(), name)
    origin += low * spacing
    voxels = np.zeros(size[::-1], np.uint8)
    for structure in structures:
        own = np.zeros_like(voxels)
        for contour in structure:  # one inside another is a hole
            corners = (contour @ axes - origin) / spacing
            own[round(corners[0, 2])] ^= fill_polygon(corners[:, :2], own.shape[1:])
        voxels |= own
    return _placed(voxels, axes, spacing, origin)


def _contour_grid(contours: list[np.ndarray], like: sitk.Image) -> tuple[np.ndarray, np.ndarray]:
    """The image's axes and spacing if the contours lie along its slices; else a finer grid."""
    axes, spacing = np.reshape(like.GetDirection(), (3, 3)), np.array(like.GetSpacing())
    for order in ([0, 1, 2], [2, 0, 1], [1, 2, 0]):
        tilt = max(np.ptp(contour @ axes[:, order[2]]) for contour in contours)
        if tilt < _ON_PLANE * spacing[order[2]]:
            return axes[:, order], spacing[order]
    centred = np.concatenate([contour - contour.mean(axis=0) for contour in contours])
    return np.linalg.svd(centred, full_matrices=False)[2].T, np.full(3, spacing.min() / 4)


def _slice_step(heights: np.ndarray, normal: np.ndarray, like: sitk.Image, name: str) -> float:
    """How thick the outlined slices are, given the heights of their planes along `normal`."""
    cosines = np.abs(normal @ np.reshape(like.GetDirection(), (3, 3)))
    own = like.GetSpacing()[cosines.argmax()]
    slices = (heights - normal @ like.GetOrigin()) / own
    on_slices = cosines.max() > 0.9999 and np.abs(slices - slices.round()).max() < _ON_PLANE
    gaps = np.diff(np.sort(heights))
    gaps = gaps[gaps > 0.05]
    # Outlines on every other slice, or sparser still, were drawn on a thicker series.
    is_sparser = len(gaps) > 1 and 1.5 * own < gaps.min() <= 10
    if on_slices and not is_sparser:
        return own
    if not len(gaps):
        raise InputError(
            f"{name} has one slice, of unknown thickness, that is not a slice of the image. "
            "Pair it with the scan on which it was drawn."
        )
    return float(gaps.sum() / (gaps / gaps.min()).round().sum())


def _segments(file: pydicom.Dataset, like: sitk.Image, label: MaskLabel, name: str) -> sitk.Image:
    names = {int(s.SegmentNumber): s.get("SegmentLabel", "") for s in file.SegmentSequence}
    is_label_map = file.SegmentationType == "LABELMAP"
    if is_label_map:
        names.pop(int(file.get("PixelPaddingValue", 0)), None)
    chosen = choose_segments(names, label, name)
    frames = frames_of(file)
    require_one_grid(frames, name)
    axes = frames[0].axes
    places = np.array([frame.get("ImagePositionPatient") for frame in frames], float) @ axes
    spacing = np.array([*frames[0].get("PixelSpacing")[::-1], 0], dtype=float)
    spacing[2] = _segment_step(frames[0], places[:, 2], like, name)
    corners = (places - places.min(axis=0)) / spacing
    if np.abs(corners - corners.round()).max() > 2 * _ON_PLANE:
        raise InputError(f"{name} has frames that do not lie on one grid. Export it as NRRD.")
    corners = corners.round().astype(int)
    size = (corners.max(axis=0) + np.array([file.Columns, file.Rows, 1])).tolist()
    require_sane_size(size, name)
    voxels = np.zeros(size[::-1], np.uint8)
    full = file.get("MaximumFractionalValue") or 1
    for frame, values, (x, y, z) in zip(frames, stored_values(file)[..., 0], corners, strict=True):
        if is_label_map:
            values = np.isin(values, chosen)
        elif int(frame.get("ReferencedSegmentNumber")) not in chosen:
            continue
        elif ((values != 0) & (values != full)).any():
            raise InputError(f"{name} holds probabilities. Threshold it, and save it as binary.")
        voxels[z, y : y + file.Rows, x : x + file.Columns] |= values != 0
    return _placed(voxels, axes, spacing, places.min(axis=0))


def _segment_step(frame: Frame, heights: np.ndarray, like: sitk.Image, name: str) -> float:
    """Empty frames may be left out, so the stated spacing counts if the frames agree with it."""
    if stated := abs(float(frame.get("SpacingBetweenSlices") or 0)):
        slices = (heights - heights.min()) / stated
        if np.abs(slices - slices.round()).max() < _ON_PLANE and (
            not slices.any() or (np.diff(np.sort(slices.round())) == 1).any()
        ):
            return stated
    return _slice_step(heights, frame.axes[:, 2], like, name)


def _placed(
    voxels: np.ndarray, axes: np.ndarray, spacing: np.ndarray, origin: np.ndarray
) -> sitk.Image:
    """`origin` is measured along `axes`."""
    image = sitk.GetImageFromArray(voxels)
    image.SetSpacing(spacing.tolist())
    image.SetOrigin((axes @ origin).tolist())
    image.SetDirection(axes.ravel().tolist())
    return image
