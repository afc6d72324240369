"""All features of one scan: regions that share a crop share its resampling and filters."""

import functools
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import SimpleITK as sitk

from radmil.core.errors import InputError
from radmil.radiomics.boxes import Box, box_shape, enclosing, relative_to
from radmil.radiomics.feature_names import FEATURES
from radmil.radiomics.filters import filtered_images
from radmil.radiomics.grid import Crop, Grid
from radmil.radiomics.intensity import bin_edges, digitize, first_order_features
from radmil.radiomics.params import Params
from radmil.radiomics.regions import Band, Region, draw_regions
from radmil.radiomics.settings import ImageSettings
from radmil.radiomics.shape import shape_2d_features, shape_3d_features
from radmil.radiomics.texture import Texture, Values

Features = dict[str, float]


def scan_features(
    image: sitk.Image,
    mask: sitk.Image,
    params: Params,
    bands: list[Band],
    organ: sitk.Image | None = None,
) -> dict[str, Features]:
    """Each band's features by their PyRadiomics names. The masks are 0/1 on the image's grid."""
    features: dict[str, Features] = {band.name: {} for band in bands}
    for crop, regions in crops_and_regions(image, mask, params, bands, organ):
        for region in regions:
            features[region.name] |= _named("original", _shape(region, crop, params), params)
        if not all(family.startswith("shape") for family in params.features):
            for region, name, values in _filtered_values(crop, regions, params):
                features[region.name] |= _named(name, values, params)
    return features


def crops_and_regions(
    image: sitk.Image,
    mask: sitk.Image,
    params: Params,
    bands: list[Band],
    organ: sitk.Image | None = None,
) -> Iterator[tuple[Crop, list[Region]]]:
    """Each distinct crop that the bands need, with their regions in it."""
    grid = Grid(image, mask, params.settings)
    boxes = [grid.box_for(band.outer_mm) for band in bands]
    for box in (box for at, box in enumerate(boxes) if boxes.index(box) == at):
        sharing = [band for band, own in zip(bands, boxes, strict=True) if own == box]
        tumor, crop = grid.tumor_in(box), grid.crop(box)
        limit = None if organ is None else grid.mask_in(organ, box)
        yield crop, draw_regions(sharing, tumor, limit, crop, params.settings)


def _shape(region: Region, crop: Crop, params: Params) -> Values:
    values: Values = {}
    if "shape" in params.features and not crop.is_2d:
        values["shape"] = shape_3d_features(region.outline, crop.spacing)
    if "shape2D" in params.features:
        axis = _flat_axis(crop, params.settings)
        if axis is not None and region.outline.shape[axis] == 1:
            order = [axis, *(other for other in range(3) if other != axis)]
            values["shape2D"] = shape_2d_features(
                region.outline.transpose(order), crop.spacing[order]
            )
        elif not values:
            raise InputError(
                f"shape2D needs a 2-D image, or force2D and a single slice, but the {region.name} "
                "is taken in 3-D. Use the class 'shape'."
            )
    return values


def _filtered_values(
    crop: Crop, regions: list[Region], params: Params
) -> Iterator[tuple[Region, str, Values]]:
    box = enclosing([region.box for region in regions])
    samplers = [_Sampler(region, box, crop) for region in regions]
    wanted = np.zeros(box_shape(box), dtype=bool)
    for region in regions:
        wanted[relative_to(region.box, box)] |= region.mask
    for image_type, settings in params.image_types.items():
        for name, image in filtered_images(image_type, crop, box, wanted, settings):
            flat = image.ravel()
            for region, sampler in zip(regions, samplers, strict=True):
                try:
                    yield region, name, sampler.measure(flat, name, params.features, settings)
                except InputError as error:
                    raise InputError(f"In the {region.name} of the {name} image: {error}") from None


class _Sampler:
    """Measures one region in any image of the box."""

    def __init__(self, region: Region, box: Box, crop: Crop) -> None:
        self._region, self._crop = region, crop
        in_box = np.zeros(box_shape(box), dtype=bool)
        in_box[relative_to(region.box, box)] = region.mask
        self._where = np.flatnonzero(in_box)
        self._texture = functools.cache(functools.partial(Texture, region.mask, crop.spacing))

    def measure(
        self,
        flat: np.ndarray,
        name: str,
        wanted: Mapping[str, Sequence[str]],
        settings: ImageSettings,
    ) -> Values:
        voxels = flat.take(self._where, mode="clip")
        low, high = voxels.min(), voxels.max()
        if not math.isfinite(float(high) - float(low)):
            raise InputError(
                "Some values are NaN or infinite. The scan has such voxels where the region, its "
                "filters or the normalisation reach; or it is constant and cannot be normalised. "
                "Fill those voxels in."
            )
        values = np.asarray(voxels, dtype=np.float64)
        levels, counts = digitize(values, bin_edges(low, high, settings))
        if name == "original" and low < high and counts.max() == len(values):
            warnings.warn(
                "A region falls into one grey level, so its texture features say nothing. "
                "Choose a smaller binWidth, a binCount, or a preset for the modality.",
                stacklevel=2,
            )
        measured: Values = {}
        if "firstorder" in wanted:
            measured["firstorder"] = first_order_features(
                values, float(low), float(high), counts[counts > 0],
                float(self._crop.spacing.prod()), float(settings.shift),
            )  # fmt: skip
        if any(family.startswith(("gl", "ng")) for family in wanted):
            texture = self._texture(_flat_axis(self._crop, settings), settings.distances)
            measured |= texture.features(levels, counts, wanted, settings)
        return measured


def _flat_axis(crop: Crop, settings: ImageSettings) -> int | None:
    """The axis along which voxels are not neighbours."""
    if crop.is_2d:
        return 0
    return settings.force_2d_axis if settings.force_2d else None


def _named(image: str, values: Values, params: Params) -> Features:
    named: Features = {}
    for family, chosen in params.features.items():
        if family in values:
            by_name = dict(zip(FEATURES[family], values[family], strict=True))
            named |= {f"{image}_{family}_{name}": by_name[name] for name in chosen}
    return named
