"""What each of two modalities gives a fused classifier: attention, weights and ablation."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import FeatureUnion, Pipeline

from radmil.core.arguments import require_choice
from radmil.core.bag import Bag
from radmil.core.errors import InputError, needs_extra
from radmil.core.progress import show_progress
from radmil.heads.explanations import head_and_bags
from radmil.heads.mil_classifier import MILClassifier
from radmil.heads.signature import Signature

with needs_extra("deep"):
    import torch

    from radmil.nn.attention_pooling import CrossModalPooling

BOTH = "both"


@dataclass(frozen=True, eq=False)
class Modalities:
    """What `explain_modalities` finds. Tables have X's index.

    The variants are "both", and "{column} only" for each bag column: the same network, with the
    other column's pooled vector set to zero before fusion.

    Attributes
    ----------
    target : class label
    probabilities, predicted : DataFrame
        A column a variant: the probability of `target`, and the likeliest class.
    weights : DataFrame
        A column a modality: its weight in the fusion. A row sums to 1.
    embeddings : dict of DataFrame
        By variant, the fused vectors.
    attention : dict
        By bag column, then by patient ID: a weight for each tile. They sum to 1.
    bags : dict
        The tiles, under the same keys.
    """

    target: Any
    probabilities: pd.DataFrame
    predicted: pd.DataFrame
    weights: pd.DataFrame
    embeddings: dict[str, pd.DataFrame]
    attention: dict[str, dict[str, np.ndarray]]
    bags: dict[str, dict[str, Bag]]

    def attention_map(self, patient: str, column: str, field: int = 0) -> np.ndarray:
        """A field as uint8 RGB, red where attention is above an even share and blue where below."""
        from radmil.microscopy.attention_maps import attention_map

        require_choice("column", column, list(self.bags))
        if str(patient) not in self.bags[column]:
            raise InputError(f"Patient {patient} is not among those who were explained.")
        bag, attention = self.bags[column][str(patient)], self.attention[column][str(patient)]
        return attention_map(bag, attention, field)


def explain_modalities(model: Any, X: Any, target: Any = None) -> Modalities:
    """Tile attention, modality weights, ablations and embeddings, encoding each tile once.

    Parameters
    ----------
    model : fitted estimator
        A `MILClassifier` with the "cross_modal" aggregator, a pipeline that ends in one, or a
        pipeline that begins with such a model's `Signature`, as `studies.mpmrecnet` gives.
    X : what the model's `predict` takes
    target : class label, optional
        The class whose probability is given. By default the last.
    """
    head, bags = head_and_bags(_fused_part(model) or model, X)
    if not _is_fused(head):
        raise InputError("Only a MILClassifier with the 'cross_modal' aggregator has modalities.")
    assert isinstance(head, MILClassifier)
    table, classes = head.bags_in(bags), head.classes_.tolist()
    target = classes[-1] if target is None else target
    require_choice("target", target, classes)
    ids, names = [str(name) for name in table.index.get_level_values(0)], list(table.columns)
    if len(set(ids)) < len(ids):
        raise InputError("X repeats a patient ID, and attention is keyed by it.")
    found = [
        _one_patient(head.network_, [table.read(name, row) for name in names])
        for row in show_progress(range(len(ids)), "Explaining", len(ids))
    ]
    probabilities, weights, fused, *attention = zip(*found, strict=True)
    by_class, vectors = np.stack(probabilities), np.stack(fused)
    variants = [BOTH, *(f"{name} only" for name in names)]
    return Modalities(
        target,
        pd.DataFrame(by_class[..., classes.index(target)], table.index, variants),
        pd.DataFrame(head.classes_[by_class.argmax(axis=-1)], table.index, variants),
        pd.DataFrame(np.stack(weights), table.index, names),
        {name: pd.DataFrame(vectors[:, k], table.index) for k, name in enumerate(variants)},
        {name: dict(zip(ids, attention[k], strict=True)) for k, name in enumerate(names)},
        {name: dict(zip(ids, table.columns[name], strict=True)) for name in names},
    )


def has_modalities(model: Any) -> bool:
    """Whether `explain_modalities` takes this fitted model."""
    return _fused_part(model) is not None


def _one_patient(network: Any, arrays: list[np.ndarray]) -> list[np.ndarray]:
    """Each variant's probabilities, the two weights, each variant's vector, and the attentions."""
    pooling = network.pooling
    with torch.no_grad():
        columns = network.pack([[array] for array in arrays])
        pooled = pooling.pool_each(columns)
        kept = pooled.new_tensor([[1, 1], [1, 0], [0, 1]])
        fused = pooling.fusion(pooled * kept[..., None])
        probabilities = network.head(fused).cpu().double().softmax(1)
        found = [probabilities, pooling.fusion.weights(pooled)[0], fused]
        return [part.cpu().double().numpy() for part in (*found, *pooling.attention(columns))]


def _is_fused(step: Any) -> bool:
    return isinstance(step, MILClassifier) and isinstance(step.network_.pooling, CrossModalPooling)


def _fused_part(model: Any) -> Any:
    """The part of the model that takes X as it is and ends in the fused classifier, or None."""
    if isinstance(model, Pipeline):
        return model if _is_fused(model[-1]) else _fused_part(model[0])
    if isinstance(model, FeatureUnion):
        parts = (_fused_part(step) for _, step in model.transformer_list)
        return next((part for part in parts if part is not None), None)
    inner = "estimator_" if isinstance(model, Signature) else "best_estimator_"
    if hasattr(model, inner):
        return _fused_part(getattr(model, inner))
    return model if _is_fused(model) else None
