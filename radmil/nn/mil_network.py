"""A whole MIL network, and the task of training it on bags."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from radmil.core.bag import Bag
from radmil.core.progress import show_progress
from radmil.nn.bag_encoder import BagEncoder
from radmil.nn.packed import Packed, Pooling
from radmil.nn.plan import Phase
from radmil.nn.training import Task

Columns = Sequence[Sequence[Bag]]

_MOST_DEVIATIONS = 10
_VALIDATION_INSTANCES_AT_ONCE = 8192


class Standardize(nn.Module):
    """(x − mean) × gain, clipped: a feature that hardly varied in training cannot blow up."""

    mean: Tensor
    gain: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("gain", torch.ones(width))

    def adapt(self, mean: np.ndarray, gain: np.ndarray) -> None:
        self.mean.copy_(torch.from_numpy(mean))
        self.gain.copy_(torch.from_numpy(gain))

    def forward(self, instances: Tensor) -> Tensor:
        return (instances - self.mean).mul_(self.gain).clamp_(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)


class MILNetwork(nn.Module):
    """Bags → `inputs`, one module a column → `pooling` → `head`."""

    def __init__(self, inputs: Sequence[nn.Module], pooling: Pooling, head: nn.Module) -> None:
        super().__init__()
        self.inputs = nn.ModuleList(inputs)
        self.pooling = pooling
        self.head = head

    def forward(self, columns: Sequence[Packed]) -> Tensor:
        """The outputs for what `pack` gave, of shape (patients, outputs)."""
        return self.head(self.pooling(columns)).float()

    def pack(self, columns: Sequence[Sequence[np.ndarray]]) -> list[Packed]:
        """Each column's arrays, one a patient, as the pooling takes them.

        An encoder's column holds images, or the vectors that it has already made of them.
        """
        device = next(self.head.parameters()).device
        packed = []
        for prepare, arrays in zip(self.inputs, columns, strict=True):
            encodes = isinstance(prepare, BagEncoder)
            if encodes and arrays[0].ndim > 2:
                instances = prepare(arrays)
            else:
                instances = torch.from_numpy(np.concatenate(arrays)).to(device, torch.float32)
                instances = instances if encodes else prepare(instances)
            packed.append(Packed(instances, [len(array) for array in arrays]))
        return packed


@dataclass(frozen=True)
class Objective:
    """What a head learns. Each function takes the positions of the patients concerned."""

    loss: Callable[[Tensor, np.ndarray], Tensor]
    can_teach: Callable[[np.ndarray], bool] = lambda patients: True
    score: Callable[[np.ndarray, np.ndarray], float] | None = None
    stop_on_score: bool = False
    """Choose the epoch by the highest validation `score`, and not by the least loss."""


@dataclass(eq=False)
class BagTask(Task):
    """Patients in batches, with at most `max_instances` drawn afresh from each bag."""

    network: MILNetwork
    columns: Columns
    objective: Objective
    training: np.ndarray
    validation: np.ndarray
    max_instances: int | None
    validation_instances: int | None
    identity: Any

    def __post_init__(self) -> None:
        self.size = len(self.training)
        self._current = list(self.columns)

    def start_phase(self, phase: Phase) -> None:
        """Swap the images below each frozen encoder for their vectors, for the whole phase."""
        for position, encoder in enumerate(self.network.inputs):
            if not (isinstance(encoder, BagEncoder) and encoder.is_frozen):
                self._current[position] = self.columns[position]
            elif self._current[position] is self.columns[position]:
                bags = show_progress(
                    self.columns[position], "Encoding", len(self.columns[position])
                )
                self._current[position] = [
                    Bag(encoder([bag.instances]).cpu().numpy()) for bag in bags
                ]

    def losses(self, rows: np.ndarray, rng: np.random.Generator) -> Iterator[tuple[str, Tensor]]:
        patients = self.training[rows]
        if self.objective.can_teach(patients):
            outputs = self._outputs(patients, self.max_instances, rng)
            yield "", self.objective.loss(outputs, patients)

    def validate(self) -> dict[str, float]:
        if not len(self.validation):
            return {}
        rng = np.random.default_rng(0)  # the same instances each epoch
        most = self.validation_instances
        largest = max(len(bags[row]) for bags in self.columns for row in self.validation)
        at_once = np.clip(_VALIDATION_INSTANCES_AT_ONCE // min(largest, most or largest), 1, 64)
        batches = np.split(self.validation, range(at_once, len(self.validation), at_once))
        outputs = torch.cat([self._outputs(patients, most, rng) for patients in batches])
        figures = {"validation_loss": self.objective.loss(outputs, self.validation).item()}
        if self.objective.score is not None and outputs.isfinite().all():
            score = self.objective.score(outputs.cpu().numpy(), self.validation)
            figures["validation_score"] = float(score)
        return figures

    def criterion(self, figures: dict[str, float]) -> float:
        by_score = self.objective.stop_on_score
        return -figures["validation_score"] if by_score else figures["validation_loss"]

    def _outputs(self, patients: np.ndarray, most: int | None, rng: np.random.Generator) -> Tensor:
        drawn = [[_draw(bags[row], most, rng) for row in patients] for bags in self._current]
        return self.network(self.network.pack(drawn))


def _draw(bag: Bag, most: int | None, rng: np.random.Generator) -> np.ndarray:
    if most is None or len(bag) <= most:
        return bag.instances
    return bag.take(np.sort(rng.choice(len(bag), most, replace=False)))
