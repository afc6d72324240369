"""The selectors, on synthetic tables of 200 × 1,000 and 500 × 4,000."""

from functools import partial

import numpy as np
from sklearn.feature_selection import SelectFpr
from sklearn.linear_model import LassoCV
from sklearn.preprocessing import StandardScaler

import radmil
from benchmarks.components.case import Case, Outside
from benchmarks.components.synthetic import feature_table
from benchmarks.tables import package_picks


def cases(large, folder):
    X, _, classes, survival = feature_table(*((500, 4000) if large else (200, 1000)))

    def ours(name, y=classes, X=X, **params):
        return partial(radmil.make_pipeline({name: params}).fit_transform, X, y)

    def scikit_learn(step):
        return {
            "scikit-learn": partial(step.set_output(transform="pandas").fit_transform, X, classes)
        }

    yield Case("`standardize`", ours("standardize"), scikit_learn(StandardScaler()), 1e-9)
    yield Case("`univariate`", ours("univariate"), scikit_learn(SelectFpr()), 1e-9)
    peers = {
        "NumPy script": partial(drop_correlated, X),
        "feature-engine": Outside("drop_correlated", X.to_numpy(), 0.9),
    }
    yield Case("`correlation`", ours("correlation"), peers)
    # The last two follow the filters in a chain, so they get a tenth of the columns.
    few = X.iloc[:, : X.shape[1] // 10]
    peers = {"mrmr-selection": partial(package_picks, few, classes, 32)}
    yield Case("`mrmr`, a tenth of the columns", ours("mrmr", X=few, k=32), peers)
    lasso = LassoCV(alphas=50, cv=10, eps=1e-3 if len(few) > 2 * few.shape[1] else 1e-2)
    peers = {"scikit-learn": lambda: lasso.fit(StandardScaler().fit_transform(few), classes)}
    yield Case("`lasso`, a tenth of the columns", ours("lasso", X=few), peers)
    peers = {
        "scikit-survival": Outside("cross_validated_coxnet", few.to_numpy(), survival, 10, 50, 1)
    }
    yield Case("the same for survival", ours("lasso", survival, few), peers)


def drop_correlated(X):
    return X.loc[:, ~np.triu(np.abs(np.corrcoef(X, rowvar=False)) > 0.9, k=1).any(axis=0)]
