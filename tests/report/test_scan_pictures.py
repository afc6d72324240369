import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
from sklearn.linear_model import LogisticRegression

from radmil.core.bag import Bag, object_column
from radmil.extractors import Radiomics
from radmil.report.scan_pictures import grad_cam_picture, region_view, scan_sections


@pytest.mark.parametrize("orientation", ["LPS", "RAS", "SLA"])
def test_the_view_is_the_largest_axial_slice_with_the_front_up(orientation):
    mask = np.zeros((9, 20, 30), np.uint8)
    mask[3:6, 9:11, 14:16] = mask[5, 8:12, 10:20] = 1
    z, y, x = np.indices(mask.shape)
    cells = []
    for voxels in (10000.0 * z + 100 * y + x, mask):
        image = sitk.GetImageFromArray(voxels)
        image.SetSpacing((1, 2, 3))
        cells.append(sitk.DICOMOrient(image, orientation))
    extractor = Radiomics("t2", rings_mm=[2], params={"setting": {}})
    view = region_view(extractor, pd.Series(object_column(cells), ["t2", "t2_mask"]))
    np.testing.assert_array_equal(view.pixels, 50000 + 100 * y[0] + x[0])
    np.testing.assert_array_equal(view.regions["tumor"], mask[5])
    assert view.regions["ring2mm"].sum() == 2 * 10 + 2 * 2 * 4 and view.pixel_mm == (2, 1)


def test_heat_is_drawn_where_it_is():
    bag = Bag(np.zeros((2, 8, 8, 3), np.uint8), info={"edge_mm": {"t2": 30}})
    heat = np.zeros((2, 8, 8))
    heat[1, :4, 4:] = 1
    picture = grad_cam_picture(bag, heat)
    blocks = picture.reshape(4, 81, 4, 81, 3).mean(axis=(1, 3, 4))
    assert np.argwhere(blocks > 50).tolist() == [[2, 3]]


def test_other_models_get_nothing():
    assert scan_sections(LogisticRegression(), pd.DataFrame()) == []
