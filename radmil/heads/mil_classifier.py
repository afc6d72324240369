"""Classes from bags."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from radmil.core.arguments import require_choice, require_number
from radmil.core.errors import InputError, needs_extra
from radmil.core.outcomes import is_survival
from radmil.heads.mil_base import MILHead

with needs_extra("deep"):
    import torch

    from radmil.nn.losses import focal_loss
    from radmil.nn.mil_network import Objective


@dataclass(eq=False, repr=False)
class MILClassifier(ClassifierMixin, MILHead):
    """Predicts one of two or more classes from each patient's bag.

    It takes the parameters of `MILHead`, and these:

    loss : "cross_entropy" or "focal"
        Focal loss is −α (1 − p)^γ log p, where p is the true class's probability.
    gamma : float
        The focal loss's γ.
    class_weight : "auto", "balanced", dict or None
        α. "balanced" is the inverse class frequency; "auto" is that for focal loss, else 1.
    """

    _: KW_ONLY
    loss: str = "cross_entropy"
    gamma: float = 2.0
    class_weight: Any = "auto"

    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities of shape (patients, classes), in the order of `classes_`."""
        return softmax(self._outputs(X), axis=1)

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class."""
        likeliest = self._outputs(X).argmax(axis=1)
        return self.classes_[likeliest]

    def _learn_outcome(self, y: np.ndarray) -> np.ndarray:
        if is_survival(y):
            raise InputError(
                "MILClassifier needs classes. For a survival outcome, use MILSurvival."
            )
        y = column_or_1d(y, warn=True)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError(f"All patients have the label {y[0]}: there is only one class.")
        self.n_outputs_ = len(self.classes_)
        return labels

    def _objective(self, y: np.ndarray, device: torch.device) -> Objective:
        require_choice("loss", self.loss, ("cross_entropy", "focal"))
        require_number("gamma", self.gamma)
        focal, weights = self.loss == "focal", self.class_weight
        if weights == "auto":
            weights = "balanced" if focal else None
        by_class = compute_class_weight(weights, classes=self.classes_, y=self.classes_[y])
        alpha = torch.tensor(by_class, dtype=torch.float32, device=device)
        gamma = self.gamma if focal else 0
        return Objective(
            lambda logits, rows: focal_loss(
                logits, torch.from_numpy(y[rows]).to(device), alpha, gamma
            )
        )

    def _can_validate(self, y: np.ndarray, training: np.ndarray, validation: np.ndarray) -> bool:
        return len(set(y[training])) == self.n_outputs_ and len(set(y[validation])) > 1
