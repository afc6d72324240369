"""The statistics, for 500 and 5,000 synthetic patients."""

from functools import partial

import numpy as np
import statsmodels.api as sm
from scipy.special import expit, logit
from sklearn import calibration, metrics
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import SurvfuncRight, survdiff

from benchmarks.components.case import Case, Outside
from benchmarks.components.synthetic import clinical_table
from radmil import stats

TIMES = [365, 1095]


def cases(large, folder):
    X, risk, classes, survival = clinical_table(5000 if large else 500)
    yield from for_classes(X, expit(risk), classes)
    yield from for_survival(X, risk, survival)
    yield from for_tables(X, risk, classes, survival)


def scikit_learn(work, ours, theirs, tolerance=1e-9):
    return Case(work, ours, {"scikit-learn": theirs}, tolerance)


def for_classes(X, p, y):
    other, called, fold = expit(X["lab0"].to_numpy()), (p > 0.5).astype(int), np.arange(len(y)) % 5
    for name, theirs in (
        ("roc_auc", metrics.roc_auc_score),
        ("average_precision", metrics.average_precision_score),
        ("brier_score", metrics.brier_score_loss),
    ):
        ours = getattr(stats, name)
        yield scikit_learn(f"`{name}`", lambda ours=ours: ours(y, p).value, partial(theirs, y, p))
    yield scikit_learn(
        "`cross_validated_auc`",
        lambda: stats.cross_validated_auc(y, p, fold=fold).value,
        lambda: np.mean([metrics.roc_auc_score(y[fold == k], p[fold == k]) for k in range(5)]),
    )
    yield Case(
        "`delong_test`",
        lambda: stats.delong_test(y, p, other).pvalue,
        {"MLstatkit": Outside("delong", y, p, other)},
        1e-6,
    )
    for name in ("roc_curve", "precision_recall_curve"):
        sides = (partial(getattr(module, name), y, p) for module in (stats, metrics))
        yield scikit_learn(f"`{name}`", *sides, tolerance=None)
    yield scikit_learn(
        "`youden_threshold`", partial(stats.youden_threshold, y, p), partial(youden, y, p), 0.01
    )
    yield scikit_learn(
        "`confusion_matrix`",
        partial(stats.confusion_matrix, y, called),
        partial(metrics.confusion_matrix, y, called),
    )
    yield scikit_learn(
        "`classification_metrics`",
        lambda: stats.classification_metrics(y, called)["macro_f1"].value,
        lambda: metrics.precision_recall_fscore_support(y, called)[2].mean(),
    )
    yield scikit_learn(
        "`calibration_curve`",
        lambda: stats.calibration_curve(y, p)["observed"],
        lambda: calibration.calibration_curve(y, p, n_bins=10, strategy="quantile")[0],
    )
    yield Case(
        "`calibration_line`",
        lambda: [estimate.value for estimate in stats.calibration_line(y, p)],
        {"statsmodels": partial(calibration_line, y, logit(p))},
        1e-6,
    )
    yield Case("`hosmer_lemeshow`", partial(stats.hosmer_lemeshow, y, p))
    yield Case(
        "`decision_curve`, `net_benefit`",
        lambda: stats.decision_curve(y, {"model": p})["model"],
        {"dcurves": Outside("decision_curve", y, p)},
        1e-9,
    )
    yield scikit_learn(
        "`subgroup_table`",
        lambda: stats.subgroup_table(y, p, X["site"])["value"],
        lambda: [metrics.roc_auc_score(y[at], p[at]) for at in X.groupby("site").indices.values()],
    )


def youden(y, p):
    false, true, cuts = metrics.roc_curve(y, p)
    return cuts[np.argmax(true - false)]


def calibration_line(y, log_odds):
    slope = sm.Logit(y, sm.add_constant(log_odds)).fit(disp=0).params[1]
    return slope, sm.Logit(y, np.ones(len(y)), offset=log_odds).fit(disp=0).params[0]


