"""What of a fitted estimator may leave the hospital."""

import itertools
from typing import Any

import numpy as np
import pandas as pd

from radmil.core.errors import InputError

# scikit-learn's names for the training rows with which an estimator predicts
_ROWS: tuple[str, ...] = ("_fit_X", "X_fit_", "X_train_", "X_", "_X", "fit_X_", "support_vectors_")
_ROWS += ("component_indices_", "core_sample_indices_", "training_data_", "embedding_")
# and for values by patient that prediction does not use.
_BY_PATIENT = {"oob_decision_function_", "oob_prediction_", "labels_", "_sample_weight"}
_BY_PATIENT |= {"x_scores_", "y_scores_", "_x_scores", "_y_scores", "inlier_mask_", "outliers_"}
_BY_PATIENT |= {"sample_indices_", "dist_"}


def shareable_state(instance: Any, allow_patient_rows: bool) -> dict[str, Any]:
    """The attributes to save: none that tell of patients or of this machine."""
    kind = type(instance)
    package = kind.__module__.partition(".")[0]
    state = instance.__getstate__() or {}
    if not isinstance(state, dict):
        raise InputError(f"{kind.__name__} does not keep its state in attributes.")
    unwanted = {"_sklearn_version", *_listed(kind, "patient_attributes")}
    unwanted |= _listed(kind, "transient_attributes")
    if hasattr(instance, "fit_resample") and not hasattr(instance, "steps"):
        unwanted |= set(state) - set(instance.get_params(deep=False))  # it acts in training alone
    state = {name: value for name, value in state.items() if name not in unwanted}
    if package in ("sklearn", "imblearn"):
        state |= dict.fromkeys(state.keys() & {*_BY_PATIENT, "memory"})
        state.pop("_optimizer", None)  # a perceptron's, for training alone
    if package == "radmil" and str(state.get("device")).startswith(("cuda", "mps")):
        state["device"] = "auto"
    if hasattr(instance, "portable_params"):
        state |= instance.portable_params()
    if "support_vectors_" in state and state.get("kernel") == "linear" and not state.get("_sparse"):
        return state | _as_coefficients(instance)

    features = set(state.get("feature_names_in_", ()))
    rows = [name for name in state if name in _ROWS or _is_by_patient(state[name], features)]
    if rows and not allow_patient_rows:
        raise InputError(
            f"{kind.__name__} keeps rows of its training patients (in {rows[0]}). Choose another "
            "model, or pass allow_patient_rows=True and treat the file as patient data."
        )
    if state.get("_fit_method") in ("kd_tree", "ball_tree"):  # the tree only speeds up the search
        state |= {"_fit_method": "brute", "_tree": None}
    return state


def _listed(kind: type, attribute: str) -> set[str]:
    return {name for base in kind.__mro__ for name in vars(base).get(attribute, ())}


def _is_by_patient(value: Any, features: set[str]) -> bool:
    """A table whose rows are not features, as in a step that kept its X or y."""
    if not isinstance(value, pd.DataFrame | pd.Series):
        return False
    if features and set(value.index) <= features:
        return False
    has_ids = any(value.index.names) or (features and not isinstance(value.index, pd.RangeIndex))
    return bool(has_ids or features.intersection(getattr(value, "columns", ())))


def _as_coefficients(svm: Any) -> dict[str, Any]:
    """A linear SVM whose only support vectors are its weight vectors, one for each pair of classes.

    libsvm lists the vectors class by class. For the pair (i, j), it weighs those of class i by row
    j - 1 of the dual coefficients.
    """
    weights = np.array(svm.coef_, order="C")
    classes = len(getattr(svm, "classes_", ()))
    dual = np.zeros((max(classes - 1, 1), len(weights)))
    for pair, (_, second) in enumerate(itertools.combinations(range(max(classes, 2)), 2)):
        dual[second - 1, pair] = 1
    counts = np.arange(classes)[::-1] if classes else np.ones(2)
    return {
        "support_vectors_": weights,
        "support_": np.arange(len(weights), dtype=np.int32),
        "_n_support": counts.astype(np.int32),
        "dual_coef_": dual,
        "_dual_coef_": -dual if classes == 2 else dual,  # scikit-learn shows libsvm's sign flipped
    }
