"""What the engine would say of a scan, found without filters or smooth interpolation."""

from collections.abc import Iterator

import numpy as np
import SimpleITK as sitk

from radmil.core.errors import InputError
from radmil.core.findings import Findings
from radmil.radiomics.boxes import bounding_box, box_shape
from radmil.radiomics.grid import Grid, as_volume
from radmil.radiomics.intensity import bin_edges
from radmil.radiomics.params import Params
from radmil.radiomics.regions import Band, draw_regions
from radmil.radiomics.settings import ImageSettings, ScanSettings

_SMALL_VOXELS = 1000
_FEW_LEVELS, _MANY_LEVELS = 3, 1000


def foresee(
    found: Findings,
    column: str,
    scan: tuple[sitk.Image, sitk.Image, sitk.Image | None],
    params: Params,
    bands: list[Band],
) -> None:
    """Raise what would stop the image, mask and organ of `scan`, and note what deserves a look."""
    (image, mask, organ), settings = scan, params.settings
    needs_values = settings.resegment_range is not None
    quick = settings.model_copy(
        update={
            "interpolator": settings.interpolator and "sitkNearestNeighbor",
            "normalize": settings.normalize and needs_values,
            "cast_to_float": False,
        }
    )
    grid = found.once((id(mask), quick.model_dump_json()), lambda: Grid(image, mask, quick))
    voxels, tumor = as_volume(image), as_volume(mask).view(bool)
    box = bounding_box(tumor)
    spacing = np.array((*image.GetSpacing(), 1.0)[:3][::-1])
    gaps = np.array([(s.start, n - s.stop) for s, n in zip(box, voxels.shape, strict=True)])
    gaps_mm, has_depth = gaps * spacing[:, None], np.array(voxels.shape) > 1
    reach = max(band.outer_mm for band in bands)

    values = {"tumor": voxels[box][tumor[box]]} if bands[0].outer_mm == 0 else {}
    is_plain = not needs_values and settings.least_size is None and organ is None
    new_voxels = np.count_nonzero(tumor[box]) * spacing.prod() / grid.spacing.prod()
    is_large = new_voxels > _SMALL_VOXELS and min(box_shape(box)) > 2
    if not (is_plain and is_large and _surely_drawn(bands, grid, gaps_mm)):
        crop_box = grid.box_for(reach)
        inside, crop = grid.tumor_in(crop_box), grid.crop(crop_box)
        limit = None if organ is None else grid.mask_in(organ, crop_box)
        regions = draw_regions(bands, inside, limit, crop, quick)
        values = {region.name: crop.voxels[region.box][region.mask] for region in regions}

    nearest = (gaps_mm + grid.spacing[:, None])[has_depth].min()
    if clipped := [band.name for band in bands if band.outer_mm >= nearest]:
        found.warnings.append(
            f"{column}: the edge of the scan, {gaps_mm[has_depth].min():.3g} mm from the tumour, "
            f"clips {', '.join(clipped)}. Export a larger field of view if there is one."
        )
    elif not gaps[has_depth].all():
        found.warnings.append(f"{column}: the tumour touches the edge of the scan, and may be cut.")

    if not all(family.startswith("shape") for family in params.features):
        ranges = {name: np.array([v.min(), v.max()], float) for name, v in values.items()}
        _note_non_finite(found, column, voxels, ranges, settings)
        if settings.normalize and not quick.normalize:
            ranges = dict(_normalized(ranges, image, settings))
        if (binning := params.image_types.get("Original")) is not None:
            _note_grey_levels(found, column, ranges, binning)


def _surely_drawn(bands: list[Band], grid: Grid, gaps_mm: np.ndarray) -> bool:
    """Whether there is room for each ring, so that drawing them would tell nothing."""
    has_room = gaps_mm.max(axis=1) >= 2 * grid.spacing
    step = grid.spacing[has_room].min(initial=np.inf)
    return all(not band.outer_mm or (not band.inner_mm and band.outer_mm >= step) for band in bands)


def _note_non_finite(
    found: Findings,
    column: str,
    voxels: np.ndarray,
    ranges: dict[str, np.ndarray],
    settings: ScanSettings,
) -> None:
    if voxels.dtype.kind != "f" or np.isfinite(voxels).all():
        return
    fault = f"the scan has {np.count_nonzero(~np.isfinite(voxels)):,} NaN or infinite voxels"
    if settings.normalize or not np.isfinite(list(ranges.values())).all():
        raise InputError(f"{fault}, which the normalisation or a region reaches. Fill them in.")
    found.warnings.append(
        f"{column}: {fault} outside the mask. Extraction stops if a ring or filter reaches them."
    )


def _normalized(
    ranges: dict[str, np.ndarray], image: sitk.Image, settings: ScanSettings
) -> Iterator[tuple[str, np.ndarray]]:
    statistics = sitk.StatisticsImageFilter()
    statistics.Execute(image)
    if not statistics.GetSigma():
        raise InputError("the scan is constant, and cannot be normalised. Export it again.")
    limit = settings.remove_outliers or np.inf
    for name, ends in ranges.items():
        scores = (ends - statistics.GetMean()) / statistics.GetSigma()
        yield name, scores.clip(-limit, limit) * settings.normalize_scale


def _note_grey_levels(
    found: Findings, column: str, ranges: dict[str, np.ndarray], binning: ImageSettings
) -> None:
    for name, (low, high) in ranges.items():
        first, last = np.searchsorted(bin_edges(low, high, binning), [low, high], "right")
        levels = int(last - first) + 1
        if name == "tumor":
            found.measure(f"{column}: grey levels", levels)
        if not _FEW_LEVELS <= levels <= _MANY_LEVELS:
            remedy = "smaller" if levels < _FEW_LEVELS else "larger"
            found.warnings.append(
                f"{column}: the {name} runs from {low:.4g} to {high:.4g}, which gives {levels} "
                f"grey level{'s' * (levels > 1)}. Check the scan's units, or choose a {remedy} "
                "binWidth, a binCount, or a preset for the modality."
            )
            return
