"""The library's one training loop. A `Task` says what to learn, and a `Plan` how."""

import dataclasses
import math
import time
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import torch
from torch import Tensor, nn

from radmil.core.atomic import atomic_path
from radmil.core.cache import cache_folder
from radmil.core.errors import InputError
from radmil.core.progress import show_progress
from radmil.core.version import __version__
from radmil.nn.losses import penalty
from radmil.nn.plan import Phase, Plan
from radmil.nn.state import seeded

History = list[dict[str, Any]]


class Task:
    """A network, its examples and its losses. A subclass implements `losses`."""

    network: nn.Module

    size: int
    """How many training examples there are."""

    identity: Any
    """The data and the settings. A run resumes only from a checkpoint of the same identity."""

    parts: Sequence[str] = ("",)
    """Submodules with an optimiser each, such as a GAN's two. "" is the whole network."""

    def losses(self, rows: np.ndarray, rng: np.random.Generator) -> Iterator[tuple[str, Tensor]]:
        """Yield (part, loss) for these examples. That part takes its step before the next yield.

        Sampling and augmentation draw from `rng` or torch, so that a resumed run repeats them.
        """
        raise NotImplementedError

    def start_phase(self, phase: Phase) -> None:
        """Called once the phase's parts are frozen."""

    def validate(self) -> dict[str, float]:
        """Figures for the history. The epoch with the least `criterion` of them is kept."""
        return {}

    def criterion(self, figures: dict[str, float]) -> float:
        return figures["validation_loss"]


def train(task: Task, plan: Plan, description: str = "Training") -> History:
    """Train `task.network` in place, resuming an interrupted run. Gives one record an epoch.

    With validation, each phase ends on its best epoch. `kept` marks the epochs that phases end on.
    """
    network = task.network
    checkpoint = _Checkpoint(task, plan)
    saved = checkpoint.read()
    history: History = saved["history"] if saved else []
    trainable = [tensor for tensor in network.parameters() if tensor.requires_grad]
    for number in range(history[-1]["phase"] if history else 1, len(plan.phases) + 1):
        for tensor in trainable:
            tensor.requires_grad_(True)
        run = _PhaseRun(task, plan, number, history)
        if saved:
            run.restore(saved)
            saved = None
        network.eval()
        task.start_phase(run.phase)
        epochs = range(len(run.records()), run.phase.epochs)
        for epoch in show_progress(epochs, description, len(epochs)):
            if run.is_out_of_patience():
                break
            run.run_epoch(epoch)
            if checkpoint.is_due():
                checkpoint.write(run.state())
        run.finish()
    for tensor in trainable:
        tensor.requires_grad_(True)
    network.eval()
    checkpoint.delete()
    return history


