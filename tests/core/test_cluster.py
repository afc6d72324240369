"""A real Dask cluster on this computer gives the serial results, whatever befalls a worker."""

import os
import socket
import threading
import time

import numpy as np
import pandas as pd
import pytest
from joblib import Parallel, parallel_config
from sklearn.model_selection import GridSearchCV

import radmil
from radmil.cli.main import main
from radmil.core import cluster as clusters
from radmil.core.workers import delayed
from radmil.extractors import Extractor

distributed = pytest.importorskip("distributed")
FEATURES = {"featureClass": {"firstorder": None}, "setting": {"binCount": 8}}


@pytest.fixture(scope="module")
def client():
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False, "allowed_failures": 1},
            worker_dashboard_address="127.0.0.1:0",
        ) as local,
        distributed.Client(local, set_as_default=False) as connected,
    ):
        done = threading.Event()
        keeper = threading.Thread(target=replace_lost_workers, args=(local, connected, done))
        keeper.start()
        yield connected
        done.set()
        keeper.join()


def replace_lost_workers(local, client, done):
    """Dask gives up on a worker that is killed as it starts. A batch system would send another."""
    last_seen = time.monotonic()
    while not done.wait(1):
        if len(client.nthreads()) > 1:
            last_seen = time.monotonic()
        elif time.monotonic() - last_seen > 15:
            local.scale(len(local.worker_spec) + 1)
            last_seen = time.monotonic()


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    return folder, radmil.datasets.make_ring_cohort(folder, 16)


def reader(marker=None, deadly=None):
    """An extractor that kills its worker: once, when it creates `marker`, or on each `deadly`."""

    class Reader(Extractor):
        cache = False

        def extract(self, patient):
            if patient.name == deadly:
                time.sleep(1)  # until the worker has finished starting
                os._exit(1)
            if marker and patient.name == "P005" and not os.path.exists(marker):  # noqa: PTH110
                os.mkdir(marker)  # noqa: PTH102
                os._exit(1)
            return {"age": patient["age"], "process": os.getpid()}

    return Reader()


def test_extraction_folds_and_searches_equal_the_serial_ones(client, study, empty_cache):
    X, y = study[1], study[1]["invasion"]

    def results():
        step = radmil.create("radiomics", image="scan", rings_mm=[5], params=FEATURES, cache=False)
        model = radmil.make_pipeline(step, "mrmr", radmil.Signature("logistic", cv=2), "svm")
        table = step.fit_transform(X)
        search = GridSearchCV(model[1:], {"mrmr__k": [1, 3]}, cv=2, scoring="roc_auc")
        scores = search.fit(table, y).cv_results_["mean_test_score"]
        return table, radmil.evaluate(model, X, y, cv=2).predictions, pd.DataFrame(scores)

    with radmil.cluster(client):
        found = results()
        assert os.getpid() not in set(reader().fit_transform(X)["process"])
    for one, other in zip(found, results(), strict=True):
        pd.testing.assert_frame_equal(one, other, check_exact=True)


def test_the_command_line_takes_a_scheduler(client, study, tmp_path, monkeypatch, empty_cache):
    (study[0] / "small.yaml").write_text(
        "{cohort: cohort.csv, models: {m: [{radiomics: {image: scan, params: "
        "{featureClass: {firstorder: }}}}, svm]}}"
    )
    monkeypatch.chdir(tmp_path)
    with distributed.get_task_stream(client) as tasks, pytest.raises(SystemExit, match="0"):
        main(["extract", str(study[0] / "small.yaml"), "--scheduler", client.scheduler.address])
    assert len(tasks.data) == len(pd.read_csv("features/m.csv")) == 16
    assert len(list(empty_cache.rglob("*.entry"))) == 16  # not where the workers were started


def test_a_killed_worker_changes_no_result(client, study, tmp_path):
    X, y = study[1], study[1]["invasion"]
    marker = str(tmp_path / "fold")

    class Fragile(radmil.selection.Standardize):
        def fit(self, X, y=None):
            if not os.path.exists(marker) and len(X) < 16:  # noqa: PTH110
                os.makedirs(marker, exist_ok=True)  # noqa: PTH103
                os._exit(1)
            return super().fit(X, y)

    def predictions():
        step = reader(str(tmp_path / "patient"))
        model = radmil.make_pipeline(step, Fragile(), "logistic")
        model.steps.insert(1, ("age", radmil.create("clinical", columns=["age"])))
        return radmil.evaluate(model, X, y, cv=3).predictions

    with radmil.cluster(client):
        found = predictions()
    assert {"fold", "patient"} <= {path.name for path in tmp_path.iterdir()}
    pd.testing.assert_frame_equal(found, predictions(), check_exact=True)


def test_joblibs_own_backend_survives_a_killed_worker_too(client, study, tmp_path):
    client.wait_for_workers(2)  # with one, joblib would work in this process
    with client.as_current(), parallel_config("dask", client=client):
        table = reader(str(tmp_path / "patient")).fit_transform(study[1])
    assert (tmp_path / "patient").exists()
    np.testing.assert_array_equal(table["age"], study[1]["age"])


def test_a_patient_who_kills_every_worker_fails_alone(client, study):
    with radmil.cluster(client), pytest.raises(radmil.ExtractionError, match="died") as caught:
        reader(deadly="P002").fit_transform(study[1][:2])
    assert list(caught.value.failures) == ["P002"]


def test_a_workers_error_arrives_as_it_is(client):
    with radmil.cluster(client), pytest.raises(radmil.InputError, match="event"):
        Parallel()([delayed(radmil.survival)(["?"], [1])])


def test_a_cache_that_workers_cannot_see_is_refused(client, monkeypatch):
    monkeypatch.setattr(client, "run", lambda *call: {"tcp://worker": False})
    with pytest.raises(radmil.InputError, match="RADMIL_CACHE"), radmil.cluster(client):
        pass


def test_a_scheduler_that_is_not_there_is_named(tmp_path):
    import dask

    with socket.socket() as held, dask.config.set({"distributed.comm.timeouts.connect": 0.2}):
        held.bind(("127.0.0.1", 0))
        for place in (f"tcp://127.0.0.1:{held.getsockname()[1]}", tmp_path / "absent.json"):
            with pytest.raises(radmil.InputError, match="No Dask"), radmil.cluster(place):
                pass


def test_each_gpu_gets_a_worker_that_sees_it_alone(monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(clusters, "cpu_count", lambda: 6)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    with radmil.cluster("gpus") as client:
        assert sorted(client.run(os.getenv, "CUDA_VISIBLE_DEVICES").values()) == ["3", "5"]
        assert set(client.run(os.getenv, "OMP_NUM_THREADS").values()) == {"3"}
        assert client.scheduler.address.startswith("tls://127.0.0.1")


def test_workers_keep_to_their_share_of_threads():
    pytest.importorskip("cv2")

    def threads():
        import cv2
        import joblib
        import SimpleITK
        from threadpoolctl import threadpool_info

        itk = SimpleITK.ProcessObject.GetGlobalDefaultNumberOfThreads()
        pools = [pool["num_threads"] for pool in threadpool_info()]
        return {itk, cv2.getNumThreads(), joblib.cpu_count(only_physical_cores=True), *pools}

    with parallel_config("loky", inner_max_num_threads=1):
        assert Parallel(2)(delayed(threads)() for _ in range(2)) == [{1}, {1}]
