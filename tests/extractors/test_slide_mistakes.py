import numpy as np
import pandas as pd
import pytest

import radmil
from radmil.core.errors import RadmilError
from radmil.extractors import SlideTiles

pytest.importorskip("openslide")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"mpp": 20}, "looks like a magnification"),
        ({"mpp": 32}, "8 px across: give the full-resolution scan"),
        ({"mpp": 1, "region_class": "Tumor"}, "needs region="),
    ],
)
def test_a_mistaken_setting_is_named(tmp_path, settings, message):
    from PIL import Image

    Image.fromarray(np.full((16, 16, 3), 200, np.uint8)).save(tmp_path / "slide.png")
    with pytest.raises(RadmilError, match=message):
        SlideTiles("slide", **settings).fit(pd.DataFrame({"slide": [tmp_path / "slide.png"]}))


def test_feature_files_given_as_slides_are_named_before_weights_are_fetched():
    pytest.importorskip("timm")
    cohort = pd.DataFrame({"slide": ["a.h5", ["b.h5", "c.h5"]]})
    with pytest.raises(RadmilError, match=r"hibrid\(features='slide'\)"):
        radmil.studies.hibrid("slide").fit(cohort, radmil.survival(event=[1, 1], time=[1, 2]))
