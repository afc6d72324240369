"""The heads' `fit`: on synthetic tables of 150 × 20 and 600 × 50, and on 20 and 100 bags.

A peer searches the same grid, or trains the same layers on the same number of instances. `cox`
leaves its path once the deviance has turned, which Coxnet cannot.
"""

from functools import partial

import lightgbm
import numpy as np
import statsmodels.api as sm
import torch
import xgboost
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn

import radmil
from benchmarks.components.case import Case, Outside
from benchmarks.components.synthetic import bags, feature_table
from benchmarks.mil_speed import BATCHINGS, Batched
from radmil.heads.tuned_families import FAMILIES

EPOCHS, BATCH, INSTANCES, WIDTH = 10, 16, 512, 512


def cases(large, folder):
    yield from for_tables(*feature_table(*((600, 50) if large else (150, 20))))
    yield from for_bags(*bags(100 if large else 20, 500, WIDTH))


def searched(name):
    family = FAMILIES[name]()
    search = GridSearchCV(family.estimator, family.grid, scoring=family.scoring)
    return make_pipeline(StandardScaler(), search)


def logistic_path():
    grid = FAMILIES["logistic"]().grid
    return make_pipeline(
        StandardScaler(), LogisticRegressionCV(Cs=grid["C"], scoring="neg_log_loss")
    )


def lightgbm_cv(family, X, y):
    """As radmil does, it reads all numbers of rounds from one run, then refits the best."""
    names = ("learning_rate", "min_child_samples", "colsample_bytree", "n_jobs", "verbose")
    shared = {name: family.estimator.get_params()[name] for name in names}
    rounds, scores = family.grid["n_estimators"], {}
    for leaves in family.grid["num_leaves"]:
        params = shared | {"objective": "binary", "metric": "auc", "num_leaves": leaves}
        curve = lightgbm.cv(params, lightgbm.Dataset(X, y), max(rounds))["valid auc-mean"]
        scores |= {(leaves, count): curve[count - 1] for count in rounds}
    leaves, count = max(scores, key=scores.get)
    return clone(family.estimator).set_params(num_leaves=leaves, n_estimators=count).fit(X, y)


def xgboost_cv(family, X, y):
    shared = family.estimator.get_xgb_params()
    rounds, scores = family.grid["n_estimators"], {}
    for depth in family.grid["max_depth"]:
        table, params = xgboost.DMatrix(X, y), shared | {"max_depth": depth}
        curve = xgboost.cv(params, table, max(rounds), 5, stratified=True, metrics="auc")
        scores |= {(depth, count): curve["test-auc-mean"][count - 1] for count in rounds}
    depth, count = max(scores, key=scores.get)
    return clone(family.estimator).set_params(max_depth=depth, n_estimators=count).fit(X, y)


BOOSTERS = {"lightgbm": lightgbm_cv, "xgboost": xgboost_cv}


def for_tables(X, risk, classes, survival):
    def ours(name, y=classes, **params):
        return partial(radmil.create(name, **params).fit, X, y)

    def scikit_learn(model, y=classes):
        return {"scikit-learn": partial(model.fit, X.to_numpy(), y)}

    for name in FAMILIES:
        peers = scikit_learn(searched(name))
        if name == "logistic":
            peers["LogisticRegressionCV"] = partial(logistic_path().fit, X.to_numpy(), classes)
        if name in BOOSTERS:
            peers[f"{name}.cv"] = partial(BOOSTERS[name], FAMILIES[name](), X.to_numpy(), classes)
        yield Case(f"`{name}`", ours(name), peers)
    blend = [("trees", ExtraTreesClassifier(500)), ("linear", logistic_path())]
    yield Case("`ensemble`", ours("ensemble"), scikit_learn(VotingClassifier(blend, voting="soft")))
    ridge = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-2, 5, 15)))
    yield Case("`ridge`", ours("ridge", risk), scikit_learn(ridge, risk))
    # Coxnet takes no pure ridge penalty, so both sides get an elastic net.
    coxnet = Outside("cross_validated_coxnet", X.to_numpy(), survival, 5, 25, 0.5)
    yield Case("`cox`", ours("cox", survival, l1_ratio=0.5), {"scikit-survival": coxnet})
    yield Case("`nomogram`", ours("nomogram"), {"statsmodels": partial(screened, X, classes)})
    yield Case(
        "`signature` of `svm`",
        partial(radmil.Signature("svm").fit_transform, X, classes),
        {"scikit-learn": partial(cross_fitted, searched("svm"), X.to_numpy(), classes)},
    )
    linear = [searched("svm"), logistic_path()]
    yield Case(
        "`inner_choice` of `svm` and `logistic`",
        ours("inner_choice", candidates=["svm", "logistic"]),
        {"scikit-learn": partial(chosen, linear, X.to_numpy(), classes)},
    )


def screened(X, y):
    def pvalues(columns):
        return sm.Logit(y, sm.add_constant(columns)).fit(disp=0).pvalues[1:]

    values = X.to_numpy()
    values = values[:, [pvalues(column)[0] < 0.05 for column in values.T]]
    return pvalues(values[:, pvalues(values) < 0.05])


def cross_fitted(model, X, y):
    return cross_val_predict(model, X, y, method="decision_function"), model.fit(X, y)


def chosen(models, X, y):
    return max(models, key=lambda m: cross_val_score(m, X, y, scoring="roc_auc").mean()).fit(X, y)


def for_bags(X, risk, classes, survival):
    event, time = (torch.tensor(survival[name].copy()) for name in ("event", "time"))

    def cox_loss(output, rows):
        order = time[rows].argsort(descending=True)
        terms = output[order] - output[order].logcumsumexp(0)
        return -(terms * event[rows][order]).mean()

    def loss_against(function, y):
        return lambda output, rows: function(output, torch.tensor(y[rows], dtype=torch.float))

    for name, y, loss in (
        ("mil_classifier", classes, loss_against(nn.BCEWithLogitsLoss(), classes)),
        ("mil_regressor", risk, loss_against(nn.MSELoss(), risk)),
        ("mil_survival", survival, cox_loss),
    ):
        settings = {"epochs": EPOCHS, "batch_size": BATCH, "max_instances": INSTANCES}
        head = radmil.create(name, aggregator="attention", validation_fraction=None, **settings)
        peers = {f"torchmil, {b}": partial(train_torchmil, X, loss, b) for b in BATCHINGS}
        yield Case(f"`{name}`, {EPOCHS} epochs", partial(head.fit, X, y), peers)


def train_torchmil(X, loss, batching):
    """It is spared the z-scores, which radmil's heads compute."""
    from torchmil.models import ABMIL

    layers = nn.Sequential(nn.Linear(WIDTH, 128), nn.ReLU(), nn.Dropout(0.25))
    network, rng = ABMIL((WIDTH,), att_dim=64, feat_ext=layers), np.random.default_rng(0)
    optimizer = torch.optim.AdamW(network.parameters())
    for _ in range(EPOCHS):
        for rows in np.array_split(rng.permutation(len(X)), -(-len(X) // BATCH)):
            drawn = [torch.from_numpy(X[r][rng.permutation(len(X[r]))[:INSTANCES]]) for r in rows]
            optimizer.zero_grad()
            loss(Batched(network, batching)(drawn), rows).backward()
            optimizer.step()
