import numpy as np
import pandas as pd
import pytest

from radmil import stats
from radmil.core.errors import InputError

P = np.linspace(0.05, 0.95, 40)
Y = np.random.default_rng(0).random(40) < P
WORDS = np.where(Y, "high", "low")


def test_a_score_that_could_be_for_either_class_is_refused():
    with pytest.raises(InputError, match="pass y == 'high'"):
        stats.roc_auc(WORDS, P)
    assert stats.roc_auc(WORDS, np.column_stack([P, 1 - P])).value == stats.roc_auc(Y, P).value


def test_odds_and_sensitivity_are_for_the_class_that_reads_as_positive():
    X = pd.DataFrame({"p": P})
    pd.testing.assert_frame_equal(stats.univariable_table(X, WORDS), stats.univariable_table(X, Y))
    rates = stats.classification_metrics(WORDS, np.where(P > 0.3, "high", "low"))
    assert rates["sensitivity"].value == pytest.approx(np.mean(P[Y] > 0.3))


def test_scores_do_not_pass_for_labels():
    with pytest.raises(InputError, match="not scores"):
        stats.classification_metrics(Y, P)
