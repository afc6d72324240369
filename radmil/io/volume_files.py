"""Reading a NIfTI, NRRD or MetaImage file, with its header checked before its voxels."""

import math
import re
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
from isal import igzip, igzip_lib

from radmil.core.errors import InputError

MOST_VOXELS = 2**31
"""A whole-body CT has a quarter of this."""

_READERS = {
    ".nii": "NiftiImageIO",
    ".hdr": "NiftiImageIO",
    ".img": "NiftiImageIO",
    ".nrrd": "NrrdImageIO",
    ".nhdr": "NrrdImageIO",
    ".mha": "MetaImageIO",
    ".mhd": "MetaImageIO",
}
_MILLIMETRES_IN = {"meter": 1000.0, "micron": 0.001}
_MOST_SHEAR = 2e-3  # the cosine between axes; at this, a voxel 50 mm away is off by 0.1 mm
_DEFLATE_BEST_RATIO = 1032
_PACKED_METAIMAGE = re.compile(rb"(?is)CompressedData *= *True.*?ElementDataFile *= *LOCAL\r?\n")


def is_volume_file(path: Path) -> bool:
    return _format_of(path) in _READERS


def read_volume_file(path: Path) -> sitk.Image:
    """The file's image as it is stored: with all its axes and components, in its pixel type."""
    reader = sitk.ImageFileReader()
    reader.SetImageIO(_READERS[_format_of(path)])
    reader.SetFileName(str(path))
    if reader.GetImageIO() == "NiftiImageIO":
        return _read_nifti(path, reader)
    try:
        reader.ReadImageInformation()
        shape = [*reader.GetSize(), reader.GetNumberOfComponents()]
        require_sane_size(shape, f"'{path}'")
        _check_what_itk_lets_pass(path, math.prod(shape))
        return reader.Execute()
    except (RuntimeError, zlib.error) as error:
        raise _damaged(path, str(error).strip().splitlines()[-1]) from None


def require_sane_size(shape: Sequence[int], name: str) -> None:
    if not 0 < math.prod(map(int, shape)) <= MOST_VOXELS or min(shape) < 1:
        raise InputError(
            f"{name} declares {' × '.join(str(n) for n in shape if n != 1)} voxels; the limits are "
            f"1 and {MOST_VOXELS:,}. If the header is not damaged, crop the image."
        )


def image_from_nibabel(source: Any, name: str) -> sitk.Image:
    """A nibabel image in ITK's coordinates (LPS, millimetres)."""
    require_sane_size(source.shape, name)
    if source.affine is None:
        raise InputError(f"{name} has no affine, so its voxel size is unknown. Give it one.")
    image = _image_of(np.asanyarray(source.dataobj), name)
    _place(image, source.affine, source.header, name)
    return image


def _format_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _damaged(path: Path, reason: object) -> InputError:
    return InputError(
        f"'{path}' is cut short, damaged or not in the format of its name ({reason}). "
        "Copy or export it again."
    )


def _no_spacing(name: str) -> InputError:
    return InputError(
        f"{name} does not state its voxel size. Export it again from the scan, or set the spacing "
        "in its header."
    )


def _check_what_itk_lets_pass(path: Path, values: int) -> None:
    """It takes 1 mm where the header is silent, and returns whatever a damaged .mha unpacks to."""
    with path.open("rb") as file:
        header = file.read(2**16)
        if not re.search(rb"(?im)^(space ?directions:|spacings:|Element(Spacing|Size) *=)", header):
            raise _no_spacing(f"'{path}'")
        is_whole = path.suffix.lower() in (".nrrd", ".mha") and b"encoding: b" not in header
        if is_whole and values > path.stat().st_size * _DEFLATE_BEST_RATIO:
            raise _damaged(path, f"its header declares {values:,} values")
        if packed := _PACKED_METAIMAGE.search(header):
            file.seek(packed.end())
            stream = zlib.decompressobj(zlib.MAX_WBITS | 32)
            while not stream.eof and (block := file.read(2**16)):
                stream.decompress(block)  # at its end, zlib verifies its checksum


def _read_nifti(path: Path, reader: sitk.ImageFileReader) -> sitk.Image:
    """Geometry as ITK reads it, so as to equal other tools; voxels as nibabel does.

    ITK turns NaN into 0, and fills the missing part of a truncated file with 0, without a word.
    """
    import nibabel

    name = f"'{path}'"
    try:
        source, voxels = _nifti_with_voxels(path)
    except (  # type: ignore[misc]  # isal declares its error as an instance
        OSError,
        EOFError,
        zlib.error,
        igzip_lib.IsalError,
        nibabel.filebasedimages.ImageFileError,
        nibabel.spatialimages.HeaderDataError,
        nibabel.wrapstruct.WrapStructError,
    ) as error:
        raise _damaged(path, str(error).splitlines()[0]) from None
    try:
        reader.ReadImageInformation()
    except RuntimeError:  # most often, axes that rounding has left not quite at right angles
        image = _image_of(voxels, name)
        _place(image, source.affine, source.header, name)
        return image
    if reader.GetPixelID() == sitk.sitkFloat32:  # also scaled integers, which nibabel makes double
        voxels = voxels.astype(np.float32, copy=False)
    image = _image_of(voxels, name)
    if image.GetDimension() != reader.GetDimension():
        _place(image, source.affine, source.header, name)
        return image
    image.SetSpacing(reader.GetSpacing())
    image.SetOrigin(reader.GetOrigin())
    image.SetDirection(reader.GetDirection())
    return image


