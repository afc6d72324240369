"""MPMRecNet: a class from paired multiphoton images, trained end to end."""

from collections.abc import Sequence
from typing import Any

from sklearn.pipeline import Pipeline

from radmil.core.errors import InputError
from radmil.extractors.clinical import Clinical
from radmil.extractors.paired_tiles import PairedTiles
from radmil.heads.mil_classifier import MILClassifier
from radmil.heads.nomogram import Nomogram
from radmil.heads.signature import Signature
from radmil.pipeline import make_pipeline
from radmil.studies.settings import route_settings

_TRAINING = {
    "aggregator": "cross_modal",
    "loss": "focal",
    "gamma": 2.0,
    "class_weight": "balanced",
    "batch_size": 8,
    "max_instances": None,
    "weight_decay": 0.0,
    "validation_fraction": None,
    "patience": None,
}
_BY_PHASE: dict[str, tuple[Any, ...]] = {
    "epochs": (8, 8, 15),
    "lr": (1e-4, 1e-4, 7e-5),
    "schedule": ("constant", "constant", "cosine"),
    "warmup": (0.0, 0.0, 0.1),
}
_SCORE = "mpmrecnet_score"


def mpmrecnet(
    tpef: str,
    shg: str,
    clinical: Sequence[str] | str = (),
    *,
    alpha: float | None = 0.05,
    cv: int = 5,
    cross_fit: bool = True,
    random_state: int | None = 0,
    **settings: Any,
) -> Pipeline:
    """A MaxViT a modality, attention pooling and cross-modal fusion, trained in three phases.

    SHG's encoder learns first, then TPEF's, then both (Methods, "MPMRecNet training strategy").

    Parameters
    ----------
    tpef, shg : str
        The columns of images. Name one column twice if each file holds both modalities.
    clinical : list of str
        Candidate columns. If any are given, the network's score and those that pass univariate,
        then multivariate, screening form a nomogram.
    alpha : float or None
        The screening level.
    cv : int
        The folds that give the nomogram out-of-fold scores. The network is trained `cv + 1` times.
    cross_fit : bool
        False fits the nomogram to in-sample scores, as the paper does, and trains once.
    random_state : int
    **settings
        Any parameter of `PairedTiles` or `MILClassifier`, in place of the paper's: `mpp=0.42`,
        `encoder="resnet18"`, `aggregator__hidden=64`. `epochs`, `lr`, `schedule` and `warmup` take
        one value for every phase, or three: `epochs=(2, 2, 5)`. `phases` replaces the phases.
    """
    tiles, head = PairedTiles(tpef, shg), MILClassifier(encoder="maxvit").set_params(**_TRAINING)
    if "phases" not in settings:
        by_phase = {name: settings.pop(name, paper) for name, paper in _BY_PHASE.items()}
        settings["phases"] = _phases(tiles.bag_names(), by_phase)
    # The encoders are trained, so they are the head's and not the extractor's.
    of_encoder = [name for name in settings if name.partition("__")[0] == "encoder"]
    head.set_params(**{name: settings.pop(name) for name in of_encoder})
    route_settings("mpmrecnet", settings, tiles, head)
    if not len(clinical):
        return make_pipeline(tiles, head, random_state=random_state)
    score = Signature(make_pipeline(tiles, head), name=_SCORE, cv=cv, cross_fit=cross_fit)
    nomogram = Nomogram(keep=[_SCORE], alpha=alpha)
    return make_pipeline([Clinical(clinical), score], nomogram, random_state=random_state)


def _phases(bag_names: Sequence[str], by_phase: dict[str, Any]) -> list[dict[str, Any]]:
    phases: list[dict[str, Any]] = [*({"freeze": [name]} for name in bag_names), {}]
    for name, given in by_phase.items():
        values = given if isinstance(given, list | tuple) else [given] * len(phases)
        if len(values) != len(phases):
            raise InputError(
                f"{name} takes one value, or one for each of the three phases, not {given!r}. "
                "For another number of phases, give phases=."
            )
        for phase, value in zip(phases, values, strict=True):
            phase[name] = value
    return phases
