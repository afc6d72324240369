import numpy as np
import pandas as pd
import pytest
from PIL import Image

pytest.importorskip("skimage")

from radmil.core.bag import object_column
from radmil.core.errors import ExtractionError
from radmil.datasets.fibers import draw_fibers
from radmil.extractors import FiberStats

BLANK = np.zeros((200, 250), np.uint8)
BARS = BLANK.copy()
BARS[40:45, 20:120] = BARS[100:105, 20:220] = 200


def cohort(*cells, **columns):
    names = [f"P/{row}" for row in range(len(cells))]
    return pd.DataFrame({"shg": object_column(cells), **columns}, index=names)


def test_the_eight_features_in_micrometres():
    row = FiberStats("shg", mpp=0.5).fit_transform(cohort(BARS.T)).iloc[0]
    assert row.to_dict() == {
        "shg_density": pytest.approx(2 / (0.1 * 0.125)),
        "shg_length_mean": pytest.approx(75, abs=2),
        "shg_length_sd": pytest.approx(np.std([50, 100], ddof=1), abs=1),
        "shg_angle_mean": pytest.approx(90, abs=1),
        "shg_angle_sd": pytest.approx(0, abs=1),
        "shg_circular_variance": pytest.approx(0, abs=0.01),
        "shg_width_mean": pytest.approx(2.5, abs=0.1),
        "shg_intensity_mean": pytest.approx(BARS.mean()),
    }


def test_fields_are_pooled_and_bit_depth_does_not_matter():
    X = cohort(BARS, [BARS, BLANK], [BARS, BARS.T], BARS * np.uint16(257))
    alone, with_blank, crossed, deep = FiberStats("shg", mpp=1).fit_transform(X).to_dict("records")
    assert with_blank["shg_density"] == pytest.approx(alone["shg_density"] / 2)
    assert with_blank["shg_length_mean"] == alone["shg_length_mean"]
    assert crossed["shg_circular_variance"] == pytest.approx(1, abs=0.02)
    assert deep == pytest.approx(alone, abs=0.01)


@pytest.mark.parametrize("image", [BLANK, BLANK[:1, :1], BLANK[:3]])
def test_no_fibres_give_density_zero(image):
    row = FiberStats("shg", mpp=1).fit_transform(cohort(image)).iloc[0]
    assert row.dropna().to_dict() == {"shg_density": 0, "shg_intensity_mean": 0}


def test_magnification_does_not_change_the_features():
    image, _ = draw_fibers(15, 256, length=(20, 90))
    doubled = np.kron(image, np.ones((2, 2), np.uint8))
    X = cohort(image, doubled, um=[1, 0.5])
    unfitted = FiberStats("shg", mpp="um").transform(X)
    np.testing.assert_allclose(unfitted.iloc[0], unfitted.iloc[1], rtol=1e-3)
    # The cache must not answer with what was traced at another pixel size.
    assert FiberStats("shg", mpp="um").fit(X.iloc[1:]).target_mpp_ == 0.5
    external = FiberStats("shg", mpp="um").fit(X.iloc[:1]).transform(X.iloc[1:])
    np.testing.assert_allclose(external.iloc[0], unfitted.iloc[0], rtol=1e-3)


def test_single_fibres_are_listed():
    X = cohort([BLANK, BARS])
    table = FiberStats("shg", mpp=2).fibers(X)
    assert table[["patient", "field"]].to_numpy().tolist() == [["P/0", 1]] * 2
    expected = [[400, 10, 240, 204], [200, 10, 140, 84]]
    np.testing.assert_allclose(table[["length", "width", "x_um", "y_um"]], expected, rtol=0.05)
    assert len(FiberStats("shg", mpp=2, min_length_um=300).fibers(X)) == 1


def test_overlays_colour_the_fibres_and_stay_in_their_folder(tmp_path):
    (path,) = FiberStats("shg", mpp=1).write_overlays(cohort(BARS), tmp_path)
    assert path.parent == tmp_path
    coloured = np.ptp(np.array(Image.open(path)), axis=2) > 0
    zoom = len(coloured) // len(BARS)
    assert set(np.nonzero(coloured)[0] // zoom) <= {*range(40, 45), *range(100, 105)}
    assert coloured.any(axis=0).sum() / zoom == pytest.approx(200, abs=8)


@pytest.mark.parametrize("method", ["fit", "transform", "fibers"])
def test_every_failing_patient_is_named(method):
    X = cohort(BARS, "absent.tif", BARS, um=[1, 1, np.nan])
    with pytest.raises(ExtractionError, match=r"(?s)P/1: .*absent.tif.*P/2: .*pixel size"):
        getattr(FiberStats("shg", mpp="um"), method)(X)


@pytest.mark.parametrize("mpp", [20, "objective"])
def test_a_magnification_is_not_a_pixel_size(mpp):
    with pytest.raises(ValueError, match="looks like a magnification"):
        FiberStats("shg", mpp=mpp).fit(cohort(BARS, objective=[40]))
