import pickle
import threading

import numpy as np
import pandas as pd
import pytest

pytest.importorskip("openslide")
pytest.importorskip("torch")

import h5py
import torch
from PIL import Image

import radmil
from radmil.core.errors import ExtractionError, InputError
from radmil.extractors import SlideTiles
from radmil.extractors.slide_export import export_features
from radmil.extractors.slide_tiles import thumbnail
from radmil.microscopy.macenko import fit_stains, normalise_stains
from radmil.microscopy.tile_stream import encode_tiles
from radmil.nn.encoder_frozen import frozen_encoder
from radmil.nn.encoder_network import build_network
from tests.slide_files import bag_of, speckle, write_svs

TINY = {"test_resnet": {"weights": "random", "input_px": 32}}


@pytest.fixture
def slides(tmp_path):
    return [
        write_svs(tmp_path / f"{seed}.svs", speckle(512, 256 * (seed + 1), seed))
        for seed in range(3)
    ]


@pytest.fixture
def tiled(monkeypatch):
    """The slides that get tiled."""
    names, tile = [], SlideTiles._tile

    def noting(self, row):
        names.append(row["slide"])
        return tile(self, row)

    monkeypatch.setattr(SlideTiles, "_tile", noting)
    return names


def test_repeated_ids_make_one_bag(tmp_path, slides):
    (tmp_path / "cohort.csv").write_text("id,slide\na,0.svs\nb,2.svs\na,1.svs\n")
    table = SlideTiles("slide").fit_transform(radmil.read_cohort(tmp_path / "cohort.csv"))
    bag = pickle.loads(pickle.dumps(table.loc["a", "slide"]))
    assert bag.coords["slide"].tolist() == [0, 0, 1, 1, 1, 1]
    assert bag.coords["x_um"].tolist() == [0, 0, 0, 256, 0, 256]
    assert (bag.info["tile_um"], bag.info["counts"]["kept"]) == (256, 6)
    expected = np.concatenate([bag_of(path).instances for path in slides[:2]])
    assert np.array_equal(bag.take([5, 0, 3, 0]), expected[[5, 0, 3, 0]])


def test_images_are_not_copied_into_the_cache(slides, empty_cache, tiled):
    before = bag_of(slides[2], cache=True).instances
    assert sum(path.stat().st_size for path in empty_cache.rglob("*.entry")) < 10_000
    moved = slides[2].rename(slides[2].with_name("moved.svs"))
    assert np.array_equal(bag_of(moved, cache=True).instances, before)
    assert len(tiled) == 1


@pytest.mark.parametrize("stain", [None, "macenko"])
def test_vectors_are_those_of_the_images(slides, stain):
    images, vectors = (bag_of(slides, encoder=encoder, stain=stain) for encoder in (None, TINY))
    assert vectors.coords.equals(images.coords)
    np.testing.assert_allclose(vectors.instances, frozen_encoder(TINY)(images.instances), atol=1e-5)


def test_stains_are_fitted_once_a_slide(slides):
    plain = bag_of(slides[1]).instances
    expected = [normalise_stains(tile, fit_stains(plain)) for tile in plain]
    assert np.abs(bag_of(slides[1], stain="macenko").instances.astype(int) - expected).max() <= 1


def test_reading_runs_one_batch_ahead_of_encoding():
    read, ahead = [], threading.Event()

    def tiles():
        for number in range(10):
            read.append(number)
            if number == 3:
                ahead.set()
            yield np.full(1, number)

    def encode(batch):
        assert ahead.wait(30)
        assert len(read) <= batch[-1, 0] + 3
        return batch

    assert encode_tiles(tiles(), encode, 2).ravel().tolist() == list(range(10))


def test_an_interrupted_patient_resumes_at_the_next_slide(slides, empty_cache, tiled, monkeypatch):
    tile = SlideTiles._tile

    def interrupted(self, row):
        if len(tiled) == 2:
            raise KeyboardInterrupt
        return tile(self, row)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(SlideTiles, "_tile", interrupted)
        bag_of(slides, encoder=TINY, cache=True)
    resumed = bag_of(slides, encoder=TINY, cache=True)
    assert tiled == list(map(str, slides))
    assert np.array_equal(resumed.instances, bag_of(slides, encoder=TINY).instances)


