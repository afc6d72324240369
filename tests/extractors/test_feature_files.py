import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import radmil
from radmil.extractors import FeatureFiles

h5py = pytest.importorskip("h5py")

FEATURES = np.arange(12, dtype=np.float16).reshape(3, 4)
GRID = np.array([[0, 0], [1, 0], [2, 3]])


def write(path, name="feats", features=FEATURES, coords=None, on_coords=(), **attributes):
    with h5py.File(path, "w") as file:
        file[name] = features
        file.attrs.update(attributes)
        if coords is not None:
            file.create_dataset("coords", data=coords).attrs.update(on_coords)
    return str(path)


def cohort_of(*cells):
    return pd.DataFrame({"file": list(cells)}, index=[f"P{n}" for n in range(len(cells))])


def bag_of(cell, **settings):
    return FeatureFiles("file", **settings).fit_transform(cohort_of(cell)).iat[0, 0]


LAYOUTS = {
    "hibrid": ({"coords": GRID * 224, "extractor": "uni"}, {}),
    "stamp 2.0": ({"coords": GRID * 256.0, "unit": "um", "tile_size": 256}, {}),
    "stamp 2": ({"coords": GRID * 256.0, "unit": "um", "tile_size_um": 256}, {"mpp": 9}),
    "clam": ({"name": "features", "coords": GRID * 512}, {"mpp": 0.5, "tile_um": 256}),
    "trident": (
        {"name": "features", "coords": GRID * 1024, "on_coords": {"patch_size_level0": 1024}},
        {"mpp": 0.25},
    ),
}


@pytest.mark.parametrize("writer", LAYOUTS)
def test_every_writer_gives_the_same_bag(tmp_path, writer):
    layout, settings = LAYOUTS[writer]
    bag = bag_of(write(tmp_path / "a.H5", **layout), **settings)
    np.testing.assert_array_equal(bag.instances, FEATURES)
    np.testing.assert_allclose(bag.coords[["x_um", "y_um"]], GRID * 256)
    assert bag.info == {"tile_um": 256}


@pytest.mark.parametrize("writer", ["clam", "trident"])
def test_a_pixel_size_is_never_guessed_and_may_come_from_a_column(tmp_path, writer):
    path = write(tmp_path / "a.h5", **LAYOUTS[writer][0])
    bag = bag_of(path)
    assert bag.coords[["x_um", "y_um"]].isna().all(axis=None)
    assert bag.info == {}
    given = FeatureFiles("file", mpp="mpp").fit_transform(cohort_of(path).assign(mpp=2.0))
    np.testing.assert_array_equal(given.iat[0, 0].coords["x_um"], 2 * bag.coords["x_px"])


def test_several_files_make_one_bag(tmp_path):
    torch = pytest.importorskip("torch")
    whole = np.arange(120, dtype="f").reshape(30, 4)
    np.save(tmp_path / "b.npy", whole[20:24].astype(">f4"))
    torch.save(torch.tensor(whole[24:]).bfloat16(), tmp_path / "c.pt")
    first = write(tmp_path / "a.h5", features=whole[:20])
    bag = bag_of([first, tmp_path / "b.npy", tmp_path / "c.pt"])
    assert bag.coords["slide"].tolist() == [0] * 20 + [1] * 4 + [2] * 6
    np.testing.assert_array_equal(bag.instances, whole)

    @given(st.lists(st.integers(-30, 29)))
    def any_rows_can_be_taken(rows):
        np.testing.assert_array_equal(bag.take(rows), whole[rows])

    any_rows_can_be_taken()


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ({"features": FEATURES[:0]}, "holds no tiles"),
        ({"features": FEATURES * np.array([[1], [np.nan], [1]])}, "NaN .* tiles 1"),
        ({"features": FEATURES[:, :2]}, "2 features"),
        ({"features": FEATURES[0]}, "one row a tile"),
        ({"name": "patches"}, "no dataset"),
        ({"coords": GRID[:2]}, "3 tiles but coords"),
    ],
)
@pytest.mark.parametrize("beside_a_good_file", [False, True])
def test_a_bad_file_is_named(tmp_path, layout, message, beside_a_good_file):
    good, bad = write(tmp_path / "good.h5"), write(tmp_path / "bad.h5", **layout)
    with pytest.raises(radmil.InputError, match=rf"P2.*bad\.h5.*{message}"):
        FeatureFiles("file").fit(cohort_of(good, good, [good, bad] if beside_a_good_file else bad))


