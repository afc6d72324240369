"""A cohort's cells as images and masks that are fit to measure."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import SimpleITK as sitk

from radmil.core.errors import InputError
from radmil.core.patients import name_some
from radmil.io.mask_alignment import align_mask
from radmil.io.mask_labels import MaskLabel, binary_mask, has_slicer_segments, slicer_mask
from radmil.io.volume_files import image_from_nibabel, is_volume_file, read_volume_file

_PICTURES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".npy", ".npz")


def load_scan(
    image: Any, mask: Any, mask_label: MaskLabel = None, volume: int | str | None = None
) -> tuple[sitk.Image, sitk.Image]:
    """A grey 2-D or 3-D image in its own pixel type and geometry, and a 0/1 mask on its grid.

    Parameters
    ----------
    image, mask : path, SimpleITK image or nibabel image
    mask_label : number, name or a list of them, optional
        The label or segment to use, if the mask has several. A list gives their union.
    volume : number or text, optional
        The volume to use, if the image has several. The error without it lists the choices.
    """
    scan = load_image(image, volume)
    region = load_mask(mask, like=scan, label=mask_label)
    if np.count_nonzero(sitk.GetArrayViewFromImage(region)) == 1:
        raise InputError(
            f"{describe(mask, 'mask')} covers one voxel of the image, which has no shape or "
            "texture. Outline the whole region, or remove the patient."
        )
    require_finite(scan, describe(image, "image"), within=region, where="inside the mask")
    return scan, region


def load_image(cell: Any, volume: int | str | None = None) -> sitk.Image:
    """A grey 2-D or 3-D image. See `load_scan`."""
    name = describe(cell, "image")
    source = _source_of(cell, "image")
    if isinstance(source, list):
        from radmil.io.dicom_series import read_dicom_image

        return read_dicom_image(source, volume, name)
    return _one_grey_volume(source, volume, name)


def load_mask(
    cell: Any, like: sitk.Image, label: MaskLabel = None, may_overhang: bool = False
) -> sitk.Image:
    """A uint8 mask of 0 and 1 on exactly the grid of `like`. See `load_scan`.

    With `may_overhang`, as suits an organ, part of the mask may lie outside the image.
    """
    name = describe(cell, "mask")
    source = _source_of(cell, "mask")
    if isinstance(source, list):
        from radmil.io.dicom_masks import read_dicom_mask

        mask = binary_mask(read_dicom_mask(source, like, label, name), None, name, like)
    elif has_slicer_segments(source):
        mask = binary_mask(slicer_mask(source, label, name), None, name, like)
    else:
        mask = binary_mask(_one_grey_volume(source, None, name), label, name, like)
    return align_mask(mask, like, name, may_overhang)


def require_finite(
    image: sitk.Image | np.ndarray,
    name: str = "the image",
    within: sitk.Image | np.ndarray | None = None,
    where: str = "in the part that is measured or filtered",
) -> None:
    """Refuse NaN and infinite voxels in an image or crop, or in its part `within` a 0/1 mask."""
    voxels = _voxels_of(image)
    if voxels.dtype.kind != "f":
        return
    if within is not None:
        voxels = voxels[_voxels_of(within).astype(bool, copy=False)]
    if count := voxels.size - np.count_nonzero(np.isfinite(voxels)):
        raise InputError(
            f"{name} has {count:,} NaN or infinite voxels {where}. Replace them with the value "
            "that they stand for, or draw the mask away from them."
        )


def describe(cell: Any, role: str) -> str:
    """How messages call a cell: "mask 'seg/0042.nii.gz'"."""
    if isinstance(cell, list | tuple) and cell:
        return describe(cell[0], role) + (f" and {len(cell) - 1} more" if len(cell) > 1 else "")
    return f"{role} '{cell}'" if isinstance(cell, str | os.PathLike) else f"the {role} in memory"


def _voxels_of(image: sitk.Image | np.ndarray) -> np.ndarray:
    return image if isinstance(image, np.ndarray) else sitk.GetArrayViewFromImage(image)


def _source_of(cell: Any, role: str) -> sitk.Image | list[Path]:
    """The cell's image as it is stored, or the DICOM files and folders that it names."""
    if isinstance(cell, sitk.Image):
        return cell
    if hasattr(cell, "dataobj"):
        return image_from_nibabel(cell, describe(cell, role))
    cells = list(cell) if isinstance(cell, list | tuple) else [cell]
    if not cells or (pd.api.types.is_scalar(cell) and (pd.isna(cell) or cell == "")):
        raise InputError(f"the {role}'s cell is empty. Fill in its path, or remove the patient.")
    if len(cells) == 1 and cells[0] is not cell:
        return _source_of(cells[0], role)
    if not all(isinstance(item, str | os.PathLike) for item in cells):
        raise InputError(
            f"the {role}'s cell holds a value of the type {type(cell).__name__}. Give a path, or "
            "a SimpleITK or nibabel image, which knows its voxel size."
        )
    paths = [Path(item) for item in cells]
    for path in paths:
        if not os.path.exists(path):  # noqa: PTH110 (Path raises on text too long for a name)
            raise InputError(f"{role} '{path}' does not exist. Correct the path in the cohort.")
        if not os.access(path, os.R_OK):
            raise InputError(f"{role} '{path}' cannot be read. Ask for permission to read it.")
        if path.suffix.lower() in _PICTURES:
            raise InputError(
                f"{role} '{path}' is in a format without a voxel size and position. Give NIfTI, "
                "NRRD, MHA or DICOM, or a SimpleITK image on which you have set the spacing."
            )
    if not any(path.is_file() and is_volume_file(path) for path in paths):
        return paths
    if len(paths) > 1:
        raise InputError(
            f"there are {len(paths)} {role}s ({name_some(paths, 3)}), and one is needed. "
            "Give each its own row and ID, and name the patients' column with group_column=."
        )
    return read_volume_file(paths[0])


def _one_grey_volume(image: sitk.Image, volume: int | str | None, name: str) -> sitk.Image:
    if image.GetDimension() > 3:
        count = int(np.prod(image.GetSize()[3:]))
        chosen = _chosen_volume(count, volume, name, f"is {image.GetDimension()}-D, with")
        index = np.unravel_index(chosen, image.GetSize()[3:], order="F")
        image, volume = image[(slice(None),) * 3 + tuple(map(int, index))], None
    if "vector" in image.GetPixelIDTypeAsString():
        count = image.GetNumberOfComponentsPerPixel()
        voxels = sitk.GetArrayViewFromImage(image).reshape(-1, count)
        has_alpha = count in (2, 4) and voxels.dtype == np.uint8 and (voxels[:, -1] == 255).all()
        is_grey = (voxels[:, : count - has_alpha] == voxels[:, :1]).all()
        chosen = 0 if is_grey else _chosen_volume(count, volume, name, "is in colour or has")
        image = sitk.VectorIndexSelectionCast(image, chosen)
    if "complex" in image.GetPixelIDTypeAsString():
        raise InputError(f"{name} holds complex numbers. Export the magnitude image.")
    return image


def _chosen_volume(count: int, volume: int | str | None, name: str, having: str) -> int:
    if count == 1:
        return 0
    if not (str(volume).isdecimal() and int(str(volume)) < count):
        remedy = "" if name.startswith(("mask", "the mask")) else "Choose with volume=, or "
        raise InputError(
            f"{name} {having} {count} volumes, numbered 0 to {count - 1}. "
            + f"{remedy}save the one to use as a grey image of its own.".capitalize()
        )
    return int(str(volume))
