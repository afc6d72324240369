"""What a model of scans measured and where it looked: regions over the image, and Grad-CAM."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from radmil.core.bag import Bag
from radmil.core.patients import patient_ids
from radmil.core.registry import plugin_name
from radmil.report.content import Figure, Part, Picture, Section, Table
from radmil.report.model_parts import steps_of
from radmil.report.style import COLOURS, axes_for, legend_below

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from radmil.extractors.radiomics import Radiomics

_PATIENTS = 3
_PANEL_PX = 160
_ORIENTATION = "The patient's front is up, and their left is on the right."


@dataclass(frozen=True, eq=False)
class RegionView:
    """The axial slice with the most tumour, on the grid on which features are measured."""

    pixels: np.ndarray
    regions: dict[str, np.ndarray]
    pixel_mm: tuple[float, float]


def region_view(extractor: "Radiomics", patient: pd.Series) -> RegionView:
    """The regions that `extractor` measures in one row of a cohort."""
    from radmil.io.slice_planes import as_slices, axial_axis, in_three_axes, largest_slice
    from radmil.radiomics.grid import Grid
    from radmil.radiomics.params import parse_params
    from radmil.radiomics.regions import draw_regions

    params, bands = parse_params(extractor.params), extractor.bands()
    image, mask, organ = extractor.load(patient, params)
    grid = Grid(image, mask, params.settings)
    box = grid.box_for(max(band.outer_mm for band in bands) + 5)
    tumor, crop = grid.tumor_in(box), grid.crop(box)
    limit = None if organ is None else grid.mask_in(organ, box)
    volume = in_three_axes(image)
    axial = partial(as_slices, image=volume, axis=axial_axis(volume))
    level, regions = largest_slice(axial(tumor)), {}
    for region in draw_regions(bands, tumor, limit, crop, params.settings):
        whole = np.zeros_like(tumor)
        whole[region.box] = region.mask
        regions[region.name] = axial(whole)[level].copy()
    # A box of 1 × 2 × 3 voxels shows where each axis goes.
    _, down, across = (crop.spacing[size - 1] for size in axial(np.empty((1, 2, 3))).shape)
    return RegionView(axial(crop.voxels)[level].astype(float), regions, (down, across))


def plot_regions(view: RegionView, ax: "Axes | None" = None) -> "Axes":
    """The slice, and beside it the same with its regions in colour."""
    from matplotlib.colors import to_rgb
    from matplotlib.patches import Patch

    ax = axes_for(ax, (5, 4.5))
    low, high = np.nanpercentile(view.pixels, [0.5, 99.5])
    grey = np.nan_to_num(np.clip((view.pixels - low) / ((high - low) or 1), 0, 1))
    plain = np.dstack([grey] * 3)
    tinted = plain.copy()
    colours = {name: to_rgb(COLOURS[at % len(COLOURS)]) for at, name in enumerate(view.regions)}
    # Rings are nested, so the smaller are painted over the larger.
    for name in sorted(view.regions, key=lambda name: -view.regions[name].sum()):
        where = view.regions[name]
        tinted[where] = 0.4 * plain[where] + 0.6 * np.array(colours[name])
    pair = np.hstack([plain, np.ones((len(plain), 1, 3)), tinted])
    ax.imshow(pair, aspect=view.pixel_mm[0] / view.pixel_mm[1], interpolation="nearest")
    ax.set_axis_off()
    legend_below(ax, [Patch(color=colour) for colour in colours.values()], list(colours), drop=4)
    return ax


def grad_cam_picture(bag: Bag, heat: np.ndarray) -> np.ndarray:
    """RGB: a row of slices for each sequence, then their mean under its heat."""
    from matplotlib import colormaps
    from skimage.transform import resize

    slices, sequences = bag.instances / 255, len(bag.info["edge_mm"])
    greys = [np.repeat(slices[..., [at]], 3, axis=-1) for at in range(sequences)]
    under = np.mean(greys, axis=0)
    rows = [*greys, 0.45 * under + 0.55 * colormaps["inferno"](heat)[..., :3]]
    panels = [
        [
            np.pad(resize(p, (_PANEL_PX,) * 2), [(1, 1), (1, 1), (0, 0)], constant_values=1)
            for p in r
        ]
        for r in rows
    ]
    return np.rint(255 * np.vstack([np.hstack(row) for row in panels])).astype(np.uint8)


def scan_sections(model: Any, X: pd.DataFrame) -> list[Section]:
    """Pictures of the first few patients, for a model that holds `Radiomics` or `Slices`."""
    steps = list(_all_steps(model))
    measuring = [step for step in steps if plugin_name(step) == "radiomics"]
    looking = [step for step in steps if _fine_tunes_on_slices(step)]
    if not (measuring or looking):
        return []
    shown = X.iloc[:_PATIENTS]
    for step in steps:
        if plugin_name(step) == "super_resolution":
            shown = step.transform(shown)
    sections = {
        "Tumour and rings": _region_parts(measuring, shown),
        "Grad-CAM": [part for pipeline in looking[:1] for part in _grad_cam_parts(pipeline, shown)],
        "Reader agreement and inner choices": list(_choice_parts(steps)),
    }
    return [Section(title, parts) for title, parts in sections.items() if parts]


def _all_steps(model: Any) -> Iterator[Any]:
    for step in steps_of(model):
        yield step
        if hasattr(step, "extractor_"):
            yield from steps_of(step.extractor_)


def _fine_tunes_on_slices(step: Any) -> bool:
    inner = [each for _, each in step.steps] if isinstance(step, Pipeline) else []
    names = [plugin_name(each) for each in inner]
    if "slices" not in names or names[names.index("slices") + 1 :][:1] != ["instance_scorer"]:
        return False
    return inner[names.index("slices") + 1].encoder is not None


def _region_parts(extractors: list["Radiomics"], X: pd.DataFrame) -> list[Part]:
    parts: list[Part] = []
    for row, patient in enumerate(patient_ids(X)):
        for number, extractor in enumerate(extractors):
            view = region_view(extractor, X.iloc[row])
            height, width = np.multiply(view.pixels.shape, view.pixel_mm)
            caption = (
                f"Patient {patient}, {extractor.image}: the largest axial cross-section as it is "
                f"measured, {width:.0f} mm across. A ring includes the narrower ones. "
                + _ORIENTATION
            )
            size = (3.0, min(3.0, 1.5 * height / width))
            parts.append(
                Figure(f"regions_{row}_{number}", partial(plot_regions, view), caption, size)
            )
    return parts


def _grad_cam_parts(pipeline: Any, X: pd.DataFrame) -> Iterator[Part]:
    slices, scorer = (
        next(step for _, step in pipeline.steps if plugin_name(step) == name)
        for name in ("slices", "instance_scorer")
    )
    bags = slices.transform(X)
    scored = scorer.transform(bags)
    binary = len(scorer.classes_) == 2
    target = f"the class {scorer.classes_[1]}" if binary else "each slice's predicted class"
    for row, patient in enumerate(patient_ids(X)):
        bag, chances = bags.iloc[row, 0], scored.iloc[row, 0].instances.max(axis=1)
        caption = (
            f"Patient {patient}, from foot to head. Rows: {', '.join(bag.info['edge_mm'])}, and "
            f"the evidence for {target}, brighter where stronger and scaled within each slice. "
            f"Its probabilities are {', '.join(f'{p:.2f}' for p in chances)}. {_ORIENTATION}"
        )
        yield Picture(f"grad_cam_{row}", grad_cam_picture(bag, scorer.grad_cam(bag)), caption)


def _choice_parts(steps: list[Any]) -> Iterator[Part]:
    for number, step in enumerate(steps):
        if plugin_name(step) == "icc":
            readers = "perturbed masks" if step.second_mask is None else "a second reader's masks"
            yield (
                f"With {readers} in {step.n_patients_} training patients, the median ICC was "
                f"{np.nanmedian(step.icc_):.3f}. At a threshold of {step.threshold:g}, "
                f"{step.support_.sum():,} of {len(step.icc_):,} features were kept."
            )
        elif hasattr(step, "best_name_"):
            frame = pd.DataFrame(step.scores_.items(), columns=["Candidate", "Inner AUC"])
            caption = f"Training patients. Inner cross-validation chose: {step.best_name_}."
            yield Table(f"inner_choice_{number}", frame, caption)
