"""The encoder that `InstanceScorer` fine-tunes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from radmil.aggregators.trained import TrainedNetworkMixin, digest_of
from radmil.core.bag import Bag
from radmil.core.errors import needs_extra
from radmil.nn.encoder_lookup import encoder_identity
from radmil.nn.plan import Plan

with needs_extra("deep"):
    from radmil.nn.encoder_network import build_network
    from radmil.nn.image_classifier import ImageClassifier, ImageTask
    from radmil.nn.state import choose_device, seeded


@dataclass(eq=False, repr=False)
class FineTunedEncoder(TrainedNetworkMixin, BaseEstimator):
    """An encoder with a linear layer, trained on single images. `InstanceScorer` sets it up."""

    encoder: Any
    augment: bool = True
    device: str = "auto"

    def fit_bags(
        self, bags: Sequence[Bag], labels: np.ndarray, rows: Sequence[np.ndarray], plan: Plan
    ) -> Self:
        """Train on the given rows of each bag. Labels count from 0."""
        self.n_outputs_ = int(labels.max()) + 1
        with seeded(plan.seed):
            network = self._build(load_weights=True).to(choose_device(self.device))
        examples = np.array([(bag, row) for bag, chosen in enumerate(rows) for row in chosen])
        digest = digest_of(bag.take(chosen) for bag, chosen in zip(bags, rows, strict=True))
        identity = [encoder_identity(self.encoder), self.augment, labels, digest]
        self._train(ImageTask(network, bags, labels, examples, self.augment, identity), plan)
        return self

    def predict_proba(self, images: np.ndarray) -> np.ndarray:
        return self.network_.probabilities(images)

    def _build(self, load_weights: bool) -> ImageClassifier:
        encoder = build_network(self.encoder, load_weights=load_weights, fixed_statistics=False)
        return ImageClassifier(encoder, self.n_outputs_)
