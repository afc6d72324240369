"""How a network is to be trained. Importing this does not import torch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from radmil.core.arguments import require_choice, require_count, require_number


@dataclass(frozen=True)
class Phase:
    """Epochs with one schedule and fresh optimisers. `freeze` holds paths of submodules.

    The rate rises over the first `warmup` share of the steps, then stays or falls by cosine.
    """

    epochs: int
    lr: float
    schedule: str = "constant"
    warmup: float = 0.0
    freeze: Sequence[str] = ()

    def __post_init__(self) -> None:
        require_count("epochs", self.epochs)
        require_number("lr", self.lr, least=1e-12)
        require_choice("schedule", self.schedule, ("constant", "cosine"))
        require_number("warmup", self.warmup, below=1)

    def lr_at(self, step: int, steps: int) -> float:
        rising = round(self.warmup * steps)
        if step < rising:
            return self.lr * (step + 1) / rising
        if self.schedule == "constant":
            return self.lr
        return self.lr * (1 + math.cos(math.pi * (step - rising) / (steps - rising))) / 2


@dataclass(frozen=True)
class Plan:
    """All that the training loop is told.

    `patience` is how many epochs a phase goes on without a better validation result; with None
    it runs to its end. `weight_decay` is decoupled, as in AdamW, unless the optimiser is SGD.
    The state is saved at most every `checkpoint_seconds`, and never with None.
    """

    phases: Sequence[Phase]
    batch_size: int
    optimizer: str = "adam"
    momentum: float = 0.9
    weight_decay: float = 0.0
    l1: float = 0.0
    l2: float = 0.0
    patience: int | None = None
    mixed_precision: bool = True
    checkpoint_seconds: float | None = 60.0
    seed: int = 0

    def __post_init__(self) -> None:
        require_count("the number of phases", len(self.phases))
        require_count("batch_size", self.batch_size)
        require_choice("optimizer", self.optimizer, ("adam", "sgd"))
        require_count("patience", self.patience, optional=True)
        for name in ("weight_decay", "l1", "l2"):
            require_number(name, getattr(self, name))
