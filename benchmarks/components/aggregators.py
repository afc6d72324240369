"""The aggregators, on 20 and 200 synthetic bags of about 300 instances and 256 features.

Plain ones run `fit_transform`. Neural ones run a training step on 4 and 16 of the bags.
"""

from functools import partial

import numpy as np
import pandas as pd
import torch
from scipy.special import expit
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn

import radmil
from benchmarks.components.case import Case
from benchmarks.components.synthetic import bags
from benchmarks.mil_speed import BATCHINGS, Batched, run
from radmil.nn.packed import Packed

WIDTH = 256
SUMMARIES = ["mean", "max", "min", "std"]


def cases(large, folder):
    X, _, classes, _ = bags(200 if large else 20, 300, WIDTH)
    chances = [expit(bag[:, :1].astype(float)) for bag in X]

    def ours(name, X):
        return partial(radmil.create(name).fit_transform, X, classes)

    peers = {"NumPy script": partial(summaries, X), "pandas": partial(grouped_summaries, X)}
    yield Case("`summary_stats`", ours("summary_stats", X), peers, 1e-4)
    yield Case("`plh`", ours("plh", chances), {"NumPy script": partial(histograms, chances)})
    peers = {"scikit-learn": partial(rounded_words, chances)}
    yield Case("`tfidf` of probabilities", ours("tfidf", chances), peers)
    yield Case("`tfidf` of vectors", ours("tfidf", X), {"scikit-learn": partial(codebook_words, X)})
    peers = {"scikit-learn": partial(instance_scores, X, classes)}
    yield Case("`instance_scorer`", ours("instance_scorer", X), peers)
    yield from networks([torch.from_numpy(bag) for bag in X[: 16 if large else 4]])


def summaries(X):
    return [np.concatenate([getattr(bag, name)(axis=0) for name in SUMMARIES]) for bag in X]


def grouped_summaries(X):
    owners = np.repeat(np.arange(len(X)), [len(bag) for bag in X])
    groups = pd.DataFrame(np.concatenate(X)).groupby(owners)
    return pd.concat([groups.mean(), groups.max(), groups.min(), groups.std(ddof=0)], axis=1)


def histograms(chances):
    edges = np.linspace(-0.005, 1.005, 102)
    shares = [[*np.histogram(p, edges)[0] / len(p), np.mean(p > 0.5)] for p in chances]
    return pd.DataFrame(shares)


def rounded_words(chances):
    documents = [[*p.ravel().round(2).tolist(), *(2 + (p.ravel() > 0.5)).tolist()] for p in chances]
    return TfidfVectorizer(analyzer=iter).fit_transform(documents)


def sampled(X, most):
    rng = np.random.default_rng(0)
    return [bag[rng.permutation(len(bag))[:most]] for bag in X]


def codebook_words(X):
    codebook = make_pipeline(StandardScaler(), KMeans(32, random_state=0))
    codebook.fit(np.concatenate(sampled(X, 20_000 // len(X))))
    counts = [np.bincount(codebook.predict(bag), minlength=32) for bag in X]
    return TfidfTransformer().fit_transform(counts)


def instance_scores(X, y):
    def fit(patients):
        drawn = sampled([X[patient] for patient in patients], 256)
        model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
        return model.fit(np.concatenate(drawn), y[patients].repeat([len(bag) for bag in drawn]))

    models = [(fit(train), test) for train, test in StratifiedKFold().split(X, y)]
    return [model.predict_proba(X[p]) for model, test in models for p in test], fit(range(len(X)))


class TorchmilCrossModal(nn.Module):
    """MPMRecNet's pooling, from torchmil's attention and torch's."""

    def __init__(self):
        from torchmil.nn import AttentionPool

        super().__init__()
        self.pools = nn.ModuleList(AttentionPool(WIDTH, WIDTH) for _ in range(2))
        self.fusion = nn.MultiheadAttention(WIDTH, 1, batch_first=True)

    def forward(self, padded, mask):
        pooled = torch.stack([pool(padded, mask) for pool in self.pools], dim=1)
        return self.fusion(pooled[:, :1], pooled, pooled)[0]


def networks(X):
    """Each side's batching is timed too. `mil_speed` has the other two, on slide-sized bags."""
    from torchmil.models import ABMIL

    sizes = [len(bag) for bag in X]

    def packed(name, **params):
        aggregator = radmil.create(name, dropout=0, **params)
        network = aggregator.build([WIDTH] * aggregator.bag_columns)
        return lambda: run(network, True, [Packed(torch.cat(X), sizes)] * aggregator.bag_columns)

    def torchmil(network):
        return {f"torchmil, {b}": partial(run, Batched(network, b), True, X) for b in BATCHINGS}

    layers = nn.Sequential(nn.Linear(WIDTH, 128), nn.ReLU())
    gated = ABMIL((WIDTH,), att_dim=64, gated=True, feat_ext=layers)
    yield Case("`gated_attention`", packed("gated_attention"), torchmil(gated))
    yield Case("`cross_modal`", packed("cross_modal", hidden=WIDTH), torchmil(TorchmilCrossModal()))