def _nifti_with_voxels(path: Path) -> tuple[Any, np.ndarray]:
    import nibabel

    name, packed = f"'{path}'", path.suffix.lower() == ".gz"
    if _format_of(path) != ".nii":
        source: Any = nibabel.load(path, mmap=False)
        require_sane_size(source.shape, name)
        return source, np.asanyarray(source.dataobj)
    with (igzip.open if packed else open)(path, "rb") as file:
        start = file.read(nibabel.Nifti2Header.sizeof_hdr)
        is_second = nibabel.Nifti2Header.may_contain_header(start)
        kind: Any = nibabel.Nifti2Image if is_second else nibabel.Nifti1Image
        if not kind.header_class.may_contain_header(start):
            raise _damaged(path, "it has no NIfTI header")
        # nibabel's own check would replace a voxel size of 0 with 1.
        header = kind.header_class(start[: kind.header_class.sizeof_hdr], check=False)
        shape = header.get_data_shape()
        require_sane_size(shape, name)
        if not header["sform_code"] and not all(header.get_zooms()[: min(len(shape), 3)]):
            raise _no_spacing(name)
        needed = math.prod(shape) * int(header["bitpix"]) // 8
        if needed > path.stat().st_size * (_DEFLATE_BEST_RATIO if packed else 1):
            raise _damaged(path, f"its header declares {needed:,} bytes of voxels")
        source = kind.from_file_map(kind.make_file_map({"image": file}), mmap=False)
        voxels = np.asanyarray(source.dataobj)
        file.read(2**20)  # at its end, gzip verifies its checksum
    return source, voxels


def _image_of(voxels: np.ndarray, name: str) -> sitk.Image:
    """From NIfTI's axes (x, y, z, time, component), to an image without geometry."""
    if voxels.dtype.names:  # RGB
        planes = [voxels[channel].T for channel in voxels.dtype.names]
        return sitk.GetImageFromArray(np.stack(planes, axis=-1), isVector=True)
    if voxels.dtype.kind not in "buif" or voxels.ndim < 2:
        raise InputError(
            f"{name} holds {voxels.ndim}-D values of the type {voxels.dtype}, not a grey image. "
            "Export the magnitude image."
        )
    dtype = {"?": np.uint8, "e": np.float32}.get(voxels.dtype.char, voxels.dtype.newbyteorder("="))
    voxels = voxels.astype(dtype, copy=False)
    if voxels.ndim > 3:
        volumes = voxels.reshape((*voxels.shape[:3], -1), order="F")
        if volumes.shape[3] > 1 and voxels.shape[3] == 1:
            return sitk.GetImageFromArray(volumes.transpose(2, 1, 0, 3), isVector=True)
        voxels = volumes if volumes.shape[3] > 1 else volumes[..., 0]
    return sitk.GetImageFromArray(voxels.T, isVector=False)


def _place(image: sitk.Image, affine: np.ndarray, header: Any, name: str) -> None:
    unit = header.get_xyzt_units()[0] if hasattr(header, "get_xyzt_units") else "mm"
    to_lps = np.diag([-1.0, -1.0, 1.0]) @ affine[:3] * _MILLIMETRES_IN.get(unit, 1.0)
    axes = min(image.GetDimension(), 3)
    steps = to_lps[:, :axes]
    spacing = np.linalg.norm(steps, axis=0)
    if not (np.isfinite(to_lps).all() and spacing.all()):
        raise _no_spacing(name)
    direction = steps / spacing
    if (shear := np.abs(direction.T @ direction - np.eye(axes)).max()) > _MOST_SHEAR:
        raise InputError(
            f"{name} has axes that are {np.degrees(np.arcsin(min(shear, 1))):.1f}° from a right "
            "angle, as after a gantry tilt or an affine registration. Resample it to a rectangular "
            "grid, for example with nibabel.processing.resample_to_output."
        )
    left, _, right = np.linalg.svd(direction[:axes])
    rotation = np.eye(image.GetDimension())
    rotation[:axes, :axes] = left @ right
    extra = image.GetDimension() - axes
    image.SetSpacing([*spacing, *[1.0] * extra])
    image.SetOrigin([*to_lps[:axes, 3], *[0.0] * extra])
    image.SetDirection(rotation.ravel().tolist())
