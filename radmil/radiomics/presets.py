"""Parameter sets by modality. All use 1 mm voxels, so that rings can grow in 1 mm steps."""

from typing import Any

from radmil.radiomics.feature_names import FEATURES


def _preset(setting: dict[str, Any], filtered: dict[str, Any]) -> dict[str, Any]:
    return {
        "setting": {"resampledPixelSpacing": [1, 1, 1], "interpolator": "sitkBSpline", **setting},
        "imageType": {"Original": {}, **filtered},
        "featureClass": dict.fromkeys(FEATURES),
    }


_WAVELET_AND_LOG = {"Wavelet": {}, "LoG": {"sigma": [1.0, 2.0, 3.0]}}

PRESETS = {
    # A bin count suits any intensity scale; a bin width suits only one.
    "default": _preset({"castToFloat": True, "binCount": 32}, {}),
    "mr": _preset(
        {"normalize": True, "normalizeScale": 100, "binWidth": 5, "voxelArrayShift": 300},
        _WAVELET_AND_LOG,
    ),
    "ct": _preset({"castToFloat": True, "binWidth": 25, "voxelArrayShift": 1000}, _WAVELET_AND_LOG),
    # PET holds no detail as fine as a 1 mm wavelet, which would only measure the interpolation.
    "pet": _preset(
        {"castToFloat": True, "binWidth": 0.25}, {"LoG": {"sigma": [3.0, 5.0], "binWidth": 0.1}}
    ),
}
