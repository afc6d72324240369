import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from radmil.radiomics.maximal_correlation import maximal_correlation


@settings(max_examples=300)
@given(
    seed=st.integers(0, 2**16),
    size=st.integers(2, 120),
    spread=st.floats(0.3, 40),
    pairs=st.integers(3, 30000),
    symmetric=st.booleans(),
)
def test_it_is_the_second_singular_value(seed, size, spread, pairs, symmetric):
    rng = np.random.default_rng(seed)
    first = size / 2 + rng.standard_t(2, pairs) * size / 10
    second = first + rng.normal(0, spread, pairs)
    counts = np.histogram2d(first, second, size, [(0, size)] * 2)[0] + np.diag(np.arange(size) < 2)
    counts = counts + counts.T if symmetric else counts
    x, y = counts.sum(axis=1), counts.sum(axis=0)
    expected = np.linalg.svd(counts / np.sqrt(np.outer(x, y).clip(1)), compute_uv=False)[1]
    assert maximal_correlation(counts, x, y, counts.sum()) == pytest.approx(expected, rel=2e-7)
