"""DICOM files as frames: where each lies, and its stored values."""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom.errors import InvalidDicomError
from pydicom.uid import RLELossless

from radmil.core.errors import InputError
from radmil.io.volume_files import require_sane_size

MOST_FILES = 20_000

_PIXEL_TAGS = (
    *("SOPClassUID", "SOPInstanceUID", "SamplesPerPixel", "PhotometricInterpretation", "Rows"),
    *("Columns", "PlanarConfiguration", "NumberOfFrames", "BitsAllocated", "BitsStored"),
    *("HighBit", "PixelRepresentation", "PixelData"),
)


@dataclass(frozen=True, eq=False)
class Frame:
    """A classic file's one slice, or one of a multi-frame file's."""

    file: pydicom.Dataset
    number: int
    groups: tuple[pydicom.Dataset, ...]

    def get(self, keyword: str) -> Any:
        """The value for this frame, for all frames or for the file; None if it is empty."""
        for group in (*self.groups, self.file):
            if (value := group.get(keyword)) not in (None, ""):
                return value
        return None

    def numbers(self, keyword: str) -> np.ndarray | None:
        value = self.get(keyword)
        return None if value is None else np.array(value, dtype=float)

    @property
    def axes(self) -> np.ndarray:
        """Unit vectors along a row, down a column and through the slices, as columns."""
        along, down = np.array(self.get("ImageOrientationPatient"), dtype=float).reshape(2, 3)
        left, _, right = np.linalg.svd(np.column_stack([along, down, np.cross(along, down)]))
        return left @ right


def read_headers(paths: list[Path], name: str) -> list[pydicom.Dataset]:
    """The DICOM files among the paths and below them. Pixels stay on disk."""
    headers: list[pydicom.Dataset] = []
    for path in _files_below(paths, name):
        is_meant = path in paths or path.suffix.lower() in (".dcm", ".ima")
        try:
            # Old files lack the preamble by which the format is known.
            header = pydicom.dcmread(path, defer_size="16 KB", force=is_meant)
            known = "SOPClassUID" in header
        except InvalidDicomError:
            continue
        except Exception as error:  # pydicom has no one class for damage
            raise damaged(path, error) from error
        if known:
            headers.append(header)
        elif "DirectoryRecordSequence" not in header:
            raise InputError(
                f"'{path}' is damaged, or is not DICOM, NIfTI, NRRD or MHA. Export it again."
            )
    if not headers:
        raise InputError(f"{name} holds no DICOM files. Name a series' folder, or the file itself.")
    return headers


def frames_of(file: pydicom.Dataset) -> list[Frame]:
    if not (file.get("Rows") and file.get("Columns") and "PixelData" in file):
        raise damaged(file.filename, "it has no pixels")
    count = int(file.get("NumberOfFrames") or 1)
    require_sane_size([file.Columns, file.Rows, count], f"'{file.filename}'")
    shared = _groups_in(file.get("SharedFunctionalGroupsSequence", []))
    own = file.get("PerFrameFunctionalGroupsSequence") or [pydicom.Dataset()]
    if len(own) != count:
        raise InputError(
            f"'{file.filename}' has {count} frames but does not say where each lies. "
            "Convert it to NIfTI with a tool that knows this scanner."
        )
    return [Frame(file, n, (*_groups_in([groups]), *shared)) for n, groups in enumerate(own)]


def stored_values(file: pydicom.Dataset) -> np.ndarray:
    """All frames as (frames, rows, columns, samples), before any rescaling."""
    try:
        syntax = file.file_meta.setdefault("TransferSyntaxUID", "1.2.840.10008.1.2").value
        if syntax.is_compressed and syntax != RLELossless:
            values = _decoded_by_itk(file)
        else:
            values = pydicom.pixels.pixel_array(file)
        values = values.reshape(-1, file.Rows, file.Columns, file.get("SamplesPerPixel", 1))
    except (RuntimeError, ValueError, AttributeError, EOFError, OSError, StopIteration) as error:
        raise damaged(file.filename, str(error).strip().rpartition("\n")[2]) from error
    del file.PixelData
    return values.astype(values.dtype.newbyteorder("="), copy=False)


def damaged(path: object, reason: object) -> InputError:
    return InputError(f"'{path}' is cut short or damaged ({reason}). Export the series again.")


def _files_below(paths: list[Path], name: str) -> list[Path]:
    def refuse(error: OSError) -> None:
        raise InputError(f"'{error.filename}' cannot be read: {error.strerror}.")

    files = [path for path in paths if not path.is_dir()]
    for path in filter(Path.is_dir, paths):
        for folder, _, names in os.walk(path, onerror=refuse):
            files += [Path(folder, file) for file in names if not file.startswith(".")]
            if len(files) > MOST_FILES:
                raise InputError(f"{name} holds over {MOST_FILES:,} files. Name a series' folder.")
    return sorted(files)


def _groups_in(sequence: Any) -> list[pydicom.Dataset]:
    """The items of a frame's functional groups, each of which is a sequence of one."""
    return [
        group.value[0]
        for item in sequence
        for group in item
        if group.VR == "SQ" and group.value and not group.is_private
    ]


def _decoded_by_itk(file: pydicom.Dataset) -> np.ndarray:
    """ITK has the JPEG decoders. It is shown the pixels alone, or it would rescale them."""
    bare = pydicom.Dataset()
    bare.file_meta = file.file_meta
    for keyword in _PIXEL_TAGS:
        if keyword in file:
            bare.add(file[keyword])
    if bare.PhotometricInterpretation == "MONOCHROME1":  # which ITK would invert
        del bare.PhotometricInterpretation
        bare.PhotometricInterpretation = "MONOCHROME2"
    with tempfile.TemporaryDirectory() as folder:
        bare.save_as(path := Path(folder, "pixels.dcm"), enforce_file_format=True)
        return sitk.GetArrayFromImage(sitk.ReadImage(str(path), imageIO="GDCMImageIO"))
