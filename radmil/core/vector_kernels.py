"""Vector arithmetic for compiled loops, where BLAS's call would cost more than the sum."""

import numpy as np

from radmil.core.kernel import kernel


@kernel
def dot(first: np.ndarray, second: np.ndarray) -> float:
    total = 0.0
    for at in range(len(first)):
        total += first[at] * second[at]
    return total


@kernel
def add_scaled(total: np.ndarray, term: np.ndarray, scale: float) -> None:
    for at in range(len(total)):
        total[at] += term[at] * scale
