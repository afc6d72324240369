"""HIBRID: a risk score from whole H&E slides."""

from typing import Any

from sklearn.pipeline import Pipeline

from radmil.core.errors import InputError
from radmil.extractors.feature_files import FeatureFiles
from radmil.extractors.slide_tiles import SlideTiles
from radmil.heads.mil_survival import MILSurvival
from radmil.pipeline import make_pipeline
from radmil.studies.settings import route_settings

_TILING = {"encoder": "uni", "tile_um": 256, "stain": "macenko"}
_TRAINING = {
    "aggregator": "transformer",
    "max_instances": 512,
    "batch_size": 64,
    "epochs": 50,
    "lr": 1e-4,
    "schedule": "constant",
    "monitor": "concordance",
    "weight_decay": 0.0,
    "l1": 1e-3,
    "l2": 1e-3,
    "patience": 15,
    "validation_fraction": 0.5,  # the paper's 4:4:2 split, once a fifth is held out
    "validation_instances": None,
    "standardize": False,
}


def hibrid(slide: str | None = None, *, features: str | None = None, **settings: Any) -> Pipeline:
    """UNI vectors of stain-normalised 256 µm tiles, a transformer, and a Cox loss.

    Parameters
    ----------
    slide : str
        The column of slides.
    features : str
        In place of `slide`, the column of .h5 feature files.
    **settings
        Any parameter of `MILSurvival` or of the extractor (`SlideTiles` or `FeatureFiles`), in
        place of the paper's: `encoder="resnet18"`, `mpp=0.5`, `epochs=10`, `aggregator__hidden=64`.
    """
    if slide is not None and features is None:
        extractor: Any = SlideTiles(slide).set_params(**_TILING)
    elif features is not None and slide is None:
        extractor = FeatureFiles(features)
    else:
        raise InputError("Name one column: of slides, or with features= of feature files.")
    head = MILSurvival().set_params(**_TRAINING)
    # The encoder is frozen, so it is the extractor's, though the head takes one too.
    encoder = {key: settings.pop(key) for key in list(settings) if key.split("__")[0] == "encoder"}
    route_settings("hibrid", encoder, extractor)
    route_settings("hibrid", settings, extractor, head)
    return make_pipeline(extractor, head)
