"""Axial slices about a tumour's largest cross-section, as a bag."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from radmil.core.bag import Bag
from radmil.core.errors import InputError
from radmil.core.findings import Findings
from radmil.core.fingerprint import fingerprint
from radmil.core.plugin_params import PluginParamsMixin
from radmil.extractors.base import Extractor
from radmil.io.scan_findings import note_masks, note_scan
from radmil.io.scans import describe, load_scan
from radmil.io.slice_stack import Window, window_about, window_pixels
from radmil.nn.encoder_lookup import encoder_identity, resolve_encoder

Images = str | Sequence[str] | Mapping[str, str]
Volumes = int | str | Mapping[str, int | str] | None

_LARGEST_SIZE_PX = 1024
_LARGEST_MARGIN_MM = 500
_MOST_OFFSETS = 512
_PROBE_PX = 32


def masks_by_image(images: Images) -> dict[str, str]:
    """Each image's column of masks, which is `{image}_mask` unless a dict names it."""
    names: Any = [images] if isinstance(images, str) else images
    if isinstance(names, list | tuple):
        names = dict.fromkeys(names) if all(isinstance(name, str) for name in names) else {}
    if not (isinstance(names, Mapping) and names):
        raise InputError(
            f"images names the columns of scans and masks, like {{'t2': 't2_mask'}}: {images!r}"
        )
    return {image: mask or f"{image}_mask" for image, mask in names.items()}


def volume_of(image: str, volume: Volumes) -> int | str | None:
    return volume.get(image) if isinstance(volume, Mapping) else volume


class Slices(PluginParamsMixin, Extractor):
    """One bag a patient, in the column `{images}_slices`: uint8 (slices, size_px, size_px, 3).

    Slices run from foot to head, with the patient's front at the top and left on the right. One
    sequence fills all three channels, two give the first, the second and their mean, and three a
    channel each. Each sequence is min–max scaled over the patient's slices.

    Parameters
    ----------
    images : dict, str or list of str
        Each column of scans with its column of masks, which is `{image}_mask` unless given.
        Sequences that share a mask are sampled at the same places in the patient, on the slices
        of the finest. Others are each cropped about their own mask.
    encoder : str, mapping, Encoder or torch module, optional
        A frozen encoder that turns each slice into a vector.
    offsets : sequence of int
        The slices to take, counted from the largest towards the head. An offset past the end of
        the scan repeats its last slice.
    margin_mm : float
        Room on each side of the square that holds the tumour.
    size_px : int
        The edge to which the square is resized.
    mask_label : int or str, optional
        The label or segment to use, where a mask has several.
    volume : int, str or dict by image, optional
        The volume to use, where a scan has several, as in `Radiomics`.
    device : str
        Where the encoder runs; "auto" takes a GPU if there is one.
    cache, n_jobs, on_error
        See `Extractor`.
    """

    plugin_params: ClassVar[Mapping[str, str | None]] = {"encoder": "encoder"}
    runtime_params = (*Extractor.runtime_params, "device")

    def __init__(
        self,
        images: Images,
        encoder: Any = None,
        *,
        offsets: Sequence[int] = (-4, -2, -1, 0, 1, 2, 4),
        margin_mm: float = 10.0,
        size_px: int = 224,
        mask_label: int | str | None = None,
        volume: Volumes = None,
        device: str = "auto",
        cache: bool = True,
        n_jobs: int | None = None,
        on_error: str = "raise",
    ) -> None:
        self.images = images
        self.encoder = encoder
        self.offsets = offsets
        self.margin_mm = margin_mm
        self.size_px = size_px
        self.mask_label = mask_label
        self.volume = volume
        self.device = device
        self.cache = cache
        self.n_jobs = n_jobs
        self.on_error = on_error

    def input_columns(self, X: pd.DataFrame) -> list[str]:
        return [column for pair in masks_by_image(self.images).items() for column in pair]

    def cache_identity(self) -> Any:
        if (count := len(masks_by_image(self.images))) > 3:
            raise InputError(
                f"Slices has three channels, and was given {count} sequences. Use two Slices steps."
            )
        offsets = np.asarray(self.offsets)
        if offsets.ndim != 1 or offsets.dtype.kind != "i" or not 0 < len(offsets) <= _MOST_OFFSETS:
            raise InputError(
                f"offsets takes 1 to {_MOST_OFFSETS} whole numbers, such as [-1, 0, 1], "
                f"not {self.offsets!r}."
            )
        for name, kind, least, most in (
            ("margin_mm", numbers.Real, 0, _LARGEST_MARGIN_MM),
            ("size_px", numbers.Integral, 1, _LARGEST_SIZE_PX),
        ):
            value: Any = getattr(self, name)
            if not (isinstance(value, kind) and least <= float(value) <= most):
                raise InputError(f"{name} must be a number from {least} to {most}, not {value!r}.")
        encoder = None if self.encoder is None else encoder_identity(self.encoder)
        return super().cache_identity() | {"encoder": encoder}

    def inspect(self, patient: pd.Series, found: Findings) -> None:
        for image, mask in masks_by_image(self.images).items():
            volume = volume_of(image, self.volume)
            scan, outline = load_scan(patient[image], patient[mask], self.mask_label, volume)
            note_scan(found, image, scan)
            note_masks(found, image, scan, [(mask, outline)])
            window = window_about(outline, self.offsets, self.margin_mm)
            window_pixels(scan, window, _PROBE_PX, describe(patient[image], "image"))

    def extract(self, patient: pd.Series) -> dict[str, Bag]:
        masks = masks_by_image(self.images)
        # By content, as in the cache: two columns may name the same file.
        sharing: dict[str, list[str]] = {}
        for image, mask in masks.items():
            sharing.setdefault(fingerprint(patient[mask]), []).append(image)
        windows: dict[str, Window] = {}
        pixels = {}
        for images in sharing.values():
            scans = {
                i: load_scan(
                    patient[i], patient[masks[i]], self.mask_label, volume_of(i, self.volume)
                )
                for i in images
            }
            finest = min((mask for _, mask in scans.values()), key=_voxel_volume)
            window = window_about(finest, self.offsets, self.margin_mm)
            for image, (scan, _) in scans.items():
                name = describe(patient[image], "image")
                windows[image] = window
                pixels[image] = window_pixels(scan, window, int(self.size_px), name)
        channels = [pixels[image] for image in masks]
        channels += [np.mean(channels, axis=0)] * (3 - len(channels))
        instances = np.rint(255 * np.stack(channels, axis=-1)).astype(np.uint8)
        first = windows[next(iter(masks))]
        coords = pd.DataFrame({"offset": list(self.offsets), "z_mm": first.heights_mm()})
        info: dict[str, Any] = {"edge_mm": {image: windows[image].edge_mm for image in masks}}
        if self.encoder is not None:
            from radmil.nn.encoder_frozen import frozen_encoder

            encoder = resolve_encoder(self.encoder)
            instances = frozen_encoder(encoder, self.device)(instances)
            info["encoder"] = encoder.name
        return {"_".join([*masks, "slices"]): Bag(instances, coords, info)}


def _voxel_volume(image: Any) -> float:
    # Rounded, so that a header's precision cannot decide between equal grids.
    return round(float(np.prod(image.GetSpacing())), 4)
