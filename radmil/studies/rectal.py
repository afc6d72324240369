"""The rectal cancer study's combined model, and the parts that it is compared with."""

from collections.abc import Mapping, Sequence
from typing import Any

from sklearn.pipeline import Pipeline

from radmil.core.errors import InputError, did_you_mean
from radmil.extractors.clinical import Clinical
from radmil.extractors.radiomics import Radiomics
from radmil.extractors.slices import Images, Volumes, masks_by_image, volume_of
from radmil.extractors.super_resolution import SuperResolution
from radmil.heads.inner_choice import InnerChoice
from radmil.heads.nomogram import Nomogram
from radmil.heads.signature import Signature
from radmil.pipeline import make_pipeline
from radmil.radiomics.regions import bands_for
from radmil.selection.icc import ICCFilter
from radmil.selection.regions import RegionFilter
from radmil.studies.peritumoral import peritumoral_radiomics
from radmil.studies.rectal_slices import slice_mil

_RINGS_MM = (1, 2, 3, 4, 5)
_CLASSIFIERS = ("svm", "random_forest", "extra_trees", "lightgbm")


def rectal_pni(
    images: Images,
    clinical: Sequence[str] | str = (),
    *,
    rings_mm: Sequence[float] = _RINGS_MM,
    choose_ring: bool = False,
    classifier: Any = "extra_trees",
    params: Any = "mr",
    second_mask: str | Mapping[str, str] | None = None,
    perturb_masks: bool = False,
    encoder: Any = "resnet101",
    epochs: int = 30,
    super_resolution: bool | Mapping[str, Any] = False,
    alpha: float | None = 0.05,
    cv: int = 5,
    cross_fit: bool = True,
    mask_label: int | str | None = None,
    volume: Volumes = None,
    radiomics: Mapping[str, Any] | None = None,
    mil: Mapping[str, Any] | None = None,
    only: str | None = None,
    random_state: int | None = 0,
) -> Pipeline:
    """Screened clinical variables, a radiomics signature and a MIL signature, in one nomogram.

    Parameters
    ----------
    images : dict
        Each image column and its mask column. Bare names take their masks from `{image}_mask`.
    clinical : list of str
        Candidate columns. Those that pass univariate, then multivariate, screening are used.
    rings_mm : sequence of float
    choose_ring : bool
        Join the tumour with the one ring that does best in inner CV, and not with all of them.
    classifier : str, estimator or list of str
        The radiomics signature's. Inner CV chooses from a list; "auto" is the paper's four.
    params : str, path or dict
        As in `Radiomics`, or a dict with such a value for each image.
    second_mask : str or dict, optional
        A second reader's masks, by which `ICCFilter` drops features.
    perturb_masks : bool
        Drop features by perturbed masks, where there is no second reader.
    encoder, epochs
        As in `slice_mil`.
    super_resolution : bool or dict
        Upscale the scans first. A dict holds parameters of `SuperResolution`.
    alpha : float or None
        The screening level for clinical variables.
    cv : int
        The folds of cross-fitting, of grid searches and of inner choices.
    cross_fit : bool
        False fits the nomogram to in-sample signatures, as the paper does.
    mask_label : int or str, optional
        The label or segment to use, where masks have several.
    volume : dict by image, optional
        The volume to use, where a scan has several.
    radiomics, mil : dict, optional
        Further settings of `peritumoral_radiomics` and of `slice_mil`.
    only : str, optional
        Gives one part as a model of its own: "clinical", "tumor", a ring such as "ring3mm",
        "radiomics" or "mil".
    random_state : int
    """
    masks = masks_by_image(images)
    shared: dict[str, Any] = {"cv": cv, "mask_label": mask_label}
    of_radiomics: dict[str, Any] = shared | {"rings_mm": rings_mm} | dict(radiomics or {})
    if classifier == "auto":
        classifier = _CLASSIFIERS
    classifiers = list(classifier) if isinstance(classifier, list | tuple) else [classifier]
    if not classifiers:
        raise InputError(f"classifier is an empty list. Choose from: {', '.join(_CLASSIFIERS)}.")
    chains = {
        str(name): peritumoral_radiomics(masks, **{"classifier": name} | of_radiomics)
        for name in classifiers
    }
    params = of_radiomics.get("params", params)
    extractors = _extractors(next(iter(chains.values()))[0], params, masks)
    for extractor in extractors:
        extractor.set_params(volume=volume_of(extractor.image, volume))
    regions = [band.name for band in extractors[0].bands()]
    rings = [name for name in regions if name != "tumor"]
    if choose_ring and not rings:
        raise InputError("choose_ring needs distances to choose from in rings_mm.")

    def radiomics_model(choices: Mapping[str, list[str]]) -> Pipeline:
        candidates = {
            f"{label}, {name}": make_pipeline(RegionFilter(kept), chain[1:])
            for label, kept in choices.items()
            for name, chain in chains.items()
        }
        extraction: Any = extractors if len(extractors) > 1 else extractors[0]
        if second_mask is not None or perturb_masks:
            used = list(dict.fromkeys(region for kept in choices.values() for region in kept))
            extraction = ICCFilter(make_pipeline(extraction)[0], second_mask, regions=used)
        (first, *others) = candidates.values()
        return make_pipeline(extraction, InnerChoice(candidates, cv) if others else first)

    parts = {"clinical": make_pipeline(Clinical(clinical), Nomogram(alpha=alpha))}
    parts |= {region: radiomics_model({region: [region]}) for region in regions}
    parts["radiomics"] = radiomics_model(
        {ring: ["tumor", ring] for ring in rings} if choose_ring else {"all regions": regions}
    )
    of_mil: dict[str, Any] = {
        "encoder": encoder,
        "epochs": epochs,
        "cross_fit": cross_fit,
        "volume": volume,
    }
    parts["mil"] = slice_mil(masks, **shared | of_mil | dict(mil or {}))
    if not len(clinical):
        del parts["clinical"]

    if only is None:
        signatures = [
            Signature(parts[name], name=f"{name}_signature", cv=cv, cross_fit=cross_fit)
            for name in ("radiomics", "mil")
        ]
        predictors = [Clinical(clinical), *signatures] if len(clinical) else signatures
        steps = [predictors, Nomogram(keep=[each.name for each in signatures], alpha=alpha)]
    elif only in parts:
        steps = [parts[only]]
    else:
        raise InputError(f"This study has no part {only!r}. {did_you_mean(only, parts)}")
    if super_resolution not in (False, None) and only != "clinical":
        given = super_resolution if isinstance(super_resolution, Mapping) else {}
        if not given and super_resolution not in (True, {}):
            raise InputError("super_resolution is True, or settings such as {'weights': PATH}.")
        steps.insert(0, SuperResolution(**{"images": list(masks), "volume": volume, **given}))
    return make_pipeline(*steps, random_state=random_state)


