"""PyRadiomics' own filters and features, on radmil's crops and regions."""

from collections.abc import Mapping
from dataclasses import replace
from importlib import metadata
from typing import Any

import numpy as np
import pandas as pd
import SimpleITK as sitk
from radiomics.featureextractor import RadiomicsFeatureExtractor

from radmil.extractors import Radiomics
from radmil.radiomics.engine import crops_and_regions
from radmil.radiomics.grid import Crop
from radmil.radiomics.params import params_as_dict, parse_params

_DONE_BY_RADMIL = {"castToFloat", "normalize", "resampledPixelSpacing", "preCrop", "label"}


class PyRadiomics(Radiomics):
    """The original PyRadiomics, with the parameters and columns of `Radiomics`."""

    def cache_identity(self) -> Any:
        return [super().cache_identity(), metadata.version("pyradiomics")]

    def extract(self, patient: pd.Series) -> dict[str, float]:
        params = parse_params(self.params)
        image, mask, organ = self.load(patient, params)
        original = RadiomicsFeatureExtractor(_for_prepared_crops(params_as_dict(self.params)))
        whole = params.settings.model_copy(update={"resegment_range": None})
        bands = self.bands()
        features: dict[str, Mapping[str, Any]] = {band.name: {} for band in bands}
        for crop, regions in crops_and_regions(
            image, mask, replace(params, settings=whole), bands, organ
        ):
            scan = _as_image(crop.voxels, crop)
            for region in regions:
                inside = np.zeros(crop.voxels.shape, dtype=np.uint8)
                inside[region.box] = region.mask
                features[region.name] = original.execute(scan, _as_image(inside, crop))
        return {
            f"{self.image}_{region}_{name}": float(value)
            for region, values in features.items()
            for name, value in values.items()
        }


def _for_prepared_crops(params: Mapping[str, Any]) -> dict[str, Any]:
    settings = {k: v for k, v in (params.get("setting") or {}).items() if k not in _DONE_BY_RADMIL}
    sections = {name: dict(section) for name, section in params.items() if section}
    return sections | {"setting": settings | {"additionalInfo": False}}


def _as_image(voxels: np.ndarray, crop: Crop) -> sitk.Image:
    image = sitk.GetImageFromArray(voxels[0] if crop.is_2d else voxels)
    image.SetSpacing(crop.spacing[::-1][: image.GetDimension()].tolist())
    return image
