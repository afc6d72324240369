"""PyRadiomics as the source of expected values."""

import logging
import math

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

from radmil.radiomics.engine import scan_features
from radmil.radiomics.params import parse_params
from radmil.radiomics.regions import bands_for

radiomics = pytest.importorskip("radiomics.featureextractor")
imageoperations = pytest.importorskip("radiomics.imageoperations")
logging.getLogger("radiomics").setLevel(logging.ERROR)


def ours(image, mask, params, rings_mm=()):
    return scan_features(image, mask, parse_params(params), bands_for(True, rings_mm, ()))


def theirs(image, mask, params):
    settings = {**params.get("setting", {}), "additionalInfo": False}
    if settings.pop("castToFloat", False):
        image = sitk.Cast(image, sitk.sitkFloat32)
    extractor = radiomics.RadiomicsFeatureExtractor({**params, "setting": settings})
    return {name: float(value) for name, value in extractor.execute(image, mask).items()}


def theirs_for_rings(image, mask, params, rings_mm):
    """Prepare the widest ring's crop with PyRadiomics' own steps, and draw rings with SciPy."""
    settings = dict(params["setting"])
    widening = math.ceil(5 * math.ceil(max(rings_mm) / 5) / settings["resampledPixelSpacing"][0])
    settings["padDistance"] = settings.get("padDistance", 5) + widening
    if settings.pop("normalize", False):
        image = imageoperations.normalizeImage(image, **settings)
    image, mask = imageoperations.resampleImage(image, mask, **settings)
    del settings["resampledPixelSpacing"]
    outside = sitk.GetArrayFromImage(mask) == 0
    distance = ndimage.distance_transform_edt(outside, sampling=mask.GetSpacing()[::-1])
    features = {}
    for ring_mm in rings_mm:
        ring = sitk.GetImageFromArray((outside & (distance <= ring_mm + 1e-9)).astype(np.uint8))
        ring.CopyInformation(mask)
        features[f"ring{ring_mm}mm"] = theirs(image, ring, {**params, "setting": settings})
    return features


def differences(found, expected, noise=1e-10):
    """The features that differ by over 1e-6, relative. `noise` is for values that are zero."""
    assert list(found) == list(expected)
    return {
        name: (found[name], value)
        for name, value in expected.items()
        if not math.isclose(found[name], value, rel_tol=1e-6, abs_tol=noise)
    }
