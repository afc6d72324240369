"""Selection and heads on the public radiomics tables.

mrmr: `MRMR` against mrmr-selection. search: the selection chain and a grid search against a plain
script. ensemble: cross-validated AUC of the default head beside the classifiers that it blends.
"""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy.stats import ttest_ind
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LassoCV, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import radmil
from benchmarks.harness import best_seconds, options, print_table, real_data, use_one_thread
from radmil.heads.tuned_families import FAMILIES
from radmil.selection import MRMR


def read_table(name, quick):
    X = pd.read_csv(real_data() / "radiomics_tables" / f"WORC-{name}.csv.gz", index_col="ID")
    y = X.pop("Target")
    return (X.iloc[:, ::20] if quick else X), y


def package_picks(X, y, k):
    with warnings.catch_warnings(action="ignore"):  # importing it would silence them for good
        from mrmr import mrmr_classif

        return mrmr_classif(X, y, K=k, n_jobs=1, show_progress=False)


def our_picks(X, y, k):
    return list(X.columns[MRMR(k).fit(X, y).selected_])


def mrmr(quick):
    rows = []
    for name in ("GIST", "Liver"):
        X, y = read_table(name, quick)
        rivals = {"peer": partial(package_picks, X, y, 32), "ours": partial(our_picks, X, y, 32)}
        same = rivals["peer"]() == rivals["ours"]()
        seconds = best_seconds(rivals, 1 if quick else 2)
        rows.append({"table": name, "shape": X.shape, "same picks": same, **_ratio(seconds)})
    print_table(rows)


def plain_script(X, y, classifier, folds=5):
    """The chain as papers' scripts run it: selection once, then the same grid as ours."""
    X = pd.DataFrame(StandardScaler().fit_transform(X), X.index, X.columns)
    X = X.loc[:, ttest_ind(X[y == 1], X[y == 0]).pvalue < 0.05]
    X = X.loc[:, ~np.triu(X.corr().abs() > 0.9, k=1).any(axis=0)]
    X = X[package_picks(X, y, 32)]
    used = LassoCV(alphas=50, cv=min(10, len(y))).fit(X, y).coef_ != 0
    family = FAMILIES[classifier]()
    search = GridSearchCV(family.estimator, family.grid, scoring=family.scoring, cv=folds)
    return search.fit(X.loc[:, used] if used.any() else X, y)


def search(quick):
    X, y = read_table("GIST", quick=False)
    classifiers = ["svm"] if quick else ["svm", "logistic", "lightgbm", "extra_trees"]
    rows = []
    for name in classifiers:
        ours = radmil.make_pipeline("radiomics_selection", name)
        rivals = {"peer": partial(plain_script, X, y, name), "ours": partial(ours.fit, X, y)}
        with warnings.catch_warnings(action="ignore"):
            seconds = best_seconds(rivals, 1 if quick else 2)
        rows.append({"classifier": name, **_ratio(seconds)})
    print_table(rows)


def ensemble(quick):
    models = {
        "ensemble": "ensemble",
        "L2 logistic": make_pipeline(StandardScaler(), LogisticRegression(max_iter=2000)),
        "L2 logistic, tuned": "logistic",
        "extra trees": ExtraTreesClassifier(500, random_state=0),
        "chain + SVM": radmil.make_pipeline("radiomics_selection", "svm"),
    }
    rows = []
    for name in ["Melanoma"] if quick else ["GIST", "Liver", "Melanoma"]:
        X, y = read_table(name, quick)
        summary = radmil.evaluate(
            models, X, y, cv=2 if quick else 5, repeats=1 if quick else 3
        ).summary
        cells = {
            model: f"{row.auc:.3f} ({row.auc_low:.2f}–{row.auc_high:.2f})"
            for model, row in summary.iterrows()
        }
        rows.append({"AUC": name, **cells})
    print_table(rows)


def _ratio(seconds):
    peer, ours = seconds["peer"], seconds["ours"]
    return {"peer (s)": peer, "radmil (s)": ours, "ratio": peer / ours}


if __name__ == "__main__":
    parts = {"mrmr": mrmr, "search": search, "ensemble": ensemble}
    chosen = options(__doc__, list(parts))
    use_one_thread()
    for part in chosen.parts:
        parts[part](chosen.quick)