def test_pixel_size_from_a_number_or_a_column(tmp_path, slides):
    bare = write_svs(tmp_path / "bare.svs", speckle(512, 512), mpp=None)
    cohort = pd.DataFrame({"slide": [bare, slides[1]], "um": [2, np.nan]}, index=["a", "b"])
    with pytest.raises(ExtractionError, match=r"Patient a: .*bare.svs.*pixel size.*mpp="):
        SlideTiles("slide").transform(cohort)
    assert list(map(len, SlideTiles("slide", mpp="um").transform(cohort)["slide"])) == [16, 4]
    with pytest.warns(UserWarning, match="states 1 µm/px"):
        assert list(map(len, SlideTiles("slide", mpp=2).transform(cohort)["slide"])) == [16, 16]


def test_a_patient_fails_with_any_of_their_slides(tmp_path, slides):
    with pytest.raises(ExtractionError, match=r"Patient p1: The slide '.*absent.svs' is not a"):
        bag_of([slides[0], tmp_path / "absent.svs"])
    with pytest.raises(ExtractionError, match="not a path"):
        bag_of(np.nan)


@pytest.mark.parametrize(
    "settings", [{"tile_um": 0}, {"stain": "x"}, {"mpp": -1}, {"min_edges": 2}, {"tile_px": 9.5}]
)
def test_bad_settings_are_named(slides, settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        bag_of(slides[0], **settings)


def test_other_weights_are_noticed(tmp_path, slides):
    def save(seed):
        encoder = {"test_resnet": {"weights": "random", "random_state": seed}}
        torch.save(build_network(encoder).backbone.state_dict(), tmp_path / "w.pt")

    cohort = pd.DataFrame({"slide": slides[:1]})
    extractor = SlideTiles("slide", {"test_resnet": {"weights": tmp_path / "w.pt"}})
    save(1)
    first = extractor.fit_transform(cohort).iloc[0, 0].instances
    save(2)
    with pytest.raises(InputError, match="fitted with"):
        extractor.transform(cohort)
    assert not np.allclose(first, extractor.fit_transform(cohort).iloc[0, 0].instances)


def test_thumbnail_fades_what_was_not_kept(tmp_path):
    image = np.full((256, 512, 3), 155, np.uint8)
    image[:, :256] = speckle(256, 256)
    Image.fromarray(image).save(tmp_path / "a.png")
    picture = thumbnail(bag_of(tmp_path / "a.png", mpp=1))
    assert np.array_equal(picture[5:250, 5:250], image[5:250, 5:250])
    assert (picture[:, 260:] == 205).all()


def test_export_has_stamps_layout_and_reads_back(tmp_path, slides):
    (tmp_path / "other").mkdir()
    namesake = write_svs(tmp_path / "other/0.svs", speckle(256, 256))
    cohort = pd.DataFrame({"slide": [slides, namesake]}, index=["a", "../b"])
    files = export_features(SlideTiles("slide", TINY), cohort, tmp_path / "out")
    names = {path.name for path in (tmp_path / "out").glob("*.h5")}
    assert names == {"a_0.h5", "1.h5", "2.h5", "___b_0.h5"}
    assert (tmp_path / "out/thumbnails/1.jpg").exists()
    with h5py.File(tmp_path / "out/1.h5") as file:
        assert file["feats"].dtype == np.float16
        assert file["coords"][:].tolist() == [[0, 0], [256, 0], [0, 256], [256, 256]]
        assert [file.attrs[key] for key in ("unit", "tile_size_um", "tile_size_px")] == [
            "um",
            256,
            224,
        ]
    direct = bag_of(slides, encoder=TINY)
    read = radmil.extractors.FeatureFiles("features").fit_transform(files.to_frame()).iloc[0, 0]
    np.testing.assert_allclose(read.instances, direct.instances, rtol=1e-3, atol=1e-5)
    assert np.array_equal(read.coords[["slide", "x_um", "y_um"]], direct.coords)


def test_export_finishes_the_other_slides(tmp_path, slides):
    cohort = pd.DataFrame({"slide": [tmp_path / "absent.svs", None, slides[0]]}, index=[*"abc"])
    with pytest.raises(ExtractionError) as error:
        export_features(SlideTiles("slide", TINY), cohort, tmp_path / "out")
    assert list(error.value.failures) == ["a", "b"]
    assert [path.name for path in (tmp_path / "out").glob("*.h5")] == ["0.h5"]
