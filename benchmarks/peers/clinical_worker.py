"""The survival and statistics packages' side of `components`, in their own environment.

Each pickled request is a measure, the name of a function below, and its arguments.
"""

import pickle
import sys
from contextlib import redirect_stdout
from functools import partial

import dcurves
import lifelines
import lifelines.statistics
import MLstatkit
import numpy as np
import pandas as pd
import pingouin
import tableone
from feature_engine.selection import DropCorrelatedFeatures
from sklearn.model_selection import KFold
from sksurv import compare, linear_model, metrics, nonparametric
from threadpoolctl import threadpool_limits

THRESHOLDS = np.arange(1, 100) / 100


def delong(y, a, b):
    return MLstatkit.Delong_test(y, a, b, return_ci=False, return_auc=False)[1]


def decision_curve(y, p):
    found = dcurves.dca(pd.DataFrame({"y": y, "p": p}), "y", ["p"], THRESHOLDS)
    return found.loc[found["model"] == "p", "net_benefit"].to_numpy()


def survival_decision_curve(y, p, horizon):
    table = pd.DataFrame({"y": y["event"].astype(int), "time": y["time"], "p": p})
    found = dcurves.dca(table, "y", ["p"], THRESHOLDS, time=horizon, time_to_outcome_col="time")
    return found.loc[found["model"] == "p", "net_benefit"].to_numpy()[:50]


def _over_folds(index, y, risk, fold):
    return np.mean([index(y[fold == k], risk[fold == k]) for k in np.unique(fold)])


concordance_lifelines = partial(
    _over_folds, lambda y, risk: lifelines.utils.concordance_index(y["time"], -risk, y["event"])
)
concordance_sksurv = partial(
    _over_folds, lambda y, risk: metrics.concordance_index_censored(y["event"], y["time"], risk)[0]
)


def kaplan_meier_lifelines(y):
    return lifelines.KaplanMeierFitter().fit(y["time"], y["event"]).survival_function_.iloc[-1, 0]


def kaplan_meier_sksurv(y):
    return nonparametric.kaplan_meier_estimator(y["event"], y["time"], conf_type="log-log")[1][-1]


def survival_at(y, times, group):
    parts = [y[group == name] for name in np.unique(group)]
    fits = [lifelines.KaplanMeierFitter().fit(part["time"], part["event"]) for part in parts]
    return np.concatenate([fit.predict(times) for fit in fits])


def logrank_lifelines(y, group):
    test = lifelines.statistics.multivariate_logrank_test(y["time"], group, y["event"])
    return test.test_statistic


def logrank_sksurv(y, group):
    return compare.compare_survival(y, group)[0]


def cox_lifelines(problems):
    tables = [pd.DataFrame(X).assign(time=y["time"], event=y["event"]) for y, X in problems]
    fits = [lifelines.CoxPHFitter().fit(table, "time", "event") for table in tables]
    return np.concatenate([fit.params_ for fit in fits])


def cox_sksurv(problems):
    fits = [linear_model.CoxPHSurvivalAnalysis(ties="efron").fit(X, y) for y, X in problems]
    return np.concatenate([fit.coef_ for fit in fits])


def cross_validated_coxnet(X, y, folds, penalties, l1_ratio):
    """One path a fold, which is far faster than the grid search that its manual shows."""
    X, coxnet = (X - X.mean(axis=0)) / X.std(axis=0), linear_model.CoxnetSurvivalAnalysis
    alphas = coxnet(n_alphas=penalties, l1_ratio=l1_ratio, alpha_min_ratio=0.01).fit(X, y).alphas_
    for train, test in KFold(folds).split(X):
        X[test] @ coxnet(alphas=alphas, l1_ratio=l1_ratio).fit(X[train], y[train]).coef_


def cohort_table(columns, categorical, by):
    tableone.TableOne(pd.DataFrame(columns), categorical=categorical, groupby=by, pval=True)


def icc(ratings):
    table = pd.DataFrame(ratings).melt(ignore_index=False).reset_index()
    return pingouin.intraclass_corr(table, "index", "variable", "value")["ICC"].to_numpy()


def drop_correlated(values, threshold):
    DropCorrelatedFeatures(threshold=threshold).fit_transform(pd.DataFrame(values).add_prefix("f"))


if __name__ == "__main__":
    threadpool_limits(1)
    while sys.stdin.buffer.peek():
        measure, name, arguments = pickle.load(sys.stdin.buffer)
        with redirect_stdout(sys.stderr):
            result = measure(partial(globals()[name], *arguments))
        pickle.dump(result, sys.stdout.buffer)
        sys.stdout.flush()
