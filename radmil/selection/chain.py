"""The selection chain of most radiomics papers."""

from sklearn.pipeline import Pipeline

from radmil.pipeline import make_pipeline
from radmil.selection.correlation import CorrelationFilter
from radmil.selection.lasso import LassoSelector
from radmil.selection.mrmr import MRMR
from radmil.selection.standardize import Standardize
from radmil.selection.univariate import UnivariateFilter


def radiomics_selection(
    alpha: float = 0.05,
    threshold: float = 0.9,
    k: int = 32,
    cv: int = 10,
    random_state: int | None = 0,
) -> Pipeline:
    """Tests at p < `alpha`, a filter at |r| > `threshold`, mRMR to `k`, then LASSO in `cv` folds.

    The kept columns come out as z-scores with nothing missing, ready for any head.
    """
    return make_pipeline(
        UnivariateFilter(alpha),
        CorrelationFilter(threshold),
        MRMR(k),
        LassoSelector(cv, random_state=random_state),
        Standardize(),  # the selectors z-score for themselves, so only the survivors need this
    )
