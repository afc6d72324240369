"""What the MIL heads share: their settings, fitting, and passing bags through the network."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from radmil.aggregators.bag_input import BagTable, new_bags, training_bags
from radmil.aggregators.moments import Moments
from radmil.aggregators.neural import NeuralAggregator
from radmil.aggregators.trained import TrainedNetworkMixin, digest_of
from radmil.core.arguments import require_choice, require_count, require_number
from radmil.core.code_identity import code_identity
from radmil.core.errors import InputError, needs_extra
from radmil.core.plugin_params import PluginParamsMixin, resolve_plugin
from radmil.core.progress import show_progress
from radmil.heads.mil_holdout import default_fraction, holdout_splits
from radmil.nn.encoder_lookup import encoder_identity
from radmil.nn.plan import Phase, Plan

with needs_extra("deep"):
    import torch

    from radmil.nn.bag_encoder import BagEncoder
    from radmil.nn.encoder_network import build_network
    from radmil.nn.mil_network import BagTask, MILNetwork, Objective, Standardize
    from radmil.nn.packed import Packed
    from radmil.nn.state import choose_device, seeded

_INSTANCES_FOR_MOMENTS = 1024
_ENCODER_LR = 1e-4
_MOST_EPOCHS, _EPOCHS_WITHOUT_VALIDATION = 100, 40


@dataclass(eq=False, repr=False)
class MILHead(TrainedNetworkMixin, PluginParamsMixin, BaseEstimator):
    """Trains a neural aggregator and the layers above it on patients' bags.

    Parameters
    ----------
    aggregator : NeuralAggregator or its plugin name
    encoder : encoder name, `{name: {parameters}}` or torch module, optional
        For bags of images: each bag column gets its own copy, trained with the rest. Its
        batch-norm statistics stay fixed, and it drops nothing at random.
    sub_batch : int
        Images that pass the encoder at once. It sets the memory, and not the result.
    max_instances : int or None
        Instances drawn afresh from a bag for each step. Prediction uses all.
    batch_size : int
        The most patients a step.
    epochs : int, optional
        The most epochs. By default 100, or 40 where there are no validation patients.
    lr : float, optional
        AdamW's rate. By default the aggregator's own, or 1e-4 with an encoder.
    schedule, warmup : "constant" or "cosine"; float
        The rate rises over the first `warmup` share of the steps, then follows `schedule`.
    phases : list of dict, optional
        Stages that may each set `epochs`, `lr`, `schedule`, `warmup` and `freeze`. `freeze` names
        parts: "pooling", "fusion", "head", "encoder", or a bag column for its encoder.
    weight_decay, l1, l2 : float
        AdamW's decay; and the weights, in the loss, of Σ|w| and of the sum of each tensor's
        unsquared L2 norm.
    validation_fraction : float, "auto" or None
        The share of patients, or of groups, that chooses the epoch and is not trained on. "auto"
        is 0.2 from 100 patients up (with groups: 100 groups or 500 rows), and else None.
    validation_instances : int or None
        The most instances of a validation bag, which are the same in each epoch.
    patience : int or None
        Epochs without a better validation result after which a phase ends.
    standardize : bool
        Z-score vectors by the training instances, ignore constant features and clip at ±10.
    mixed_precision : bool
        Train in float16 on a GPU.
    checkpoint_seconds : float or None
        How often the state is saved, after an epoch. The same `fit` resumes from it.
    device : str
        "auto" takes a GPU where there is one.
    random_state : int

    Attributes
    ----------
    history_ : dict of lists
        For each epoch: `epoch`, `phase`, `lr`, `loss`, any validation figures, and `kept`.
    best_epoch_ : int
        The epoch, counted from 1, whose weights the model has.
    """

    plugin_params: ClassVar[Mapping[str, str | None]] = {
        "aggregator": "aggregator",
        "encoder": "encoder",
    }

    aggregator: Any = "attention"
    encoder: Any = None
    _: KW_ONLY
    sub_batch: int = 8
    max_instances: int | None = 512
    batch_size: int = 16
    epochs: int | None = None
    lr: float | None = None
    schedule: str = "constant"
    warmup: float = 0.0
    phases: Sequence[Mapping[str, Any]] | None = None
    weight_decay: float = 0.01
    l1: float = 0.0
    l2: float = 0.0
    validation_fraction: float | str | None = "auto"
    validation_instances: int | None = 4096
    patience: int | None = 20
    standardize: bool = True
    mixed_precision: bool = True
    checkpoint_seconds: float | None = 60.0
    device: str = "auto"
    random_state: Any = 0

    def fit(self, X: Any, y: Any) -> Self:
        """Train on bags: a table of bag columns, or a list of (instances, features) arrays."""
        for name in ("weights_", "_network"):
            self.__dict__.pop(name, None)
        table = training_bags(self, X, images=self.encoder is not None)
        y = self._learn_outcome(table.check_outcome(X, y))
        for name in ("max_instances", "validation_instances"):
            require_count(name, getattr(self, name), optional=True)
        require_count("sub_batch", self.sub_batch)
        seed = int(check_random_state(self.random_state).randint(2**31))
        device = choose_device(self.device)
        with seeded(seed):
            network = self._build(load_weights=True)
        training, validation = self._split(table, y, seed)
        plan = self._plan(network, seed, validates=len(validation) > 0)
        digest = digest_of(self._survey(table, network))
        task = BagTask(
            network.to(device),
            list(table.columns.values()),
            self._objective(y, device),
            training,
            validation,
            self.max_instances,
            self.validation_instances,
            identity=[type(self).__name__, self._settings(), digest, y, validation],
        )
        self._train(task, plan)
        self._learn_from_training_scores(X, y)
        return self

    def embed(self, X: Any) -> np.ndarray:
        """The pooled vectors, one row a patient. For training patients they are in-sample."""
        return self.apply_to_bags(X, lambda columns: self.network_.pooling(columns))

    def explain(self, X: Any, target: Any = None) -> dict[str, pd.DataFrame]:
        """Each patient's instances, with attention and scores; see `explanations.explain`."""
        from radmil.heads.explanations import explain

        return explain(self, X, target)

    def bags_in(self, X: Any) -> BagTable:
        """X's bags, checked against those seen in training."""
        return new_bags(self, X, images=self.encoder is not None)

    def _learn_outcome(self, y: np.ndarray) -> np.ndarray:
        """Check y, set `n_outputs_`, and give y as the objective takes it."""
        raise NotImplementedError

    def _objective(self, y: np.ndarray, device: torch.device) -> Objective:
        raise NotImplementedError

    def _can_validate(self, y: np.ndarray, training: np.ndarray, validation: np.ndarray) -> bool:
        return True

    def _learn_from_training_scores(self, X: Any, y: np.ndarray) -> None:
        pass

    def _outputs(self, X: Any) -> np.ndarray:
        return self.apply_to_bags(X, lambda columns: self.network_(columns))

    def apply_to_bags(self, X: Any, function: Callable[[list[Packed]], torch.Tensor]) -> np.ndarray:
        """Whole bags, one patient at a time: not even rounding depends on the other patients."""
        table = self.bags_in(X)
        require_count("sub_batch", self.sub_batch)
        for prepare in self.network_.inputs:
            if isinstance(prepare, BagEncoder):
                prepare.sub_batch = self.sub_batch
        results = []
        with torch.no_grad():
            for row in show_progress(range(len(table)), "Predicting", len(table)):
                bags = [[table.read(name, row)] for name in table.columns]
                results.append(function(self.network_.pack(bags))[0].cpu().numpy().astype(float))
                if not np.isfinite(results[-1]).all():
                    raise InputError(
                        f"Patient {table.index.get_level_values(0)[row]}: the model's output is "
                        "not finite. The bag has values too large to use or, if other patients "
                        "fail too, training diverged: lower lr=."
                    )
        return np.stack(results)

    def _build(self, load_weights: bool) -> MILNetwork:
        aggregator = resolve_plugin(self.aggregator, "aggregator")
        if not isinstance(aggregator, NeuralAggregator):
            raise InputError(
                f"{type(self).__name__} trains a neural aggregator, such as 'attention', not "
                f"{aggregator!r}. A plain one is a step of its own, before a head for tables."
            )
        if aggregator.bag_columns != len(self.widths_):
            raise InputError(
                f"{type(aggregator).__name__} pools {aggregator.bag_columns} bag column(s), but X "
                f"has {list(self.widths_)}. 'cross_modal' takes two, and the others one."
            )
        widths = list(self.widths_.values())
        inputs: Sequence[torch.nn.Module]
        if self.encoder is None:
            inputs = [Standardize(n) if self.standardize else torch.nn.Identity() for n in widths]
        else:
            networks = [build_network(self.encoder, load_weights=load_weights) for _ in widths]
            inputs = [BagEncoder(network, self.sub_batch) for network in networks]
            widths = [network.width for network in networks]
        pooling = aggregator.build(widths)
        return MILNetwork(inputs, pooling, aggregator.build_head(pooling.width, self.n_outputs_))

    def _plan(self, network: MILNetwork, seed: int, validates: bool) -> Plan:
        parts = self._parts(network)
        names = [field.name for field in fields(Phase)]
        defaults = {name: getattr(self, name) for name in names if name != "freeze"}
        if self.epochs is None:
            defaults["epochs"] = _MOST_EPOCHS if validates else _EPOCHS_WITHOUT_VALIDATION
        if self.lr is None:
            alone = self.encoder is None
            defaults["lr"] = resolve_plugin(self.aggregator).default_lr() if alone else _ENCODER_LR
        phases = []
        for given in [{}] if self.phases is None else self.phases:
            for key in given:
                require_choice("A phase's setting", key, names)
            frozen = given.get("freeze", [])
            paths = []
            for part in [frozen] if isinstance(frozen, str) else frozen:
                require_choice("freeze", part, list(parts))
                paths.append(parts[part])
            phases.append(Phase(**{**defaults, **given, "freeze": paths}))
        return Plan(
            phases,
            self.batch_size,
            weight_decay=self.weight_decay,
            l1=self.l1,
            l2=self.l2,
            patience=self.patience,
            mixed_precision=self.mixed_precision,
            checkpoint_seconds=self.checkpoint_seconds,
            seed=seed,
        )

    def _parts(self, network: MILNetwork) -> dict[str, str]:
        """The paths of the submodules that a phase can freeze, by the names that users give."""
        parts = {"pooling": "pooling", "head": "head"}
        if hasattr(network.pooling, "fusion"):
            parts |= {"pooling": "pooling.pools", "fusion": "pooling.fusion"}
        if self.encoder is not None:
            parts = {name: f"inputs.{n}" for n, name in enumerate(self.widths_)} | parts
            parts["encoder"] = "inputs"
        return parts

    def _split(self, table: BagTable, y: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Training and validation patients. Where no split is usable, all patients train."""
        everyone = np.arange(len(table))
        fraction: Any = self.validation_fraction
        if fraction == "auto":
            fraction = default_fraction(table.index)
        if not fraction:
            return everyone, everyone[:0]
        require_number("validation_fraction", fraction, least=0.001, below=1)
        for training, validation in holdout_splits(table.index, y, fraction, seed):
            if self._can_validate(y, training, validation):
                return training, validation
        return everyone, everyone[:0]

    def _survey(self, table: BagTable, network: MILNetwork) -> Iterator[np.ndarray]:
        """Read and check every bag, setting the features' scaling on the way."""
        for (name, width), prepare in zip(self.widths_.items(), network.inputs, strict=True):
            moments = Moments(width)
            for instances in show_progress(table.each(name), "Checking bags", len(table)):
                if isinstance(prepare, Standardize):
                    moments.add(instances[:: 1 + len(instances) // _INSTANCES_FOR_MOMENTS])
                yield instances
            if isinstance(prepare, Standardize):
                prepare.adapt(moments.mean, moments.gain)

    def _settings(self) -> list[str]:
        params = self.get_params()
        del params["checkpoint_seconds"]
        params["code"] = code_identity(type(resolve_plugin(self.aggregator)))
        if self.encoder is not None:
            params["encoder"] = encoder_identity(self.encoder)
        return [f"{name}={value!r}" for name, value in params.items()]