def rectal_comparison(
    images: Images, clinical: Sequence[str] | str = (), **settings: Any
) -> dict[str, Pipeline]:
    """The models that the paper compares, for `evaluate`. It takes `rectal_pni`'s settings.

    They are "clinical", "tumor", each ring alone ("ring1mm", …), "radiomics", "mil" and
    "combined". The radiomics models share one extraction.
    """
    bands = bands_for(True, settings.get("rings_mm", _RINGS_MM), ())
    names = ["clinical"] * bool(len(clinical)) + [band.name for band in bands]
    parts = {name: name for name in [*names, "radiomics", "mil"]} | {"combined": None}
    return {
        name: rectal_pni(images, clinical, only=only, **settings) for name, only in parts.items()
    }


def _extractors(first_step: Any, params: Any, masks: Mapping[str, str]) -> list[Radiomics]:
    """The extractors in `peritumoral_radiomics`' first step, each with its image's `params`."""
    extractors = [step for _, step in getattr(first_step, "transformer_list", [("", first_step)])]
    if isinstance(params, Mapping) and params.keys() & masks.keys():
        if params.keys() != masks.keys():
            raise InputError(f"params by image must name each of these once: {', '.join(masks)}.")
        return [step.set_params(params=params[step.image]) for step in extractors]
    return [step.set_params(params=params) for step in extractors]
