import pandas as pd
import pytest
import SimpleITK as sitk

import radmil
from radmil.cli.main import main
from radmil.datasets import make_rectal_cohort

pytest.importorskip("monai")


def upscale(*args):
    with pytest.raises(SystemExit) as stop:
        main(["upscale", *map(str, args)])
    return stop.value.code


@pytest.fixture
def table(tmp_path):
    make_rectal_cohort(tmp_path / "data", 3)
    return tmp_path / "data" / "cohort.csv"


def test_writes_scans_scores_and_a_generator_to_use_again(table, tmp_path, capsys):
    out = tmp_path / "out"
    assert upscale(table, "-i", "t2,dwi", "-o", out, "--steps", 2) == 0
    assert "1 held-out" in capsys.readouterr().out
    cohort = radmil.read_cohort(out / "upscaled.csv")
    assert sitk.ReadImage(cohort["dwi"].iloc[0]).GetSize() == (96, 96, 14)
    assert sitk.ReadImage(cohort["mask"].iloc[0]).GetSize() == (48, 48, 14)
    quality = pd.read_csv(out / "quality.csv")
    assert quality["image"].tolist() == ["t2", "dwi"] and quality["patient"].nunique() == 1

    again = (table, "-i", "dwi", "-o", out, "--weights", out / "generator.safetensors")
    assert upscale(*again) == 1 and "--overwrite" in capsys.readouterr().err
    outline = out / "scans" / "dwi" / "outline_P001_x4.nii.gz"
    outline.write_text("a reader's work")
    before = (out / "scans" / "dwi" / "P001_x4.nii.gz").read_bytes()
    assert upscale(*again, "--overwrite") == 0
    assert outline.exists() and (out / "scans" / "dwi" / "P001_x4.nii.gz").read_bytes() == before


@pytest.mark.parametrize(
    ("args", "message"),
    [(["-i", "t3"], "'t3'"), (["-i", "t2", "--holdout", "1"], "--holdout"), (["-i", "age"], "P00")],
)
def test_bad_input_is_named(table, tmp_path, capsys, args, message):
    assert upscale(table, "-o", tmp_path / "out", *args) == 1
    assert message in capsys.readouterr().err


def test_results_are_not_upscaled_over_themselves(table, tmp_path, capsys):
    out = tmp_path / "out"
    settings = ("-i", "dwi", "-o", out, "--steps", 1, "--overwrite")
    assert upscale(table, *settings) == 0
    (out / "copy.csv").write_bytes((out / "upscaled.csv").read_bytes())
    for name in ("upscaled.csv", "copy.csv"):
        assert upscale(out / name, *settings) == 1
        assert "is an input" in capsys.readouterr().err
    assert sitk.ReadImage(out / "scans" / "dwi" / "P001_x4.nii.gz").GetSize() == (96, 96, 14)