@pytest.mark.parametrize(
    ("content", "message"), [(b"", "empty"), (b"text", "cannot be read"), (None, "does not exist")]
)
@pytest.mark.parametrize("suffix", ["h5", "npy"])
def test_a_damaged_file_is_named(tmp_path, suffix, content, message):
    path = tmp_path / f"a.{suffix}"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(radmil.InputError, match=f"P0.*{message}"):
        bag_of(path)


def test_pickled_objects_are_not_loaded(tmp_path):
    torch = pytest.importorskip("torch")
    torch.save(torch.nn.Linear(1, 1), tmp_path / "a.pt")
    np.save(tmp_path / "a.npy", np.array([[{}]]))
    for name in ("a.pt", "a.npy"):
        with pytest.raises(radmil.InputError, match="never loaded"):
            bag_of(tmp_path / name)


def test_training_does_not_hold_the_files(tmp_path):
    pytest.importorskip("torch")
    features = np.ones((500, 256), "f")
    cohort = cohort_of(*(write(tmp_path / f"{n}.h5", features=features + n) for n in range(60)))
    head = {"mil_classifier": {"epochs": 1, "max_instances": 16, "validation_instances": 16}}
    model, y = radmil.make_pipeline(FeatureFiles("file"), head), np.arange(60) % 2
    model.fit(cohort[:4], y[:4])  # imports are not to be counted
    tracemalloc.start()
    model.fit(cohort, y).predict(cohort)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60 * features.nbytes / 3


def made_by(path, **changes):
    facts = {"extractor": "uni", "unit": "um", "tile_size_um": 256.0, "stain": "none"} | changes
    write(path, coords=np.zeros((len(FEATURES), 2)), **facts)
    return path


@pytest.mark.parametrize(
    "change", [{"extractor": "conch"}, {"tile_size_um": 128.0}, {"stain": "macenko"}]
)
def test_files_of_one_width_but_made_differently_are_refused(tmp_path, change):
    usual, odd = made_by(tmp_path / "a.h5"), made_by(tmp_path / "odd.h5", **change)
    with pytest.raises(ValueError, match=r"other files is .*odd\.h5"):
        FeatureFiles("f").fit(pd.DataFrame({"f": [odd, usual, usual]}))
    fitted = FeatureFiles("f").fit(pd.DataFrame({"f": [usual]}))
    radmil.save(fitted, tmp_path / "model.radmil")
    new = pd.DataFrame({"f": [odd]})
    with pytest.raises(ValueError, match=r"training files is .*odd\.h5"):
        radmil.load(tmp_path / "model.radmil").transform(new)
    assert len(fitted.set_params(allow_mixed=True).transform(new)) == 1
    assert len(fitted.set_params(allow_mixed=False).fit_transform(new)) == 1


def test_releases_of_stamp_name_one_encoder_differently(tmp_path):
    files = [
        made_by(tmp_path / "a.h5"),
        made_by(tmp_path / "b.h5", extractor="mahmood-uni-02627079"),
    ]
    assert FeatureFiles("f").fit(pd.DataFrame({"f": files})).origin_["encoder"] == "uni"


def test_a_file_that_is_listed_twice_is_refused(tmp_path):
    path = write(tmp_path / "slide.h5")
    with pytest.raises(radmil.ExtractionError, match=r"(?s)P0.*slide\.h5' is listed twice"):
        bag_of([path, path])
