"""Bags of instances to bags of their class probabilities."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, column_or_1d

from radmil.aggregators.bag_input import BagTable, new_bags, training_bags
from radmil.aggregators.cross_fitting import (
    cross_fitting_folds,
    positive_columns,
    require_all_classes,
)
from radmil.core.arguments import require_choice, require_count
from radmil.core.bag import Bag, object_column
from radmil.core.errors import InputError
from radmil.core.outcomes import outcome_kind
from radmil.core.patients import groups_of
from radmil.core.plugin_params import PluginParamsMixin, resolve_plugin
from radmil.core.progress import show_progress
from radmil.nn.plan import Phase, Plan

_MOST_TRAINING_VALUES = 100_000_000


@dataclass(eq=False, repr=False)
class InstanceScorer(PluginParamsMixin, TransformerMixin, BaseEstimator):
    """Trains a classifier on instances that carry their patient's label, and scores each one.

    Each bag column becomes bags of probabilities with the same coords: of shape (n, 1) for the
    second of two classes, or else (n, classes). `fit_transform` scores each patient with a model
    that saw neither them nor their group, so it fits `cv + 1` models a column.

    Parameters
    ----------
    estimator : classifier or plugin name, optional
        For bags of vectors. By default, logistic regression on standardised features.
    encoder : encoder name, `{name: {parameters}}` or torch module, optional
        For bags of images: it is fine-tuned under one linear layer, in place of `estimator`.
    cv : int or splitter
    cross_fit : bool
        False gives in-sample probabilities, which a later stage will trust too much.
    max_instances : int or None
        The most instances of a bag that are trained on; fewer if vectors would pass 10⁸ values
        in all. None trains on all. Every instance is scored.
    epochs, batch_size, optimizer, lr, momentum, weight_decay, schedule
        The fine-tuning of `encoder`. A batch counts images, and `optimizer` is "sgd" or "adam".
    augment : bool
        Fine-tune on random crops (80 to 100% of the edge) and flips.
    checkpoint_seconds, device
        As for the MIL heads.
    random_state : int
    """

    plugin_params: ClassVar[Mapping[str, str | None]] = {"estimator": None, "encoder": "encoder"}

    estimator: Any = None
    _: KW_ONLY
    encoder: Any = None
    cv: Any = 5
    cross_fit: bool = True
    max_instances: int | None = 256
    epochs: int = 30
    batch_size: int = 32
    optimizer: str = "sgd"
    lr: float = 0.01
    momentum: float = 0.9
    weight_decay: float = 0.0
    schedule: str = "cosine"
    augment: bool = True
    checkpoint_seconds: float | None = 60.0
    device: str = "auto"
    random_state: Any = 0

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the models that score new patients. Only `fit_transform` fits the folds."""
        table, y = self._prepare(X, y)
        self.estimators_ = self._fit_on(table, y, np.arange(len(y)))
        return self

    def fit_transform(self, X: Any, y: Any = None) -> pd.DataFrame:
        if not self.cross_fit:
            return self.fit(X, y).transform(X)
        table, y = self._prepare(X, y)
        folds = cross_fitting_folds(pd.DataFrame(index=table.index), y, self.cv, self.random_state)
        require_all_classes(y, folds)
        scored = np.empty((len(y), len(table.columns)), dtype=object)
        for train, test in show_progress(folds, "Cross-fitting instance scores", len(folds)):
            scored[test] = self._score(self._fit_on(table, y, train), table, test)
        self.estimators_ = self._fit_on(table, y, np.arange(len(y)))
        return pd.DataFrame(scored, index=table.index, columns=list(table.columns))

    def transform(self, X: Any) -> pd.DataFrame:
        table = new_bags(self, X, images=self.encoder is not None)
        scored = self._score(self.estimators_, table, np.arange(len(table)))
        return pd.DataFrame(scored, index=table.index, columns=list(table.columns))

    def grad_cam(
        self, bag: Bag | np.ndarray, target: Any = None, column: str | None = None
    ) -> np.ndarray:
        """Where the fine-tuned encoder looked: maps of shape (n, H, W), each from 0 to 1.

        They show the evidence for the class `target`: by default the second of two, or else each
        image's predicted class. `column` names the bag column, if there are several.
        """
        check_is_fitted(self)
        if self.encoder is None:
            raise InputError("Grad-CAM needs an InstanceScorer that was given encoder=.")
        names, classes = list(self.estimators_), self.classes_.tolist()
        column = names[0] if column is None and len(names) == 1 else column
        require_choice("column", column, names)
        require_choice("target", target, [None, *classes])
        output = classes.index(target) if target is not None else 1 if len(classes) == 2 else None
        images = bag.instances if isinstance(bag, Bag) else np.asarray(bag)
        return self.estimators_[str(column)].network_.grad_cam(images, output)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        return np.array(list(self.widths_), dtype=object)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "estimators_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        if tags.transformer_tags:
            tags.transformer_tags.preserves_dtype = []
        return tags

    def _prepare(self, X: Any, y: Any) -> tuple[BagTable, np.ndarray]:
        if self.estimator is not None and self.encoder is not None:
            raise InputError("Give InstanceScorer an estimator or an encoder, not both.")
        require_count("max_instances", self.max_instances, optional=True)
        table = training_bags(self, X, images=self.encoder is not None)
        y = table.check_outcome(X, y)
        if outcome_kind(y) != "classes":
            raise InputError(
                f"InstanceScorer needs classes, but y holds {outcome_kind(y)}. "
                "Use MILSurvival or MILRegressor."
            )
        y = column_or_1d(y, warn=True)
        self.classes_ = np.unique(y)
        if len(self.classes_) < 2:
            raise InputError(f"All patients have the label {y[0]}: there is only one class.")
        for column in table.columns:
            table.check(column)
        return table, y

    def _fit_on(self, table: BagTable, y: np.ndarray, patients: np.ndarray) -> dict[str, Any]:
        random = check_random_state(self.random_state)
        groups = groups_of(pd.DataFrame(index=table.index))
        models = {}
        for name, column in table.columns.items():
            bags, most = [column[row] for row in patients], self.max_instances
            if most and self.encoder is None:
                most = min(most, max(1, _MOST_TRAINING_VALUES // (len(bags) * self.widths_[name])))
            rows = [np.sort(random.permutation(len(bag))[:most]) for bag in bags]
            if self.encoder is not None:
                models[name] = self._fine_tune(bags, y[patients], rows, random.randint(2**31))
                continue
            owners = np.repeat(patients, [len(chosen) for chosen in rows])
            values = np.concatenate([bag.take(r) for bag, r in zip(bags, rows, strict=True)])
            instances = self._as_input(values)
            if isinstance(instances, pd.DataFrame):
                # As groups, so that a classifier's own folds do not split a patient's instances.
                levels = [np.arange(len(owners)), owners if groups is None else groups[owners]]
                instances.index = pd.MultiIndex.from_arrays(levels)
            models[name] = self._classifier().fit(instances, y[owners])
        return models

    def _as_input(self, vectors: np.ndarray) -> Any:
        """A table for the user's classifier. The default one is spared the checks of its names."""
        values = vectors.astype(np.promote_types(vectors.dtype, np.float32), copy=False)
        if self.estimator is None:
            return values
        return pd.DataFrame(values, columns=[f"x{feature}" for feature in range(values.shape[1])])

    def _classifier(self) -> Any:
        if self.estimator is None:
            return make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
        return clone(resolve_plugin(self.estimator))

    def _fine_tune(self, bags: list[Bag], y: np.ndarray, rows: list[np.ndarray], seed: int) -> Any:
        from radmil.aggregators.fine_tuned import FineTunedEncoder

        plan = Plan(
            [Phase(self.epochs, self.lr, self.schedule)],
            self.batch_size,
            optimizer=self.optimizer,
            momentum=self.momentum,
            weight_decay=self.weight_decay,
            checkpoint_seconds=self.checkpoint_seconds,
            seed=int(seed),
        )
        model = FineTunedEncoder(self.encoder, self.augment, self.device)
        return model.fit_bags(bags, np.searchsorted(self.classes_, y), rows, plan)

    def _score(self, models: dict[str, Any], table: BagTable, patients: np.ndarray) -> np.ndarray:
        columns = []
        for name, bags in table.columns.items():
            scored = []
            for row in patients:
                instances = table.read(name, row)
                given = self._as_input(instances) if self.encoder is None else instances
                probabilities = positive_columns(_probabilities(models[name], given))
                scored.append(Bag(probabilities, bags[row].coords, bags[row].info))
            columns.append(object_column(scored))
        return np.stack(columns, axis=1)


def _probabilities(model: Any, instances: Any) -> np.ndarray:
    """Probabilities; for a model without them, such as a plain SVM, its squashed margins."""
    if hasattr(model, "predict_proba"):
        return model.predict_proba(instances)
    margins = model.decision_function(instances)
    return expit(margins) if margins.ndim == 1 else softmax(margins, axis=1)
