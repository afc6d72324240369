"""Estimators that hold a trained torch network as NumPy arrays."""

import hashlib
from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.exceptions import NotFittedError

from radmil.core.errors import needs_extra
from radmil.nn.plan import Plan

with needs_extra("deep"):
    from radmil.nn.state import choose_device, load_weights, seeded, weights_of
    from radmil.nn.training import Task, train


class TrainedNetworkMixin:
    """Keeps `weights_` and `history_`. The module is a cache, rebuilt from them after loading."""

    transient_attributes: ClassVar[tuple[str, ...]] = ("_network",)
    device: str

    @property
    def network_(self) -> Any:
        """The trained torch module."""
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        if "_network" not in vars(self):
            with seeded(0):
                network = self._build(load_weights=False)
            load_weights(network, self.weights_)
            self._network = network.to(choose_device(self.device)).eval()
        return self._network

    def __sklearn_is_fitted__(self) -> bool:
        return "weights_" in vars(self)

    def __getstate__(self) -> dict[str, Any]:
        state: Any = super().__getstate__()
        return {name: value for name, value in state.items() if name != "_network"}

    def _build(self, load_weights: bool) -> Any:
        """The untrained network; without `load_weights`, no pretrained weights are fetched."""
        raise NotImplementedError

    def _train(self, task: Task, plan: Plan) -> None:
        history = pd.DataFrame(train(task, plan, type(self).__name__))
        self.history_ = history.to_dict("list")
        self.best_epoch_ = int(history["epoch"][history["kept"]].max())
        self.weights_ = weights_of(task.network)
        self._network = task.network


def digest_of(arrays: Iterable[np.ndarray]) -> str:
    """A digest of the training data, so that a run resumes only on the data it began with."""
    digest = hashlib.sha1(usedforsecurity=False)
    for array in arrays:
        digest.update(str(array.shape).encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
