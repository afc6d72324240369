import os
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import radmil
from radmil.extractors import Extractor

pytestmark = pytest.mark.usefixtures("empty_cache")
CALLS = []


class Length(Extractor):
    def __init__(self, column="file", scale=1, cache=True, n_jobs=None, on_error="raise"):
        self.column, self.scale = column, scale
        self.cache, self.n_jobs, self.on_error = cache, n_jobs, on_error

    def extract(self, patient):
        CALLS.append(patient)
        return {"length": len(Path(patient[self.column]).read_text()) * self.scale}


class Letters(Length):
    def extract(self, patient):
        codes = np.frombuffer(Path(patient[self.column]).read_bytes(), np.uint8)[:, None]
        coords = pd.DataFrame({"x_um": np.arange(len(codes)) / 2})
        return {"bag": radmil.Bag(codes, coords, {"tile_um": np.float32(2)}), "note": "text"}


@pytest.fixture
def cohort(tmp_path):
    CALLS.clear()
    for length in (1, 2, 3):
        (tmp_path / f"{length}.txt").write_text("x" * length)
    files = [str(tmp_path / f"{length}.txt") for length in (3, 1, 2)]
    return pd.DataFrame({"file": files, "label": [0, 1, 0]}, index=["007", "b", "a"])


def lengths(cohort, **options):
    return list(Length(**options).fit_transform(cohort)["length"])


def test_rows_keep_their_order_and_groups_and_labels_stay_unseen(cohort):
    grouped = cohort.assign(site=["x", "y", "x"]).set_index("site", append=True)
    extractor = Length(n_jobs=1)
    table = extractor.fit_transform(grouped, grouped["label"])
    assert table.index.equals(grouped.index)
    assert list(table["length"]) == [3, 1, 2]
    assert list(extractor.get_feature_names_out()) == ["length"]
    assert {tuple(patient.index) for patient in CALLS} == {("file",)}


def test_the_cache_follows_content_and_parameters_but_not_names(cohort, tmp_path):
    lengths(cohort)
    cohort.loc["a", "file"] = str(Path(cohort.loc["a", "file"]).rename(tmp_path / "moved.txt"))
    assert lengths(cohort, on_error="nan") == [3, 1, 2]
    assert len(CALLS) == 3
    Path(cohort.loc["b", "file"]).write_text("longer")
    assert lengths(cohort) == [3, 6, 2]
    assert len(CALLS) == 4
    assert lengths(cohort, scale=2) == [6, 12, 4]


def test_entries_are_private_and_optional(cohort, empty_cache):
    lengths(cohort, cache=False)
    assert not empty_cache.exists()
    lengths(cohort)
    assert [path.stat().st_mode & 0o777 for path in empty_cache.rglob("*.entry")] == [0o600] * 3


def test_an_edited_plugin_is_not_served_old_values(cohort):
    def plugin(body):
        namespace = {"Length": Length, "__name__": "script"}
        exec(f"class Mine(Length):\n def extract(self, patient): return {body}", namespace)
        return namespace["Mine"]()

    values = [plugin(f"{{'v': {value}}}").fit_transform(cohort).iloc[0, 0] for value in (1, 2)]
    assert values == [1, 2]


def test_any_damage_to_an_entry_is_repaired(cohort, empty_cache):
    lengths(cohort[:1])
    (entry,) = empty_cache.rglob("*.entry")
    whole = entry.read_bytes()
    for at in range(0, len(whole), 5):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :]):
            entry.write_bytes(damaged)
            assert lengths(cohort[:1]) == [3]


def test_failures_are_listed_together_and_the_rest_is_kept(cohort):
    broken = cohort.assign(file=["absent.txt", cohort.loc["b", "file"], "gone.txt"])
    with pytest.raises(
        radmil.ExtractionError, match=r"(?s)2 of 3.*007.*absent.*a: .*gone"
    ) as caught:
        lengths(broken)
    assert list(pickle.loads(pickle.dumps(caught.value)).failures) == ["007", "a"]
    CALLS.clear()
    assert lengths(cohort) == [3, 1, 2]
    assert [patient.name for patient in CALLS] == ["007", "a"]


def test_failed_patients_can_keep_a_row(cohort):
    cohort.loc["b", "file"] = "absent.txt"
    extractor = Length(on_error="nan")
    with pytest.warns(UserWarning, match="Patient b"):
        table = extractor.fit_transform(cohort)
    np.testing.assert_array_equal(table["length"], [3, np.nan, 2])
    assert "absent.txt" in extractor.errors_["b"]


def test_bags_come_back_from_the_cache_unloaded(cohort):
    table = clone(Letters(n_jobs=2)).fit_transform(cohort)
    bag = table.loc["007", "bag"]
    assert not isinstance(bag.source, np.ndarray)
    assert bag.take([2, 0]).tolist() == [[120], [120]]
    assert (list(bag.coords["x_um"]), bag.info) == ([0, 0.5, 1], {"tile_um": 2})
    assert list(table["note"]) == ["text"] * 3


class Fatal(Length):
    def extract(self, patient):
        if patient.name == "b":
            os._exit(1)
        return super().extract(patient)


def test_a_patient_who_kills_the_worker_is_named_and_the_rest_finish(cohort):
    with pytest.warns(UserWarning, match="Patient b: the process .* died"):
        table = Fatal(n_jobs=2, on_error="nan").fit_transform(cohort)
    np.testing.assert_array_equal(table["length"], [3, np.nan, 2])


def test_a_folder_counts_as_the_files_in_it(cohort, tmp_path):
    class Count(Length):
        def extract(self, patient):
            return {"files": len(list(Path(patient["file"]).iterdir()))}

    (series := tmp_path / "series").mkdir()
    for count in (1, 2):
        (series / f"{count}.dcm").write_text(str(count))
        assert Count().transform(cohort[:1].assign(file=str(series))).iloc[0, 0] == count


def test_the_least_recently_used_entries_go_when_the_cache_is_full(
    cohort, empty_cache, monkeypatch
):
    lengths(cohort[:2])
    entries = list(empty_cache.rglob("*.entry"))
    monkeypatch.setenv("RADMIL_CACHE_LIMIT_GB", str(2.5 * entries[0].stat().st_size / 1e9))
    for entry in entries:
        os.utime(entry, (0, 0))
    lengths(cohort.loc[["b", "a"]])
    CALLS.clear()
    lengths(cohort)
    assert [patient.name for patient in CALLS] == ["007"]


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (lambda patient: {}, "must give a dict"),
        (lambda patient: None, "must give a dict"),
        (lambda patient: {"vector": np.ones(3)}, "array for 'vector'"),
        (lambda patient: {"leak": patient["label"]}, "sees only the columns"),
    ],
)
def test_a_plugin_that_gives_no_features_is_told_so(cohort, monkeypatch, result, message):
    monkeypatch.setattr(Length, "extract", lambda self, patient: result(patient))
    with pytest.raises(radmil.ExtractionError, match=message):
        lengths(cohort, cache=False)


def test_a_misaligned_outcome_is_refused_before_any_work(cohort):
    with pytest.raises(radmil.InputError, match="index of y disagrees"):
        Length().fit(cohort, cohort["label"].sort_index())
    assert CALLS == []
