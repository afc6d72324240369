import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

tifffile = pytest.importorskip("tifffile")
pytest.importorskip("cv2")

from radmil.core.bag import object_column  # noqa: E402
from radmil.core.errors import InputError  # noqa: E402
from radmil.extractors import PairedTiles  # noqa: E402

TPEF, SHG = np.random.default_rng(0).integers(256, size=(2, 40, 70), dtype=np.uint8)
SMALL = {"mpp": 1, "target_mpp": 1, "tile_px": 32, "out_px": 32}


def cohort(**columns):
    return pd.DataFrame({name: object_column(cells) for name, cells in columns.items()})


def bags(tpef, shg, **settings):
    extractor = PairedTiles("a", "b", **SMALL | settings)
    return extractor.fit_transform(cohort(a=[tpef], b=[shg])).iloc[0].tolist()


def test_the_papers_tiles_equal_torchvisions():
    torch = pytest.importorskip("torch")
    from torchvision.transforms.functional import resize

    image = np.random.default_rng(0).integers(256, size=(512, 600), dtype=np.uint8)
    table = PairedTiles("a", "b", mpp=0.8303).fit_transform(cohort(a=[image], b=[image.copy()]))
    bag = table["a"].iloc[0]
    padded = np.stack(np.hsplit(np.pad(image, ((0, 0), (0, 424))), 2))
    expected = resize(torch.tensor(padded, dtype=torch.float32), [224, 224]).numpy()
    np.testing.assert_allclose(bag.instances, expected * 257, atol=1)
    assert bag.instances.dtype == np.uint16
    assert bag.info["tile_um"] == pytest.approx(425.1, abs=0.1)
    assert bag.coords["x_um"].tolist() == pytest.approx([0, 425.1], abs=0.1)


@given(st.lists(st.tuples(st.integers(1, 40), st.integers(1, 70)), min_size=1, max_size=3))
def test_coordinates_put_every_field_together_again(shapes):
    fields = [[image[:height, :width] for height, width in shapes] for image in (TPEF, SHG)]
    for bag, originals in zip(bags(*fields, cache=False), fields, strict=True):
        canvas = np.zeros((len(shapes), 64, 96), np.uint8)
        for tile, (field, x, y) in zip(bag.instances, bag.coords.to_numpy(int), strict=True):
            canvas[field, y : y + 32, x : x + 32] = tile // 257
        for rebuilt, original in zip(canvas, originals, strict=True):
            assert np.array_equal(rebuilt[: len(original), : original.shape[1]], original)
            assert rebuilt.sum() == original.sum()


def test_every_layout_gives_the_same_tiles(tmp_path):
    expected = [bag.instances for bag in bags(TPEF, SHG)]
    rgb, stack = tmp_path / "rgb.tif", tmp_path / "stack.tif"
    tifffile.imwrite(rgb, np.dstack([SHG, TPEF, 0 * SHG]))
    tifffile.imwrite(stack, np.stack([SHG, TPEF]) * np.uint16(257))
    for path, channels in ((rgb, None), (stack, [1, 0]), (stack, {"SHG": 0, "TPEF": 1})):
        table = PairedTiles("mpm", "mpm", channels, **SMALL).fit_transform(cohort(mpm=[path]))
        assert list(table) == ["mpm_tpef", "mpm_shg"]
        assert np.array_equal([bag.instances for bag in table.iloc[0]], expected)


def test_magnifications_meet_at_one_pixel_size():
    doubled = [np.kron(image, np.ones((2, 2), np.uint8)) for image in (TPEF, SHG)]
    X = cohort(a=[TPEF, doubled[0]], b=[SHG, doubled[1]], um=[1, 0.5])
    coarse, fine = PairedTiles("a", "b", **SMALL | {"mpp": "um"}).fit_transform(X)["b"]
    assert np.array_equal(coarse.instances, fine.instances)


def test_a_dim_patient_is_scaled_like_the_others_and_loses_no_levels():
    levels = [SHG[:32, :32] * np.uint16(gain) for gain in (1, 16, 64, 257)]
    X = cohort(a=levels, b=[image.copy() for image in levels])
    for rows in (X, X[:1]):
        table = PairedTiles("a", "b", cache=False, **SMALL).fit_transform(rows)
        assert np.array_equal([bag.instances[0] for bag in table["b"]], levels[: len(rows)])


def test_white_or_a_declared_depth_sets_the_scale(tmp_path):
    field, path = np.full((32, 32), 819, np.uint16), tmp_path / "twelve.ome.tif"
    tpef, shg = bags(field, field.copy(), white=(819, 4095))
    assert (tpef.instances[0, 0, 0], shg.instances[0, 0, 0]) == (65535, 65535 / 5)
    tifffile.imwrite(path, field, metadata={"SignificantBits": 12})
    assert bags(field, path)[1].instances[0, 0, 0] == 65535 / 5
    assert bags(field, np.full((32, 32), 0.2))[1].instances[0, 0, 0] == 65535 / 5
    tifffile.imwrite(path, field * 6, metadata={"SignificantBits": 12})
    with pytest.raises(InputError, match=r"up to 4914.*white="):
        bags(field, path)


def test_an_encoder_gives_the_tiles_vectors():
    pytest.importorskip("timm")
    from radmil.nn.encoder_frozen import frozen_encoder

    encoder = {"test_resnet": {"weights": "random", "input_px": 32}}
    for tiles, vectors in zip(bags(TPEF, SHG), bags(TPEF, SHG, encoder=encoder), strict=True):
        np.testing.assert_allclose(vectors.instances, frozen_encoder(encoder)(tiles.instances))
        assert vectors.coords.equals(tiles.coords)


@pytest.mark.parametrize(
    ("shg", "settings", "message"),
    [
        (SHG[:, :60], {}, r"Patient 0: .*70 × 40.*60 × 40"),
        ([SHG, SHG], {}, "'a' lists 1 fields but 'b' lists 2"),
        (np.nan, {}, "'b' holds nan"),
        (SHG, {"mpp": None}, "pixel size"),
        (SHG, {"mpp": 0}, "mpp must be a positive"),
        (SHG, {"mpp": "um"}, "needs the column 'um'"),
        (SHG, {"channels": "green"}, "channels must"),
        (SHG, {"tile_px": 0}, "tile_px must"),
        (SHG.astype(float), {}, "up to 255.*white="),
        (SHG, {"white": -1}, "white must"),
        (SHG, {"project": "sum"}, "project must"),
    ],
)
def test_bad_input_is_named(shg, settings, message):
    with pytest.raises(InputError, match=message):
        bags(TPEF, shg, **settings)
