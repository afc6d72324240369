"""Which of a patient's instances a MIL model's prediction rests on."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from radmil.core.arguments import require_choice
from radmil.core.bag import Bag
from radmil.core.errors import InputError, needs_extra
from radmil.core.progress import show_progress
from radmil.heads.mil_base import MILHead
from radmil.heads.signature import Signature

with needs_extra("deep"):
    from radmil.nn.attention_pooling import CrossModalPooling
    from radmil.nn.saliency import instance_saliency


def explain(model: Any, X: Any, target: Any = None) -> dict[str, pd.DataFrame]:
    """For each patient's ID, a table with a row for each instance that gave the prediction.

    Parameters
    ----------
    model : fitted MIL head, or a pipeline, search or Signature that ends in one
    X : what the model's `predict` takes
    target : class label, optional
        The class that positive scores speak for. By default the second of two, or else the
        predicted one. For survival they speak for high risk, and for numbers for a high value.

    Returns
    -------
    Tables with `column` (the bag column), `instance` (the row in its bag), the bag's coords, and:
    `attention`, which sums to 1 over a bag; `importance`, |mean(gradient × feature)|;
    `instance_score`, the output for that instance alone; and `score`, HIBRID's signed score:
    importance × the instance score standardised over the bag. `attrs` holds the bag's `info`.
    """
    head, bags = head_and_bags(model, X)
    table = head.bags_in(bags)
    ids = [str(name) for name in table.index.get_level_values(0)]
    if len(set(ids)) < len(ids):
        raise InputError("Explanations are keyed by patient ID, but X repeats an ID.")
    classes = list(getattr(head, "classes_", []))
    if target is not None:
        if not classes:
            raise InputError(f"{type(head).__name__} has no classes. Leave target= out.")
        require_choice("target", target, classes)
    output = classes.index(target) if target is not None else 1 if len(classes) == 2 else None
    explanations = {}
    for row, patient in enumerate(show_progress(ids, "Explaining", len(ids))):
        arrays = [table.read(name, row) for name in table.columns]
        saliency = instance_saliency(head.network_, arrays, output)
        parts = [
            _instances_of(name, column[row]).assign(**values)
            for (name, column), values in zip(table.columns.items(), saliency, strict=True)
        ]
        explanations[patient] = pd.concat(parts, ignore_index=True)
        explanations[patient].attrs = dict(next(iter(table.columns.values()))[row].info)
    return explanations


def modality_weights(model: Any, X: Any) -> pd.DataFrame:
    """The weight that `CrossModalAttention` gives each bag column: a row a patient."""
    head, bags = head_and_bags(model, X)
    table, pooling = head.bags_in(bags), head.network_.pooling
    if not isinstance(pooling, CrossModalPooling):
        raise InputError("Only a model with the 'cross_modal' aggregator has modality weights.")
    weights = head.apply_to_bags(bags, lambda both: pooling.fusion.weights(pooling.pool_each(both)))
    return pd.DataFrame(weights, index=table.index, columns=list(table.columns))


def head_and_bags(model: Any, X: Any) -> tuple[MILHead, Any]:
    """The MIL head that a fitted model ends in, and X as it reaches that head."""
    while not isinstance(model, MILHead):
        if isinstance(model, Pipeline):
            X = model[:-1].transform(X) if len(model) > 1 else X
            model = model[-1]
        elif isinstance(model, Signature) and hasattr(model, "estimator_"):
            model = model.estimator_
        elif hasattr(model, "best_estimator_"):
            model = model.best_estimator_
        else:
            raise InputError(
                f"Only a fitted model that ends in a MIL head explains its instances, and this "
                f"one ends in {type(model).__name__}. If a Signature feeds it, give that step."
            )
    return model, X


def _instances_of(column: str, bag: Bag) -> pd.DataFrame:
    rows = pd.DataFrame({"column": column, "instance": np.arange(len(bag))})
    if bag.coords is None:
        return rows
    coords = pd.DataFrame(bag.coords).reset_index(drop=True)
    if not isinstance(bag.coords, pd.DataFrame):
        coords = coords.add_prefix("coord")
    return rows.assign(**{str(name): coords[name] for name in coords.columns})
