"""Plugins that need no torch."""

import numpy as np
import SimpleITK as sitk
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import validate_data

from radmil.aggregators import Aggregator
from radmil.extractors import Extractor
from radmil.io.scans import load_scan


class TumorIntensity(Extractor):
    """Percentiles of the voxel values within a mask."""

    def __init__(self, image, mask, percentiles=(10, 50, 90), n_jobs=None):
        self.image = image
        self.mask = mask
        self.percentiles = percentiles
        self.n_jobs = n_jobs

    def extract(self, patient):
        image, mask = load_scan(patient[self.image], patient[self.mask])
        voxels = sitk.GetArrayViewFromImage(image)[sitk.GetArrayViewFromImage(mask) > 0]
        return {f"{self.image}_p{q}": np.percentile(voxels, q) for q in self.percentiles}


class TopMean(Aggregator):
    """Each feature's mean over the `k` instances in which it is highest."""

    def __init__(self, k=3):
        self.k = k

    def aggregate(self, instances):
        means = np.sort(instances, axis=0)[-self.k :].mean(axis=0)
        return {f"top_{feature}": mean for feature, mean in enumerate(means)}


class NearestMean(ClassifierMixin, BaseEstimator):
    """Favours the class whose mean is nearest, in standard deviations."""

    def __init__(self, temperature=1.0):
        self.temperature = temperature

    def fit(self, X, y):
        X, y = validate_data(self, X, y)
        self.classes_ = np.unique(y)
        self.means_ = np.array([X[y == label].mean(axis=0) for label in self.classes_])
        self.scale_ = np.where(X.std(axis=0) > 0, X.std(axis=0), 1)
        return self

    def predict_proba(self, X):
        gaps = (validate_data(self, X, reset=False)[:, None] - self.means_) / self.scale_
        return softmax(-(gaps**2).mean(axis=2) / self.temperature, axis=1)

    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmax(axis=1)]
