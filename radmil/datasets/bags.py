"""Synthetic bags in which a few instances carry the outcome."""

from typing import Any

import numpy as np
import pandas as pd

from radmil.core.arguments import require_choice, require_count
from radmil.core.bag import Bag, object_column
from radmil.core.outcomes import survival

_TILE_UM = 256.0
_GRID_COLUMNS = 8


def make_bags(
    n_patients: int = 80,
    *,
    outcome: str = "classes",
    n_classes: int = 2,
    n_features: int = 16,
    n_instances: tuple[int, int] = (15, 40),
    n_signal: int = 3,
    signal: float = 6.0,
    columns: tuple[str, ...] = ("bag",),
    random_state: int | None = 0,
) -> tuple[pd.DataFrame, Any]:
    """Synthetic bags of Gaussian noise, with `n_signal` instances shifted along one direction.

    For "classes", class 0 has no such instances and every other class has its own direction. For
    "survival" and "numbers", the shift, the log hazard and the number grow together.

    Parameters
    ----------
    n_instances : (int, int)
        The smallest and the largest bag.
    signal : float
        The length of the (largest) shift, in standard deviations. 0 gives pure noise.
    columns : tuple of str
        The bag columns, each of which carries the signal.

    Returns
    -------
    X : DataFrame of bags, whose coords mark the shifted instances in the column `signal`
    y : Series, or a survival array
    """
    require_choice("outcome", outcome, ("classes", "survival", "numbers"))
    require_count("n_patients", n_patients)
    rng = np.random.default_rng(random_state)
    index = pd.Index([f"P{number:04}" for number in range(1, n_patients + 1)], name="patient")
    labels = rng.permutation(n_patients) % n_classes
    strengths = labels > 0 if outcome == "classes" else rng.uniform(size=n_patients)
    # The same for every seed, so that two cohorts share their signal.
    directions = np.random.default_rng(0).choice([-1, 1], (n_classes, n_features))
    shifts = directions[labels if outcome == "classes" else np.ones_like(labels)] / n_features**0.5
    shifts = signal * strengths[:, None] * shifts
    X = pd.DataFrame(
        {
            column: object_column([_bag(rng, n_instances, n_signal, shift) for shift in shifts])
            for column in columns
        },
        index=index,
    )
    if outcome == "survival":
        months = 36 * rng.exponential(np.exp(-6 * (strengths - 0.5)))
        follow_up = rng.uniform(24, 180, n_patients)
        return X, survival(event=months <= follow_up, time=np.minimum(months, follow_up))
    values = labels if outcome == "classes" else 50 + 20 * strengths + rng.normal(size=n_patients)
    return X, pd.Series(values, index=index, name="outcome")


def _bag(rng: np.random.Generator, sizes: tuple[int, int], count: int, shift: np.ndarray) -> Bag:
    size = rng.integers(sizes[0], sizes[1] + 1)
    instances = rng.standard_normal((size, len(shift)), dtype=np.float32)
    shifted = (rng.permutation(size) < count) & shift.any()
    instances[shifted] += shift
    y_um, x_um = _TILE_UM * np.array(np.divmod(np.arange(size), _GRID_COLUMNS))
    coords = pd.DataFrame({"slide": 0, "x_um": x_um, "y_um": y_um, "signal": shifted})
    return Bag(instances, coords, {"tile_um": _TILE_UM})
