"""The loops that fit a penalised Cox model: Newton steps, each found by coordinate descent.

Patients are sorted by time, and `bounds` says where each distinct time starts, then where the last
ends. `columns` has a row for each feature.
"""

import numpy as np

from radmil.core.kernel import kernel
from radmil.core.vector_kernels import add_scaled, dot

_MOST_STEPS, _MOST_SWEEPS, _MOST_HALVINGS = 200, 1000, 30


@kernel
def weigh(
    risk: np.ndarray, event: np.ndarray, bounds: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """Efron's log likelihood of the risks, its gradient, and each patient's relative hazard."""
    highest, weight = risk.max(), np.empty(len(risk))
    for at in range(len(risk)):
        weight[at] = np.exp(max(risk[at] - highest, -300))
    hazard, escaped = np.zeros(len(bounds)), np.zeros(len(bounds))
    log_likelihood = at_risk = 0.0
    for time in range(len(bounds) - 2, -1, -1):
        events, tied = 0, 0.0
        for at in range(bounds[time], bounds[time + 1]):
            at_risk += weight[at]
            tied += event[at] * weight[at]
            events += event[at]
            log_likelihood += event[at] * max(risk[at] - highest, -300)
        for gone in range(events):
            total = at_risk - tied * gone / events
            log_likelihood -= np.log(total)
            hazard[time] += 1 / total
            escaped[time] += gone / events / total
    residuals, so_far = np.empty(len(risk)), 0.0
    for time in range(len(bounds) - 1):
        so_far += hazard[time]
        for at in range(bounds[time], bounds[time + 1]):
            residuals[at] = event[at] - weight[at] * (so_far - event[at] * escaped[time])
    return log_likelihood, residuals, weight


@kernel
def descend(
    columns: np.ndarray,
    event: np.ndarray,
    bounds: np.ndarray,
    beta: np.ndarray,
    l1: float,
    l2: float,
    tolerance: float,
) -> float:
    """Move `beta` to the minimum of −log L + l1 ‖β‖₁ + l2 ‖β‖² / 2, and give log L there.

    It stops once no coefficient's slope is above `tolerance`.
    """
    log_likelihood, residuals, weight = weigh(risks(columns, beta), event, bounds)
    for _ in range(_MOST_STEPS):
        active, count, steepest = np.empty(len(beta), np.int64), 0, 0.0
        for j in range(len(beta)):
            pull = dot(columns[j], residuals) - l2 * beta[j]
            slope = abs(pull - l1 * np.sign(beta[j])) if beta[j] else abs(pull) - l1
            steepest = max(steepest, slope)
            if beta[j] or slope > 0:
                active[count], count = j, count + 1
        if steepest <= tolerance:
            break
        start, lowest = beta.copy(), _penalty(beta, l1, l2) - log_likelihood
        bent = _times_information(columns, active[:count], weight, event, bounds)
        _sweep(columns, active[:count], bent, residuals, beta, l1, l2, steepest, tolerance)
        for _ in range(_MOST_HALVINGS):
            log_likelihood, residuals, weight = weigh(risks(columns, beta), event, bounds)
            if _penalty(beta, l1, l2) - log_likelihood <= lowest + 1e-12 * abs(lowest):
                break
            for j in range(len(beta)):
                beta[j] = (beta[j] + start[j]) / 2
    return log_likelihood


@kernel
def risks(columns: np.ndarray, beta: np.ndarray) -> np.ndarray:
    """`beta @ columns`, for a `beta` that is mostly zeros."""
    risk = np.zeros(columns.shape[1])
    for j in range(len(beta)):
        if beta[j]:
            add_scaled(risk, columns[j], beta[j])
    return risk


@kernel
def _times_information(
    columns: np.ndarray,
    active: np.ndarray,
    weight: np.ndarray,
    event: np.ndarray,
    bounds: np.ndarray,
) -> np.ndarray:
    """Each active column times the information matrix of the risks.

    Breslow's simpler form serves, since it only steers the step and does not move the minimum.
    """
    patients = len(weight)
    hazard, share, at_risk = np.zeros(patients), np.zeros(patients), 0.0
    for time in range(len(bounds) - 2, -1, -1):
        events = 0
        for at in range(bounds[time], bounds[time + 1]):
            at_risk, events = at_risk + weight[at], events + event[at]
        hazard[bounds[time]], share[bounds[time]] = events / at_risk, events / at_risk**2
    for at in range(1, patients):
        hazard[at] += hazard[at - 1]
    bent = np.empty((len(active), patients))
    for k in range(len(active)):
        column, out, later, earlier = columns[active[k]], bent[k], 0.0, 0.0
        for back in range(patients):
            row = np.uint64(patients - 1 - back)
            later += weight[row] * column[row]
            out[row] = share[row] * later
        for at in range(patients):
            earlier += out[at]
            out[at] = weight[at] * (hazard[at] * column[at] - earlier)
    return bent


@kernel
def _sweep(
    columns: np.ndarray,
    active: np.ndarray,
    bent: np.ndarray,
    residuals: np.ndarray,
    beta: np.ndarray,
    l1: float,
    l2: float,
    steepest: float,
    tolerance: float,
) -> None:
    """Coordinate descent on the quadratic model, until its slopes are well below `steepest`."""
    curvature = np.empty(len(active))
    for k in range(len(active)):
        curvature[k] = max(dot(columns[active[k]], bent[k]), 1e-12)
    for _ in range(_MOST_SWEEPS):
        largest = 0.0
        for k in range(len(active)):
            j = active[k]
            pull = dot(columns[j], residuals) + curvature[k] * beta[j]
            best = np.sign(pull) * max(abs(pull) - l1, 0) / (curvature[k] + l2)
            if best != beta[j]:
                add_scaled(residuals, bent[k], beta[j] - best)
                largest = max(largest, abs(best - beta[j]) * (curvature[k] + l2))
                beta[j] = best
        if largest <= max(steepest / 100, tolerance / 2):
            break


@kernel
def _penalty(beta: np.ndarray, l1: float, l2: float) -> float:
    total = 0.0
    for value in beta:
        total += l1 * abs(value) + l2 * value**2 / 2
    return total