class _PhaseRun:
    """One phase's optimisers, and its best weights so far."""

    def __init__(self, task: Task, plan: Plan, number: int, history: History) -> None:
        self.task, self.plan, self.number, self.history = task, plan, number, history
        self.phase = plan.phases[number - 1]
        self.device = next(task.network.parameters()).device
        self.frozen = [task.network.get_submodule(path) for path in self.phase.freeze]
        for module in self.frozen:
            module.requires_grad_(False)
        self.optimizers = {
            part: self._optimizer(free)
            for part in task.parts
            if (
                free := [
                    p for p in task.network.get_submodule(part).parameters() if p.requires_grad
                ]
            )
        }
        if not self.optimizers:
            raise InputError(f"Phase {number} freezes the whole network. Leave a part to train.")
        self.mixed = plan.mixed_precision and self.device.type == "cuda"
        self.scaler = torch.amp.GradScaler("cuda", enabled=self.mixed)
        self.best: dict[str, Any] = {}

    def records(self) -> History:
        return [record for record in self.history if record["phase"] == self.number]

    def is_out_of_patience(self) -> bool:
        if not self.best or self.plan.patience is None:
            return False
        return len(self.history) - self.best["epoch"] >= self.plan.patience

    def run_epoch(self, epoch: int) -> None:
        task = self.task
        rng = np.random.default_rng([self.plan.seed, self.number, epoch])
        # Even batches: a last one of two patients would be a poor risk set, and a noisy step.
        batches = np.array_split(
            rng.permutation(task.size), math.ceil(task.size / self.plan.batch_size)
        )
        task.network.train()
        for module in self.frozen:
            module.eval()  # or its batch-norm statistics would drift
        losses: dict[str, list[Tensor]] = {}
        with seeded(int(rng.integers(2**62)), self.device):
            for step, rows in enumerate(batches, start=epoch * len(batches)):
                lr = self.phase.lr_at(step, self.phase.epochs * len(batches))
                for part, loss in self._losses(rows, rng):
                    self._step(part, loss, lr)
                    losses.setdefault(f"{part}_loss".lstrip("_"), []).append(loss.detach())
            task.network.eval()
            with torch.no_grad():
                figures = task.validate()
        means = {name: torch.stack(values).mean().item() for name, values in losses.items()}
        if not np.isfinite([*means.values(), *figures.values()]).all():
            raise InputError(
                f"Training diverged in epoch {len(self.history) + 1}: the loss is not finite. "
                f"Lower lr from {self.phase.lr:g}, or standardise the features."
            )
        place = {"epoch": len(self.history) + 1, "phase": self.number, "lr": float(lr)}
        self.history.append(place | means | figures | {"kept": False})
        if figures and (value := task.criterion(figures)) < self.best.get("value", math.inf):
            weights = {name: tensor.clone() for name, tensor in task.network.state_dict().items()}
            self.best = {"value": value, "epoch": len(self.history), "weights": weights}

    def finish(self) -> None:
        if self.best:
            self.task.network.load_state_dict(self.best["weights"])
        self.history[self.best.get("epoch", len(self.history)) - 1]["kept"] = True

    def state(self) -> dict[str, Any]:
        return {
            "history": self.history,
            "best": self.best,
            "network": self.task.network.state_dict(),
            "scaler": self.scaler.state_dict(),
            "optimizers": {part: each.state_dict() for part, each in self.optimizers.items()},
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.best = state["best"]
        self.task.network.load_state_dict(state["network"])
        self.scaler.load_state_dict(state["scaler"])
        for part, optimizer in self.optimizers.items():
            optimizer.load_state_dict(state["optimizers"][part])

    def _optimizer(self, parameters: list[nn.Parameter]) -> torch.optim.Optimizer:
        momentum, decay = self.plan.momentum, self.plan.weight_decay
        if self.plan.optimizer == "sgd":
            return torch.optim.SGD(parameters, momentum=momentum, weight_decay=decay)
        return torch.optim.AdamW(
            parameters, betas=(momentum, 0.999), weight_decay=decay, fused=True
        )

    def _losses(self, rows: np.ndarray, rng: np.random.Generator) -> Iterator[tuple[str, Tensor]]:
        """The task's losses, with mixed precision for the forward passes alone."""
        pending = self.task.losses(rows, rng)
        while True:
            with torch.autocast("cuda", enabled=self.mixed):
                item = next(pending, None)
            if item is None:
                return
            yield item

    def _step(self, part: str, loss: Tensor, lr: float) -> None:
        if part not in self.optimizers:  # frozen in this phase
            return
        optimizer = self.optimizers[part]
        (group,) = optimizer.param_groups
        group["lr"] = lr
        if self.plan.l1 or self.plan.l2:
            loss = loss + penalty(group["params"], self.plan.l1, self.plan.l2)
        self.scaler.scale(loss).backward(inputs=group["params"])
        self.scaler.step(optimizer)
        self.scaler.update()
        for tensor in group["params"]:
            tensor.grad = None


class _Checkpoint:
    """An unfinished run's state: one file in the cache folder, named after all that decides it."""

    def __init__(self, task: Task, plan: Plan) -> None:
        self.interval = plan.checkpoint_seconds
        self.last = time.monotonic()
        settings = dataclasses.replace(plan, checkpoint_seconds=None)
        device = next(task.network.parameters()).device.type
        facts = [__version__, repr(settings), repr(task.network), device, task.identity]
        self.path: Path = cache_folder() / "training" / f"{joblib.hash(facts, 'sha1')}.checkpoint"

    def read(self) -> dict[str, Any] | None:
        if self.interval is None:
            return None
        try:
            with zipfile.ZipFile(self.path) as archive:  # torch writes checksums, but ignores them
                if archive.testzip() is not None:
                    return None
            return torch.load(self.path, map_location="cpu", weights_only=True)
        except Exception:  # absent or damaged, which torch reports in many ways: start afresh
            return None

    def is_due(self) -> bool:
        return self.interval is not None and time.monotonic() - self.last >= self.interval

    def write(self, state: dict[str, Any]) -> None:
        with atomic_path(self.path, private=True) as partial, partial.open("wb") as file:
            torch.save(state, file)
        self.last = time.monotonic()

    def delete(self) -> None:
        if self.interval is not None:
            self.path.unlink(missing_ok=True)
