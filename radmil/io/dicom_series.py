"""A DICOM series as one volume, with each slice in its place and on its own scale."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk

from radmil.core.errors import InputError
from radmil.io.dicom_choice import choose_volume
from radmil.io.dicom_frames import Frame, frames_of, read_headers, stored_values
from radmil.io.dicom_suv import suv_factor
from radmil.io.volume_files import require_sane_size

FRAME_OF_REFERENCE, SERIES = "0020|0052", "0020|000e"
"""The image's metadata under these keys tell whether a DICOM mask belongs to it."""


def read_dicom_image(paths: list[Path], volume: int | str | None, name: str) -> sitk.Image:
    """CT in Hounsfield units, PET in SUV, and other modalities as rescaled by their headers."""
    headers = read_headers(paths, name)
    files = [
        file
        for file in headers
        if "Image Storage" in file.SOPClassUID.name
        or ("Rows" in file and file.get("Modality") != "SEG")
    ]
    if not files:
        raise InputError(
            f"{name} holds {headers[0].SOPClassUID.name} and no image. Are image and mask swapped?"
        )
    # A file that was copied twice is one slice.
    distinct = {
        (file.get("SOPInstanceUID"), str(file.get("ImagePositionPatient"))): file for file in files
    }
    frames = choose_volume([f for file in distinct.values() for f in frames_of(file)], volume, name)
    first = frames[0]
    require_sane_size([first.file.Columns, first.file.Rows, len(frames)], name)
    _refuse_special_pixels(first, name)
    pixel = first.numbers("PixelSpacing")
    pixel = first.numbers("ImagerPixelSpacing") if pixel is None else pixel
    if pixel is None or pixel.shape != (2,) or not (pixel > 0).all():
        raise InputError(f"{name} does not state its pixel size. Export the original series.")

    if len(frames) == 1 and first.get("ImagePositionPatient") is None:  # a radiograph
        image = sitk.GetImageFromArray(_real_values(frames, name)[0])
        image.SetSpacing(pixel[::-1].tolist())
        return image
    frames, step = _stacked(frames, name)
    image = sitk.GetImageFromArray(_real_values(frames, name))
    image.SetSpacing([pixel[1], pixel[0], step])
    image.SetOrigin([float(value) for value in frames[0].get("ImagePositionPatient")])
    image.SetDirection(first.axes.ravel().tolist())
    image.SetMetaData(FRAME_OF_REFERENCE, str(first.get("FrameOfReferenceUID") or ""))
    image.SetMetaData(SERIES, str(first.get("SeriesInstanceUID") or ""))
    return image


def require_one_grid(frames: list[Frame], name: str) -> None:
    for keyword in ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing"):
        if lacking := next((frame for frame in frames if frame.get(keyword) is None), None):
            raise InputError(
                f"'{lacking.file.filename}' lacks {keyword}, so its slice cannot be placed. "
                "Export the original series, with its geometry."
            )
    for keyword in ("Rows", "Columns", "PixelSpacing", "ImageOrientationPatient"):
        values = np.array([frame.get(keyword) for frame in frames], dtype=float)
        odd = np.abs(values - np.median(values, axis=0)).reshape(len(frames), -1).max(axis=1) > 1e-3
        if odd.any():
            raise InputError(
                f"{name} has slices that differ in {keyword}, such as "
                f"'{frames[odd.argmax()].file.filename}'. Keep one stack of slices in the folder."
            )


def _stacked(frames: list[Frame], name: str) -> tuple[list[Frame], float]:
    """The frames from bottom to top, and the distance between them."""
    require_one_grid(frames, name)
    first = frames[0]
    stated = abs(float(first.get("SpacingBetweenSlices") or 0))
    thickness = float(first.get("SliceThickness") or 0)
    if len(frames) == 1:
        if not (stated or thickness):
            raise InputError(f"{name} is one slice of unknown thickness. Name the series' folder.")
        return frames, stated or thickness
    places = np.array([frame.get("ImagePositionPatient") for frame in frames], float) @ first.axes
    order = np.argsort(places[:, 2])
    frames, places = [frames[position] for position in order], places[order]
    gaps = np.diff(places[:, 2])
    step = float(gaps.mean())
    errors = np.abs(places - np.linspace(places[0], places[-1], len(places)))
    usual = float(np.quantile(gaps, 0.5, method="lower"))
    if stated and step > 1.9 * max(stated, thickness):  # evenly spaced, but only every other one
        usual = stated
    # Some scanners round positions to a tenth of a millimetre.
    if errors[:, 2].max() > max(0.02 * step, min(0.11, 0.2 * step)) or not 0 < step < 1.9 * usual:
        at = int(np.abs(gaps - usual).argmax())
        raise InputError(
            f"{name} has missing or unevenly spaced slices: {gaps[at]:.3g} mm lie between "
            f"'{Path(frames[at].file.filename).name}' and "
            f"'{Path(frames[at + 1].file.filename).name}', where {usual:.3g} mm is usual. "
            "Export the whole series again, or resample it to even spacing."
        )
    if (drift := np.ptp(places[:, :2], axis=0).max()) > 0.5 * min(first.get("PixelSpacing")):
        raise InputError(
            f"{name} has slices that shift sideways by {drift:.3g} mm, as with a gantry tilt. "
            "Convert it to NIfTI with a tool that corrects the tilt, such as dcm2niix."
        )
    return frames, step


def _refuse_special_pixels(frame: Frame, name: str) -> None:
    kinds = {
        "a mosaic of slices": "MOSAIC" in (frame.get("ImageType") or ()),
        "palette colours": frame.get("PhotometricInterpretation") == "PALETTE COLOR",
        "values that need a look-up table": frame.get("ModalityLUTSequence"),
    }
    if kind := next((kind for kind, present in kinds.items() if present), None):
        raise InputError(f"{name} holds {kind}. Convert it to a grey NIfTI image first.")


def _real_values(frames: list[Frame], name: str) -> np.ndarray:
    slopes = np.array([float(frame.get("RescaleSlope") or 1) for frame in frames])
    intercepts = np.array([float(frame.get("RescaleIntercept") or 0) for frame in frames])
    modality = frames[0].get("Modality")
    factor = suv_factor(frames, name) if modality == "PT" else 1.0
    files = {id(frame.file): frame.file for frame in frames}
    stored = {key: stored_values(file) for key, file in files.items()}
    values = np.stack([stored[id(frame.file)][frame.number] for frame in frames])
    if (values != values[..., :1]).any():
        raise InputError(f"{name} is in colour, like a screenshot. Export the original series.")
    values = values[..., 0]
    if frames[0].get("PhotometricInterpretation") == "MONOCHROME1" and modality not in ("PT", "NM"):
        highest = 2 ** frames[0].file.BitsStored - 1 if values.dtype.kind == "u" else -1
        values = highest - values
    if modality != "PT" and (slopes == 1).all() and not intercepts.any():
        return values
    whole = modality != "PT" and not (np.append(slopes, intercepts) % 1).any()
    dtype = np.int32 if whole and values.itemsize <= 2 and np.abs(slopes).max() < 2**14 else float
    values = values.astype(dtype)
    values *= (slopes * factor).astype(dtype)[:, None, None]
    values += (intercepts * factor).astype(dtype)[:, None, None]
    return values
