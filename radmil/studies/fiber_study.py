"""The collagen-fibre baseline that MPMRecNet is compared with."""

from typing import Any

from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline

from radmil.extractors.fiber_stats import FiberStats
from radmil.pipeline import make_pipeline


def fiber_baseline(
    shg: str,
    classifier: Any = "random_forest",
    *,
    target_mpp: float | None = 0.8303,
    random_state: int | None = None,
    **fiber_settings: Any,
) -> Pipeline:
    """Eight fibre features a patient, then a classifier.

    A patient with no fibres keeps density 0, and gets the training patients' medians for the
    measures that need fibres.

    Parameters
    ----------
    shg : str
        The column with each patient's SHG fields.
    classifier : str, mapping or estimator
        The paper uses "random_forest", "svm" and "xgboost" (an extra).
    target_mpp : float or None
        The pixel size at which fibres are traced, in µm: the paper's, unless given.
    random_state : int, optional
        Seeds every step.
    **fiber_settings
        Other parameters of `FiberStats`, such as `channel`, `mpp` and `n_jobs`.
    """
    return make_pipeline(
        FiberStats(shg, target_mpp=target_mpp, **fiber_settings),
        SimpleImputer(strategy="median", keep_empty_features=True),
        classifier,
        random_state=random_state,
    )
