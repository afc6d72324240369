import numpy as np
import pytest

from radmil import heads
from radmil.core.errors import InputError

pytest.importorskip("torch")

Y = np.arange(24) % 2
BAGS = [np.random.default_rng(n).normal(y, size=(3 + n % 4, 5)) for n, y in enumerate(Y)]


def test_nested_lists_are_bags():
    model = heads.MILClassifier(epochs=1).fit(BAGS, Y)
    lists = [bag.tolist() for bag in BAGS]
    np.testing.assert_array_equal(model.predict_proba(lists), model.predict_proba(BAGS))


def test_divergence_is_not_blamed_on_the_patient_alone():
    model = heads.MILClassifier(epochs=1).fit(BAGS, Y)
    for weights in model.network_.parameters():
        weights.data.mul_(1e30)
    with pytest.raises(InputError, match="lower lr"):
        model.predict(BAGS)


def test_a_wrong_target_is_told_the_classes():
    with pytest.raises(InputError, match="0, 1"):
        heads.explain(heads.MILClassifier(epochs=1).fit(BAGS, Y), BAGS[:1], target="nope")
    with pytest.raises(InputError, match="has no classes"):
        heads.explain(heads.MILRegressor(epochs=1).fit(BAGS, Y), BAGS[:1], target=1)
