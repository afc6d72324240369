"""Radiomics of the tumour and the rings around it, as in the rectal cancer study."""

from collections.abc import Mapping, Sequence
from typing import Any

from sklearn.pipeline import Pipeline

from radmil.core.errors import InputError
from radmil.extractors.radiomics import Radiomics
from radmil.heads.tuned import TunedClassifier
from radmil.heads.tuned_families import FAMILIES
from radmil.pipeline import make_pipeline
from radmil.selection.chain import radiomics_selection


def peritumoral_radiomics(
    images: Mapping[str, str] | Sequence[str] | str,
    *,
    rings_mm: Sequence[float] = (1, 2, 3, 4, 5),
    params: Any = "mr",
    alpha: float = 0.05,
    threshold: float = 0.9,
    k: int = 32,
    lasso_cv: int = 10,
    classifier: Any = "extra_trees",
    grid: Mapping[str, Sequence[Any]] | None = None,
    cv: int = 5,
    smote: bool = False,
    random_state: int | None = 0,
    **radiomics: Any,
) -> Pipeline:
    """All sequences and regions joined, the selection chain, and a grid-searched classifier.

    Parameters
    ----------
    images : dict
        Each image column and its mask column. Bare names take their masks from `{image}_mask`.
    rings_mm, params
        As in `Radiomics`.
    alpha, threshold, k, lasso_cv
        As in `radiomics_selection`.
    classifier : str or estimator
        A classifier that `TunedClassifier` knows by name, or any other head, such as "cox".
    grid, cv, smote
        As in `TunedClassifier`.
    random_state : int
    **radiomics
        Further parameters of `Radiomics`, such as `organ_mask` or `n_jobs`.
    """
    names = [images] if isinstance(images, str) else images
    masks = names if isinstance(names, Mapping) else dict.fromkeys(names)
    if not masks:
        raise InputError("Name at least one image and its mask, like {'t2': 't2_mask'}.")
    extractors = [
        Radiomics(image, mask=mask, rings_mm=rings_mm, params=params, **radiomics)
        for image, mask in masks.items()
    ]
    is_named = isinstance(classifier, str) and classifier in FAMILIES
    if is_named or grid is not None or smote:
        classifier = TunedClassifier(classifier, grid, cv, smote)
    return make_pipeline(
        extractors if len(extractors) > 1 else extractors[0],
        radiomics_selection(alpha, threshold, k, lasso_cv),
        classifier,
        random_state=random_state,
    )
