"""Radiomic features of a tumour and of rings about it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pandas as pd
import SimpleITK as sitk

from radmil.core.errors import InputError
from radmil.core.findings import Findings
from radmil.extractors.base import Extractor
from radmil.io.scan_findings import note_masks, note_scan
from radmil.io.scans import describe, load_mask, load_scan
from radmil.radiomics.params import Params, ParamsLike, params_as_dict, parse_params
from radmil.radiomics.regions import Band, bands_for


class Radiomics(Extractor):
    """PyRadiomics' features, in columns named `{image}_{region}_{PyRadiomics name}`.

    Parameters
    ----------
    image : str
        The cohort's column of scans.
    mask : str, optional
        The column of tumour masks; `{image}_mask` by default.
    mask_label : int or str, optional
        The label or segment to use, where a mask has several.
    rings_mm : sequence of float
        A ring holds the voxels outside the tumour within this distance of it.
    params : str, path or dict, optional
        A preset ("mr", "ct", "pet"), or a PyRadiomics parameter file or dict. The default suits
        any modality: 1 mm voxels, 32 grey levels, no filters.
    shells_mm : sequence of (float, float)
        A shell holds the voxels farther than the first distance and within the second.
    organ_mask : str, optional
        A column of masks that rings and shells stay within.
    organ_label : int or str, optional
        The label or segment of the organ, where its mask has several.
    volume : int or str, optional
        The series, b-value or 4-D index to use, where an image has several.
    tumor : bool
        Whether to measure the tumour itself.
    cache, n_jobs, on_error
        See `Extractor`.
    """

    def __init__(
        self,
        image: str,
        mask: str | None = None,
        mask_label: int | str | None = None,
        rings_mm: Sequence[float] = (),
        params: ParamsLike = None,
        *,
        shells_mm: Sequence[Sequence[float]] = (),
        organ_mask: str | None = None,
        organ_label: int | str | None = None,
        volume: int | str | None = None,
        tumor: bool = True,
        cache: bool = True,
        n_jobs: int | None = None,
        on_error: str = "raise",
    ) -> None:
        self.image = image
        self.mask = mask
        self.mask_label = mask_label
        self.rings_mm = rings_mm
        self.params = params
        self.shells_mm = shells_mm
        self.organ_mask = organ_mask
        self.organ_label = organ_label
        self.volume = volume
        self.tumor = tumor
        self.cache = cache
        self.n_jobs = n_jobs
        self.on_error = on_error

    @property
    def mask_column(self) -> str:
        return f"{self.image}_mask" if self.mask is None else self.mask

    def input_columns(self, X: pd.DataFrame) -> list[str]:
        return [self.image, self.mask_column, *filter(None, [self.organ_mask])]

    def cache_identity(self) -> Any:
        params = parse_params(self.params)
        settings = [params.settings, *params.image_types.values()]
        return [
            [self.image, self.mask_label, self.organ_label, self.volume],
            [vars(band) for band in self.bands()],
            [list(params.image_types), params.features, [each.model_dump() for each in settings]],
        ]

    def portable_params(self) -> dict[str, Any]:
        """The parameters in full, so that a model file needs no other file or preset."""
        return {"params": dict(params_as_dict(self.params))}

    def bands(self) -> list[Band]:
        """The regions that are measured."""
        return bands_for(self.tumor, self.rings_mm, self.shells_mm)

    def extract(self, patient: pd.Series) -> dict[str, float]:
        # Importing Numba is slow, and a cohort that is cached never needs it.
        from radmil.radiomics.engine import scan_features

        params = parse_params(self.params)
        image, mask, organ = self.load(patient, params)
        with self._naming_files(patient):
            by_region = scan_features(image, mask, params, self.bands(), organ)
            if not any(by_region.values()):
                raise InputError("A 2-D image has no 3-D shape. Use the class 'shape2D'.")
        return {
            f"{self.image}_{region}_{name}": value
            for region, features in by_region.items()
            for name, value in features.items()
        }

    def inspect(self, patient: pd.Series, found: Findings) -> None:
        from radmil.radiomics.foresight import foresee

        params = parse_params(self.params)
        choices = [self.mask_label, params.settings.label, self.organ_label, self.volume]
        scan = found.once(repr([list(patient.index), choices]), lambda: self.load(patient, params))
        image, mask, organ = scan
        masks = [(self.mask_column, mask)]
        masks += [] if organ is None else [(str(self.organ_mask), organ)]
        note_scan(found, self.image, image, is_resampled=params.settings.spacing is not None)
        note_masks(found, self.image, image, masks)
        with self._naming_files(patient):
            foresee(found, self.image, scan, params, self.bands())

    @contextmanager
    def _naming_files(self, patient: pd.Series) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            scan = describe(patient[self.image], "image")
            outline = describe(patient[self.mask_column], "mask")
            raise InputError(f"{scan} with {outline}: {error}") from None

    def load(
        self, patient: pd.Series, params: Params
    ) -> tuple[sitk.Image, sitk.Image, sitk.Image | None]:
        """The patient's image, and the tumour and organ masks on its grid."""
        cells = patient[self.image], patient[self.mask_column]
        label = params.settings.label if self.mask_label is None else self.mask_label
        try:
            image, mask = load_scan(*cells, label, self.volume)
        except InputError:
            if self.mask_label is not None or label != 1:
                raise
            # Most parameter files repeat the default label 1, which must not refuse a mask of 255.
            image, mask = load_scan(*cells, None, self.volume)
        if self.organ_mask is None:
            return image, mask, None
        organ = load_mask(patient[self.organ_mask], image, self.organ_label, may_overhang=True)
        return image, mask, organ
