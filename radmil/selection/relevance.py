"""How strongly each column, alone, is tied to the outcome."""

from typing import Any

import numpy as np
from scipy import special

from radmil.core.outcomes import event_and_time, outcome_kind
from radmil.selection.tables import ZScores, pairwise_r
from radmil.stats.likelihood import CoxLikelihood

_LEAST_UNEXPLAINED = 1e-15


def relevance(table: ZScores, y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Each column's test statistic and p-value; 0 and 1 where there is no test.

    Classes get the ANOVA F (Student's t², for two) and numbers the regression F, both over the
    patients who have a value. Survival gets the Cox score test, with missing values at the mean.
    """
    kind = outcome_kind(y)
    if kind == "survival":
        statistic = CoxLikelihood(table.values, *event_and_time(y)).score_tests()
        return statistic, special.chdtrc(1, statistic)
    rows, columns = table.values.shape
    count = np.full(columns, rows) if table.observed is None else table.observed.sum(axis=0)
    if kind == "classes":
        members = (np.unique(y)[:, None] == y).astype(float)
        sizes = members.sum(axis=1)[:, None] if table.observed is None else members @ table.observed
        between = ((members @ table.values) ** 2 / np.maximum(sizes, 1)).sum(axis=0)
        explained, terms = between / np.maximum(count, 1), (sizes > 0).sum(axis=0) - 1
    else:
        target = ((y - y.mean()) / (y.std() or 1))[:, None]
        if table.observed is None:
            r = table.values.T @ target / rows
        else:
            r = pairwise_r(table.values, table.observed, target, np.ones_like(target))
        explained, terms = r.ravel() ** 2, np.ones(columns, dtype=int)
    spare = count - terms - 1
    testable = (terms > 0) & (spare > 0)
    terms, spare = np.maximum(terms, 1), np.maximum(spare, 1)
    statistic = (
        testable * explained / terms / (np.maximum(1 - explained, _LEAST_UNEXPLAINED) / spare)
    )
    return statistic, special.fdtrc(terms, spare, statistic)


def best_first(scores: np.ndarray) -> np.ndarray:
    """Positions by falling score. Scores that differ by rounding alone keep their order."""
    return np.argsort(-scores.astype(np.float32), kind="stable")
