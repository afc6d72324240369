import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from radmil.core.errors import InputError
from radmil.microscopy.macenko import (
    TARGET_CONCENTRATIONS,
    TARGET_STAINS,
    fit_stains,
    normalise_stains,
)

STAINS = np.array([[0.65, 0.70, 0.29], [0.22, 0.80, 0.56]])
STAINS /= np.linalg.norm(STAINS, axis=1, keepdims=True)


def stained(stains, strength=1.0, seed=0):
    amounts = np.random.default_rng(seed).normal(0.5, 0.5, (80, 80, 2)).clip(0) * strength
    return np.rint(255 * np.exp(-amounts @ stains)).astype(np.uint8)


def by_the_equations(tile, stains):
    density = -np.log(np.maximum(tile.reshape(-1, 3), 1) / 255)
    amounts = np.linalg.lstsq(stains.T, density.T)[0].T
    amounts *= TARGET_CONCENTRATIONS / np.percentile(amounts, 99, axis=0)
    return (255 * np.exp(-amounts @ TARGET_STAINS)).clip(0, 255).reshape(tile.shape)


@given(st.integers(0, 99))
def test_planted_stains_are_found(seed):
    cosines = (fit_stains(stained(STAINS, seed=seed)) * STAINS).sum(axis=1)
    assert np.degrees(np.arccos(cosines)).max() < 1.5


@given(st.integers(0, 99))
def test_tables_give_the_equations_for_any_pixels(seed):
    tile = np.random.default_rng(seed).integers(0, 256, (40, 40, 3), np.uint8)
    assert np.abs(normalise_stains(tile, STAINS) - by_the_equations(tile, STAINS)).max() < 0.51


def test_two_stainings_of_one_tissue_become_alike():
    one, other = stained(STAINS), stained(TARGET_STAINS, strength=0.6)
    after = [normalise_stains(tile, fit_stains(tile)).astype(int) for tile in (one, other)]
    assert np.abs(after[0] - after[1]).mean() < 2 < 15 < np.abs(one.astype(int) - other).mean()


def test_real_stains_are_those_of_torchstain(real_data):
    peer = pytest.importorskip("torchstain.numpy.normalizers").NumpyMacenkoNormalizer()
    tifffile = pytest.importorskip("tifffile")
    tile = tifffile.imread(real_data / "slides/CMU-1-Small-Region.svs")[900:1400, 900:1400]
    # torchstain takes pixels whose every channel is stained, so give it only those.
    pixels = tile[(tile < 215).all(axis=2)][:, None]
    peer.fit(pixels, Io=256)
    assert np.abs((fit_stains(pixels) * peer.HERef.T).sum(axis=1)).min() > 0.999


def test_glass_stays_glass_and_one_colour_has_no_stains():
    white = np.full((20, 20, 3), 255, np.uint8)
    assert np.array_equal(normalise_stains(white, STAINS), white)
    for tile in (white, np.dstack([stained(STAINS)[..., 0]] * 3)):
        with pytest.raises(InputError, match="two stains"):
            fit_stains(tile)
