import pytest

from radmil.testing import check_plugin


@pytest.mark.parametrize(
    "name", ["tumor_intensity", "colour_grid", "top_mean", "soft_maximum", "nearest_mean"]
)
def test_it_follows_the_rules(name):
    check_plugin(name)
