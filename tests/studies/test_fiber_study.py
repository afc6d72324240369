import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

pytest.importorskip("skimage")

from radmil.core.bag import object_column
from radmil.datasets import make_multiphoton_cohort
from radmil.datasets.fibers import draw_fibers
from radmil.extractors import PairedTiles
from radmil.studies import fiber_baseline


def test_the_synthetic_label_needs_both_modalities(tmp_path):
    cohort = make_multiphoton_cohort(tmp_path, 100, n_fields=1, size=96)
    tiles = PairedTiles("tpef", "shg", out_px=16).fit_transform(cohort)
    cells, fibers = (np.array([bag.instances.mean() for bag in tiles[name]]) for name in tiles)
    both = np.minimum(*((sign - sign.mean()) / sign.std() for sign in (cells, fibers)))
    assert max(roc_auc_score(cohort["label"], sign) for sign in (cells, fibers)) < 0.9
    assert roc_auc_score(cohort["label"], both) > 0.97


@pytest.mark.parametrize("classifier", ["random_forest", "svm", "xgboost"])
def test_the_baseline_finds_planted_alignment(classifier):
    if classifier == "xgboost":
        pytest.importorskip("xgboost")
    y = np.arange(40) % 2
    fields = [
        draw_fibers(8, 160, spread=8 if label else 70, length=(40, 70), random_state=seed)[0]
        for seed, label in enumerate(y)
    ]
    fields[0] = fields[-1] = np.zeros((160, 160), np.uint8)
    X = pd.DataFrame({"shg": object_column(fields)})
    model = fiber_baseline("shg", classifier, mpp=0.8303).fit(X[:24], y[:24])
    risk = model.predict_proba(X[24:])[:, 1]
    assert np.isfinite(risk).all()
    assert roc_auc_score(y[24:-1], risk[:-1]) > 0.9
