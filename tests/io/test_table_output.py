import openpyxl
import pandas as pd
import pytest

from radmil import InputError
from radmil.io.table_output import write_table

TABLE = pd.DataFrame(
    {"=a": pd.Categorical(["=1+1", "@x"]), "b": [-1.5, 2]}, pd.Index(["+1", "007"], name="-id")
)


def test_text_is_no_formula_in_a_csv_file(tmp_path):
    write_table(TABLE, tmp_path / "a.csv")
    lines = (tmp_path / "a.csv").read_text().splitlines()
    assert lines == ["'-id,'=a,b", "'+1,'=1+1,-1.5", "007,'@x,2.0"]


def test_text_is_no_formula_in_a_workbook(tmp_path):
    write_table(TABLE, tmp_path / "a.xlsx")
    rows = list(openpyxl.load_workbook(tmp_path / "a.xlsx").active.iter_rows())
    assert [cell.value for cell in rows[1]] == ["+1", "=1+1", -1.5]
    assert ["".join(cell.data_type for cell in row) for row in rows] == ["sss", "ssn", "ssn"]


@pytest.mark.parametrize(
    ("index", "header"),
    [
        (None, "site"),
        (["p1"], "id,site"),
        (pd.MultiIndex.from_tuples([("p1", "x")], names=["name", "site"]), "name,site"),
        (pd.Index(["p1"], name="site"), "site_,site"),
    ],
)
def test_the_index_is_written_unless_it_counts_rows(tmp_path, index, header):
    write_table(pd.DataFrame({"site": ["x"]}, index), tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text().splitlines()[0] == header


def test_a_failed_write_keeps_the_earlier_file(tmp_path, monkeypatch):
    def fill_disk(self, path, **options):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    (tmp_path / "a.csv").write_text("earlier")
    monkeypatch.setattr(pd.DataFrame, "to_csv", fill_disk)
    with pytest.raises(InputError, match="No space left"):
        write_table(TABLE, tmp_path / "a.csv")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]
