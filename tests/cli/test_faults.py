"""After each fault, the next run resumes and gives the tables of a run that had none."""

import errno
import gzip
import os
import resource
import shutil
import signal
from pathlib import Path

import psutil
import pytest

import radmil
from benchmarks.faults import finished_work, kill, start, tables_in, wait_for_work
from radmil.cli.main import main
from radmil.evaluation.result import Evaluation

STUDY = """\
cohort: cohort.csv
outcome: invasion
validation: {folds: 3}
baselines: false
models:
  one:
    - radiomics: {image: scan, rings_mm: [3], params: {featureClass: {firstorder: []}}}
    - logistic
"""
PATIENTS = 18


def call(command, study, folder, *more):
    """The command in this process, with a stand-in for the slow report. Gives its exit status."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as stopped:
        patch.setenv("RADMIL_CACHE", str(folder / "cache"))
        patch.setattr(Evaluation, "write_report", lambda self, path: path.write_text("report"))
        main([command, str(study), "-o", str(folder / "out"), "-j1", *more])
    return stopped.value.code


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    radmil.datasets.make_ring_cohort(folder, PATIENTS)
    (folder / "study.yaml").write_text(STUDY)
    return folder / "study.yaml"


@pytest.fixture(scope="module")
def unbroken(study):
    assert call("run", study, study.parent) == 0
    return tables_in(study.parent)


@pytest.fixture
def resumes(study, unbroken, tmp_path):
    def finish():
        assert "summary.csv" not in tables_in(tmp_path)
        kept = {p: n for p, n in finished_work(tmp_path).items() if p.suffix == ".entry"}
        assert call("run", study, tmp_path) == 0
        assert tables_in(tmp_path) == unbroken
        assert kept.items() <= finished_work(tmp_path).items()
        assert not list((tmp_path / "out").glob(".*"))

    return finish


@pytest.mark.parametrize("files", [3, PATIENTS + 3], ids=["extracting", "writing results"])
def test_a_kill(study, tmp_path, resumes, files):
    process = start("run", study, tmp_path, "-j1")
    wait_for_work(process, tmp_path, files)
    while files > PATIENTS and process.poll() is None and not any(tmp_path.glob("out/.p*/*.csv")):
        pass
    kill(process)
    assert process.returncode == -signal.SIGKILL
    resumes()


def test_ctrl_c(study, tmp_path, resumes):
    def listen():  # a test runner in the background ignores Ctrl-C, and so would its children
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    process = start("run", study, tmp_path, "-j2", preexec_fn=listen)
    wait_for_work(process, tmp_path, 3)
    said = kill(process, signal.SIGINT)
    assert process.returncode == 130 and "resumes" in said and "Traceback" not in said, said
    resumes()


def test_a_worker_that_dies_in_extraction_is_replaced(study, tmp_path):
    process = start("extract", study, tmp_path, "-j2")
    wait_for_work(process, tmp_path)
    children = psutil.Process(process.pid).children()
    next(child for child in children if "LokyProcess" in " ".join(child.cmdline())).kill()
    said = process.communicate()[1]
    assert process.returncode == 0, said
    assert call("extract", study, tmp_path / "unbroken") == 0
    assert tables_in(tmp_path) == tables_in(tmp_path / "unbroken")


def test_a_worker_that_dies_in_training(study, tmp_path, resumes, capsys):
    from joblib.externals.loky.process_executor import TerminatedWorkerError

    from radmil.evaluation.fitting import Trainer

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Trainer, "fit_fold", failing(Trainer.fit_fold, 2, TerminatedWorkerError()))
        assert call("run", study, tmp_path) == 1
    assert "A worker process died" in capsys.readouterr().err
    resumes()


def failing(function, at, error):
    calls = iter(range(10**6))

    def wrapped(*args, **options):
        if next(calls) == at:
            raise error
        return function(*args, **options)

    return wrapped


@pytest.mark.parametrize("at", [2, PATIENTS + 2, 2 * PATIENTS + 1, 2 * PATIENTS + 4])
def test_a_disk_that_fills_up(study, tmp_path, resumes, capsys, at):
    calls, sync = iter(range(10**6)), os.fsync

    def until_full(file):
        if next(calls) >= at:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        sync(file)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", until_full)
        assert call("run", study, tmp_path) == 1
    assert "No space left" in capsys.readouterr().err
    assert not list(tmp_path.rglob(".partial-*"))
    resumes()


def test_files_that_cannot_grow(study, tmp_path, resumes):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    process = start("run", study, tmp_path, "-j1", preexec_fn=limit)
    said = process.communicate()[1]
    assert process.returncode == 1 and "Make room" in said and "Traceback" not in said, said
    resumes()


def test_an_interruption_while_results_are_moved_in(study, tmp_path, resumes):
    move, stop = Path.replace, failing(Path.replace, 2, KeyboardInterrupt())

    def replace(file, final):
        return (stop if Path(final).parent == tmp_path / "out" else move)(file, final)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Path, "replace", replace)
        assert call("run", study, tmp_path) == 130
    assert len(list((tmp_path / "out").glob("[!.]*.*"))) == 2
    resumes()


def test_damaged_patients_checks_and_folds_are_done_again(study, unbroken, tmp_path):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shutil, "rmtree", lambda *args, **options: None)
        assert call("run", study, tmp_path) == 0
    for number, path in enumerate([*finished_work(tmp_path), *tmp_path.glob("cache/digests/*")]):
        content = path.read_bytes()
        if path.suffix == ".gz":  # stored plainly, so that a changed byte is a changed score
            content = gzip.compress(gzip.decompress(content), 0)
        path.write_bytes([content[:60], b"", content.replace(b"0", b"1", 3)][number % 3])
    assert call("run", study, tmp_path, "--overwrite") == 0
    assert tables_in(tmp_path) == unbroken


def test_two_runs_share_a_cache(study, tmp_path):
    (tmp_path / "other").mkdir()
    (tmp_path / "cache").mkdir()
    (tmp_path / "other" / "cache").symlink_to(tmp_path / "cache")
    runs = [start("extract", study, folder, "-j1") for folder in (tmp_path, tmp_path / "other")]
    assert [(run.communicate()[1], run.returncode) for run in runs] == [("", 0)] * 2
    assert call("extract", study, tmp_path / "alone") == 0
    assert tables_in(tmp_path) == tables_in(tmp_path / "other") == tables_in(tmp_path / "alone")
    assert len(list(tmp_path.glob("cache/features/*"))) == PATIENTS


def test_a_file_replaced_under_its_name_and_date(study, unbroken, tmp_path):
    copy = shutil.copytree(study.parent, tmp_path / "copy")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shutil, "rmtree", lambda *args, **options: None)  # the folds stay
        assert call("run", copy / "study.yaml", copy, "--overwrite") == 0
    radmil.datasets.make_ring_cohort(tmp_path / "new", 1, random_state=1)
    scan = copy / "scans" / "P001.nii.gz"
    before = scan.stat()
    scan.write_bytes((tmp_path / "new" / "scans" / scan.name).read_bytes())
    os.utime(scan, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert call("run", copy / "study.yaml", copy, "--overwrite") == 0
    assert call("run", copy / "study.yaml", tmp_path / "fresh") == 0
    assert tables_in(copy) == tables_in(tmp_path / "fresh") != unbroken


def test_check_lists_what_stops_a_run_before_any_extraction(study, tmp_path, capsys):
    copy = shutil.copytree(study.parent, tmp_path / "copy") / "study.yaml"
    assert call("check", copy, tmp_path) == 0
    shutil.copy(copy.parent / "scans/P001.nii.gz", copy.parent / "scans/P002.nii.gz")
    (copy.parent / "scans/P003_mask.nii.gz").unlink()
    for command in ("check", "run"):
        assert call(command, copy, tmp_path) == 1
        said = "".join(capsys.readouterr())
        assert "P001: scan: the same scan is also listed for P002" in said and "P003" in said
    assert not finished_work(tmp_path)
    assert (tmp_path / "out/contact_sheet.html").read_text(encoding="utf-8").count("<img") == 17
    assert tables_in(tmp_path)["problems.csv"].count(b"error,") == 3
    shutil.copy(study.parent / "scans/P003_mask.nii.gz", copy.parent / "scans")
    copy.write_text(f"{STUDY}allow_duplicates: true")
    assert call("run", copy, tmp_path) == 0


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("check gone.yaml", "gone.yaml"),
        ("check .", "'.'"),
        ("check junk", "junk"),
        ("check study.yaml -o junk", "cannot be written"),
        ("run study.yaml -j0", "--jobs"),
        ("run odd.yaml -j1", "in the model 'one'"),
        ("extract junk", "junk"),
        ("extract study.yaml -j1", "Patient P001"),
        ("predict junk cohort.csv", "junk"),
        ("predict out/models/one.radmil junk", "junk"),
        ("predict out/models/one.radmil cohort.csv -j1", "Patient P001"),
        ("upscale cohort.csv --images scna", "Did you mean 'scan'"),
        ("upscale cohort.csv --images scan --weights junk", "junk"),
        ("demo ring", "Did you mean 'rings'"),
        ("demo -o junk/below", "junk"),
        ("plugins selecter", "Did you mean 'selector'"),
        ("cache --claer", "--clear"),
    ],
)
def test_every_command_names_bad_input(
    study, unbroken, tmp_path, monkeypatch, capsys, line, message
):
    shutil.copytree(study.parent, tmp_path, dirs_exist_ok=True, ignore=lambda *_: ["scans"])
    (tmp_path / "junk").write_bytes(bytes(range(256)))
    odd = (
        STUDY.partition("    -")[0]
        + "    [{clinical: {columns: age}}, {logistic: {grid: {C: [a]}}}]"
    )
    (tmp_path / "odd.yaml").write_text(odd)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit) as stopped:
        main(line.split())
    said = capsys.readouterr().err
    assert stopped.value.code and message in said and "Traceback" not in said, said