def for_survival(X, risk, y):
    event, time, site = y["event"], y["time"], X["site"].to_numpy("U1")
    fold = np.arange(len(y)) % 5
    libraries = {"lifelines": "lifelines", "scikit-survival": "sksurv"}

    def outside(function, *arguments):
        return {n: Outside(f"{function}_{short}", *arguments) for n, short in libraries.items()}

    yield Case(
        "`concordance_index`",
        partial(stats.concordance_index, y, risk),
        outside("concordance", y, risk, np.zeros(len(y))),
        1e-9,
    )
    yield Case(
        "`cross_validated_concordance`",
        lambda: stats.cross_validated_concordance(y, risk, fold=fold).value,
        outside("concordance", y, risk, fold),
        1e-9,
    )
    yield Case(
        "`kaplan_meier`",
        lambda: stats.kaplan_meier(y).survival[-1],
        {"statsmodels": lambda: SurvfuncRight(time, event).surv_prob[-1]}
        | outside("kaplan_meier", y),
        1e-9,
    )
    yield Case(
        "`median_follow_up`",
        partial(stats.median_follow_up, y),
        {"statsmodels": lambda: SurvfuncRight(time, ~event).quantile(0.5)},
        1e-3,
    )
    yield Case(
        "`survival_at`",
        lambda: stats.survival_at(y, TIMES, X["site"])["survival"],
        {"lifelines": Outside("survival_at", y, TIMES, site)},
        1e-9,
    )
    yield Case(
        "`logrank_test`",
        lambda: stats.logrank_test(y, X["site"]).statistic,
        {"statsmodels": lambda: survdiff(time, event, site)[0]} | outside("logrank", y, site),
        1e-6,
    )
    yield Case(
        "`decision_curve` for survival",
        lambda: stats.decision_curve(y, {"model": expit(risk)}, horizon=TIMES[0])["model"][:50],
        {"dcurves": Outside("survival_decision_curve", y, expit(risk), TIMES[0])},
        1e-9,
    )


def for_tables(X, risk, classes, y):
    labs, site = X.filter(like="lab"), X["site"].to_numpy("U1")
    values, treated = labs.to_numpy(), X[["treated"]].to_numpy(float)

    def cox(work, ours, problems):
        """Each problem is an outcome and its columns; the answer is all their coefficients."""

        def with_statsmodels():
            fits = [PHReg(y["time"], X, y["event"], ties="efron").fit() for y, X in problems]
            return np.concatenate([fit.params for fit in fits])

        peers = {
            "statsmodels": with_statsmodels,
            "lifelines": Outside("cox_lifelines", problems),
            "scikit-survival": Outside("cox_sksurv", problems),
        }
        return Case(work, ours, peers, 1e-3)

    yield Case(
        "`fit_regression`, logistic",
        lambda: stats.fit_regression(labs, classes).table["coef"],
        {"statsmodels": lambda: sm.Logit(classes, sm.add_constant(values)).fit(disp=0).params[1:]},
        1e-6,
    )
    yield cox(
        "`multivariable_table`, Cox",
        lambda: stats.multivariable_table(labs, y)["coef"],
        [(y, values)],
    )
    yield cox(
        "`univariable_table`, Cox",
        lambda: stats.univariable_table(labs, y)["coef"],
        [(y, column[:, None]) for column in values.T],
    )
    yield cox(
        "`hazard_ratios`",
        lambda: stats.hazard_ratios(y, X["site"])["coef"],
        [(y, (site[:, None] == list("BCD")).astype(float))],
    )
    yield cox(
        "`treatment_effects`",
        lambda: np.log(stats.treatment_effects(y, X["treated"], X["site"])["ratio"]),
        [(y, treated), *((y[site == name], treated[site == name]) for name in "ABCD")],
    )
    yield Case(
        "`cohort_table`",
        partial(stats.cohort_table, X, "treated"),
        {"tableone": Outside("cohort_table", X.to_dict("list"), ["site", "sex"], "treated")},
    )
    ratings = risk[:, None] + values[:, 2:4] / 2
    yield Case(
        "`icc_table`, `icc`",
        lambda: stats.icc_table(ratings)["icc"],
        {"pingouin": Outside("icc", ratings)},
        1e-6,
    )
    errors = metrics.mean_absolute_error, metrics.root_mean_squared_error, metrics.r2_score
    yield scikit_learn(
        "`cross_validated_errors`",
        lambda: [
            found.value for found in stats.cross_validated_errors(risk, values[:, 0]).values()
        ],
        lambda: [error(risk, values[:, 0]) for error in errors],
    )
