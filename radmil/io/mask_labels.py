"""Choosing the region that is meant, among a mask's labels or named segments."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import SimpleITK as sitk

from radmil.core.errors import InputError, did_you_mean
from radmil.core.patients import name_some

MaskLabel = int | str | Sequence[int | str] | None

_MOST_LABELS = 255
_MANY_LABELS = 16


def binary_mask(labels: sitk.Image, label: MaskLabel, name: str, image: sitk.Image) -> sitk.Image:
    """1 where the label map has the chosen labels, or its only one; 0 elsewhere."""
    voxels = sitk.GetArrayViewFromImage(labels)
    inside = voxels != 0
    if voxels.dtype.kind == "f":
        inside &= ~np.isnan(voxels)  # some tools write NaN for the background
    values = voxels[inside]
    if not values.size:
        raise InputError(f"{name} is empty. Outline the region, or remove the patient.")
    present = values[:1] if values.min() == values.max() else np.unique(values)
    if (
        (len(present) > 1 and (present % 1).any())
        or (len(present) > _MOST_LABELS and label is None)
        or (len(present) > _MANY_LABELS and looks_like_mask(image))
    ):
        raise InputError(
            f"{name} has {len(present):,} values from {present[0]:g} to {present[-1]:g}, so it is "
            "not a label map. Are image and mask swapped? If it holds probabilities or was "
            "interpolated, threshold it first."
        )
    listed = name_some(f"{value:g}" for value in present)
    if label is None and len(present) > 1:
        listed = " and ".join(listed.rsplit(", ", 1)) if len(present) <= 10 else listed
        raise InputError(f"{name} has labels {listed}. Choose one with mask_label=.")
    if label is not None:
        wanted = [_number_of(choice) for choice in _choices_in(label)]
        found = [value for value in present if value in wanted]
        if None in wanted or not found:
            raise InputError(
                f"{name} has no label {label!r}, only {listed}. Choose with mask_label=, by number."
            )
        if len(found) < len(present):
            inside[inside] = np.isin(values, found)
    if labels.GetPixelID() == sitk.sitkUInt8 and present.tolist() == [1]:
        return sitk.Image(labels)  # shares its voxels until one of the two is changed
    return image_like(inside.view(np.uint8), labels)


def looks_like_mask(image: sitk.Image) -> bool:
    voxels = sitk.GetArrayViewFromImage(image)
    return voxels.min() == 0 and len(np.unique(voxels)) <= _MANY_LABELS / 2


def image_like(voxels: np.ndarray, grid: sitk.Image) -> sitk.Image:
    image = sitk.GetImageFromArray(voxels, isVector=False)
    image.CopyInformation(grid)
    return image


def choose_segments(names: Mapping[int, str], label: MaskLabel, name: str) -> list[int]:
    """The numbers of the segments that `label` gives by name or by number."""
    listed = name_some((f"{number} '{text}'" for number, text in names.items()), most=50)
    if not names:
        raise InputError(f"{name} is empty. Outline the region, or remove the patient.")
    if label is None:
        if len(names) > 1:
            raise InputError(f"{name} has the segments {listed}. Choose one with mask_label=.")
        return list(names)
    chosen = []
    for choice in _choices_in(label):
        matches = [number for number, text in names.items() if text == choice] or [
            number for number, text in names.items() if _plain(text) == _plain(str(choice))
        ]
        if not isinstance(choice, str) or not matches:
            matches = [number for number in names if number == _number_of(choice)]
        if len(matches) > 1:
            raise InputError(
                f"{name} has several segments called '{choice}': {listed}. "
                "Choose by number with mask_label=."
            )
        if not matches:
            hint = did_you_mean(choice, names.values())
            raise InputError(
                f"{name} has no segment {choice!r}, only {listed}. "
                + (hint if hint.startswith("Did") else "Choose one with mask_label=.")
            )
        chosen += matches
    return chosen


def has_slicer_segments(image: sitk.Image) -> bool:
    return image.HasMetaDataKey("Segment0_Name")


def slicer_mask(image: sitk.Image, label: MaskLabel, name: str) -> sitk.Image:
    """Segments of a 3D Slicer segmentation, which keeps overlapping ones in separate layers."""
    fields = {key: image.GetMetaData(key) for key in image.GetMetaDataKeys()}
    names: list[str] = []
    places = []
    while (prefix := f"Segment{len(names)}_") + "Name" in fields:
        # Before Slicer 4.11, each segment had a layer to itself.
        layer = int(fields.get(f"{prefix}Layer", len(names)))
        places.append((layer, int(fields.get(f"{prefix}LabelValue", 1))))
        names.append(fields[f"{prefix}Name"])
    # Layers reuse label values, and then only its place in the list tells a segment apart.
    values = [value for _, value in places]
    keys = values if len(set(values)) == len(values) else list(range(1, len(values) + 1))
    layers = sitk.GetArrayViewFromImage(image).reshape((*image.GetSize()[::-1], -1))
    if max(layer for layer, _ in places) >= layers.shape[-1]:
        raise InputError(f"{name} names more layers than it holds. Save it again from 3D Slicer.")

    def voxels_of(key: int) -> np.ndarray:
        layer, value = places[keys.index(key)]
        return layers[..., layer] == value

    segments = dict(zip(keys, names, strict=True))
    if label is None:
        segments = {key: text for key, text in segments.items() if voxels_of(key).any()}
    inside = np.logical_or.reduce([voxels_of(k) for k in choose_segments(segments, label, name)])
    return image_like(inside.view(np.uint8), image)


def _choices_in(label: Any) -> list[Any]:
    return list(label) if isinstance(label, list | tuple) else [label]


def _number_of(choice: Any) -> float | None:
    if isinstance(choice, numbers.Real) or str(choice).strip().isdecimal():
        return float(choice)
    return None


def _plain(text: str) -> str:
    return " ".join(text.split()).casefold()
