"""PyRadiomics' settings, under its names and with its defaults."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import pywt
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from radmil.core.errors import InputError, did_you_mean

Positive = Annotated[float, Field(gt=0)]

INTERPOLATORS = (  # in the order of SimpleITK's numbers for them, from 1
    "sitkNearestNeighbor",
    "sitkLinear",
    "sitkBSpline",
    "sitkGaussian",
    "sitkLabelGaussian",
    "sitkHammingWindowedSinc",
    "sitkCosineWindowedSinc",
    "sitkWelchWindowedSinc",
    "sitkLanczosWindowedSinc",
    "sitkBlackmanWindowedSinc",
)
MOST_GREY_LEVELS = 8192


class ImageSettings(BaseModel):
    """What may differ between image types: filter, binning and texture settings."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    bin_width: Positive = Field(25, alias="binWidth")
    bin_count: int | None = Field(None, alias="binCount", ge=1, le=MOST_GREY_LEVELS)
    shift: float = Field(0, alias="voxelArrayShift")
    distances: tuple[Annotated[int, Field(ge=1, le=10)], ...] = Field((1,), min_length=1)
    force_2d: bool = Field(False, alias="force2D")
    force_2d_axis: int = Field(0, alias="force2Ddimension", ge=0, le=2)
    symmetrical_glcm: bool = Field(True, alias="symmetricalGLCM")
    weighting: Literal["euclidean", "manhattan", "infinity", "no_weighting"] | None = Field(
        None, alias="weightingNorm"
    )
    gldm_a: float = Field(0, ge=0)
    sigma: tuple[Annotated[int, Field(gt=0)] | Positive, ...] = ()  # 1 and 1.0 name columns apart
    wavelet: str = "coif1"
    level: int = Field(1, ge=1, le=8)
    start_level: int = Field(0, ge=0, le=8)
    gradient_use_spacing: bool = Field(True, alias="gradientUseSpacing")
    lbp_2d_radius: Positive = Field(1, alias="lbp2DRadius", le=50)
    lbp_2d_samples: int = Field(8, alias="lbp2DSamples", ge=1, le=64)
    lbp_2d_method: Literal["default", "ror", "uniform", "nri_uniform", "var"] = Field(
        "uniform", alias="lbp2DMethod"
    )
    lbp_3d_levels: int = Field(2, alias="lbp3DLevels", ge=2, le=10)
    lbp_3d_radius: Positive = Field(1, alias="lbp3DIcosphereRadius", le=20)
    lbp_3d_subdivision: int = Field(1, alias="lbp3DIcosphereSubdivision", ge=0, le=3)

    @field_validator("wavelet")
    @classmethod
    def _known_wavelet(cls, name: str) -> str:
        if name not in (known := pywt.wavelist(kind="discrete")):
            raise ValueError(f"there is no such wavelet. {did_you_mean(name, known)}".rstrip("."))
        return name


class ScanSettings(ImageSettings):
    """All settings, with those that prepare the scan before any filter."""

    # Ours. Without it, resampled values are cut back to whole numbers if the file holds such.
    cast_to_float: bool = Field(False, alias="castToFloat")
    normalize: bool = False
    normalize_scale: Positive = Field(1, alias="normalizeScale")
    remove_outliers: Positive | None = Field(None, alias="removeOutliers")
    spacing: tuple[Annotated[float, Field(ge=0)], ...] | None = Field(
        None, alias="resampledPixelSpacing", min_length=2, max_length=3
    )
    interpolator: str | None = "sitkBSpline"
    pad: int = Field(5, alias="padDistance", ge=0)
    pre_crop: bool = Field(False, alias="preCrop")
    resegment_range: tuple[float, ...] | None = Field(
        None, alias="resegmentRange", min_length=1, max_length=2
    )
    resegment_mode: Literal["absolute", "relative", "sigma"] = Field(
        "absolute", alias="resegmentMode"
    )
    resegment_shape: bool = Field(False, alias="resegmentShape")
    least_dimensions: int = Field(2, alias="minimumROIDimensions", ge=1, le=3)
    least_size: int | None = Field(None, alias="minimumROISize", ge=0)
    label: int | None = Field(None, ge=1)
    label_channel: Literal[0] = 0
    # No feature depends on these three: masks are always aligned, and diagnostics are not columns.
    correct_mask: bool = Field(False, alias="correctMask")
    geometry_tolerance: Positive | None = Field(None, alias="geometryTolerance")
    additional_info: bool = Field(True, alias="additionalInfo")

    @field_validator("interpolator", mode="before")
    @classmethod
    def _known_interpolator(cls, chosen: Any) -> Any:
        if isinstance(chosen, int) and 1 <= chosen <= len(INTERPOLATORS):
            return INTERPOLATORS[chosen - 1]
        if chosen is not None and chosen not in INTERPOLATORS:
            raise ValueError(did_you_mean(chosen, INTERPOLATORS))
        return chosen


def setting_names(model: type[ImageSettings]) -> list[str]:
    return [field.alias or name for name, field in model.model_fields.items()]


def parse_settings(given: Mapping[str, Any]) -> ScanSettings:
    """Checked settings. One that is unknown or unusable is refused by name."""
    known = setting_names(ScanSettings)
    for name in given:
        if name not in known:
            raise InputError(f"The setting '{name}' is not supported. {did_you_mean(name, known)}")
    # An empty value means the default, but an empty interpolator turns resampling off.
    chosen = {k: v for k, v in given.items() if v is not None or k == "interpolator"}
    try:
        return ScanSettings(**chosen)
    except ValidationError as error:
        first = error.errors()[-1]
        name, why = str(first["loc"][0]), first["msg"].removeprefix("Value error, ")
        raise InputError(f"The setting {name}: {given[name]!r} is not supported: {why}.") from None
