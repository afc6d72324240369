import gzip

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from radmil import InputError, read_cohort
from radmil.io.table_output import write_table

CLEAN = """\
id,scan,age,psa,sex
007,img/a.nii.gz,61,4.5,Male
1.10,img/b.nii.gz,70,1200.25,Female
NA,img/c.nii.gz,55,,Male
"""


@pytest.fixture
def read(tmp_path):
    (tmp_path / "img").mkdir()
    for name in "abc":
        (tmp_path / f"img/{name}.nii.gz").touch()

    def read(text, **options):
        (tmp_path / "cohort.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_cohort(tmp_path / "cohort.csv", **options)

    return read


def test_ids_stay_text_and_paths_start_at_the_table(read, tmp_path):
    expected = pd.DataFrame(
        {
            "scan": [str(tmp_path / f"img/{name}.nii.gz") for name in "abc"],
            "age": [61, 70, 55],
            "psa": [4.5, 1200.25, np.nan],
            "sex": ["Male", "Female", "Male"],
        },
        pd.Index(["007", "1.10", "NA"], name="id"),
    )
    pd.testing.assert_frame_equal(read(CLEAN), expected)


SAVED_AS = {
    "semicolons": CLEAN.replace(",", ";").replace("4.5", "4,5").replace("1200.25", "1.200,25"),
    "tabs": CLEAN.replace(",", "\t"),
    "thousands": CLEAN.replace("1200.25", '"1,200.25"'),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("/", "\\").replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n,,,,\n\n"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "title": "sep=,\nProstate study, 2024\nExported:,2024-05-01\n\n" + CLEAN,
    "headings": ",Imaging,Patient,,\n" + CLEAN,
    "notes": CLEAN + "\nNOTES\nPSA: in ng/ml, at diagnosis\n",
    "footnote": CLEAN + "* not measured in one patient\n",
    "totals": CLEAN + "Total,,186,,\n",
    "spaces": CLEAN.replace(",", " , ").replace("Female", "Female\u00a0"),
    "letter case": CLEAN.replace("img/b.nii", "IMG/B.NII").replace(",,Male", ",,MALE"),
    "missing words": CLEAN.replace(",,", ",n/a,"),
    "kept as text": CLEAN.replace("007", '="007"'),
    "fenced": f"```csv\n{CLEAN}```\n",
    "typed loosely": CLEAN.replace("4.5", "\uff14\uff0e\uff15").replace(",,Male", ",,Male."),
    "pasted twice": CLEAN + CLEAN,
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_tables_as_people_save_them(read, way):
    pd.testing.assert_frame_equal(read(SAVED_AS[way]), read(CLEAN))


def test_other_formats(read, tmp_path):
    clean = read(CLEAN)
    relative = clean.assign(scan=[f"img\\{name}.nii.gz" for name in "abc"])
    relative.to_excel(tmp_path / "a.xlsx", startrow=2, startcol=1)
    relative.to_parquet(tmp_path / "a.parquet")
    relative.reset_index().to_parquet(tmp_path / "b.parquet")
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    for name in ("a.xlsx", "a.parquet", "b.parquet", "a.csv.gz"):
        pd.testing.assert_frame_equal(read_cohort(tmp_path / name), clean)
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-30])
        with pytest.raises(InputError, match="again"):
            read_cohort(tmp_path / name)


def test_numeric_ids_in_a_workbook_read_as_shown(tmp_path):
    book = openpyxl.Workbook()
    for row in [("id", "age"), (7, 50), (12.0, 60)]:
        book.active.append(row)
    book.active["A2"].number_format = "000"
    book.save(tmp_path / "a.xlsx")
    assert list(read_cohort(tmp_path / "a.xlsx").index) == ["007", "12"]


def test_the_sarcoma_workbook_agrees_with_its_cohort(real_data):
    book = read_cohort(real_data / "sarcoma/INFOclinical_STS.xlsx")
    cohort = read_cohort(real_data / "sarcoma/cohort.csv")
    assert len(book) == 51
    for theirs, ours in {"Age": "age", "Sex": "sex", "Grade": "grade"}.items():
        pd.testing.assert_series_equal(book[theirs], cohort[ours], check_names=False)
    assert book["Time – diagnosis to outcome (days)"].dtype == float


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("id,age\np1,50\np2,\n\np3\n", ["p1", "p2", "p3"]),
        ("id,age\np1,50\n\nextern-9,60\n", ["p1", "extern-9"]),
        ("id\np1\n\nanother one here\n", ["p1", "another one here"]),
        (",age\np1,50\np2,60\n", ["p1", "p2"]),
        ("id,0,1\np1,5,6\n", ["p1"]),
        ("id,sex,site\np1,,\np2,F,Leeds\n", ["p1", "p2"]),
        ('id,note\np1,"two\nlines"\np2,x\n', ["p1", "p2"]),
        ("id,age,note\np1,50,x\nVan der Berg,60\n", ["p1", "Van der Berg"]),
    ],
)
def test_no_patient_is_taken_for_a_title_or_a_note(read, text, ids):
    assert list(read(text).index) == ids


def test_ten_thousand_rows(read):
    rows = (f"{number:05d};img\\{'abc'[number % 3]}.nii.gz;{number},5" for number in range(10_000))
    cohort = read("\n".join(["id;scan;psa", *rows]))
    assert (cohort.index[7], cohort["scan"].nunique()) == ("00007", 3)
    np.testing.assert_array_equal(cohort["psa"], np.arange(10_000) + 0.5)


def test_words_codes_and_truth_values(read):
    cohort = read(
        "id,drug,gene,site,ok,er\n1,None,AA,01,TRUE,+\n2,x,Aa,02,false,-\n3,NA,aa,10,True,-"
    )
    assert cohort["drug"].tolist()[:2] == ["None", "x"]
    assert cohort["drug"].isna().tolist() == [False, False, True]
    assert cohort["gene"].tolist() == ["AA", "Aa", "aa"]
    assert cohort["site"].tolist() == ["01", "02", "10"]
    assert cohort["ok"].tolist() == [True, False, True]
    assert cohort["er"].tolist() == ["+", "-", "-"]


def test_folders_are_paths_but_classes_with_folders_are_not(read, tmp_path):
    for name in ("p1", "p2", "p3", "benign"):
        (tmp_path / name).mkdir()
    cohort = read("id,ct,grade\n1,p1,benign\n2,p2,benign\n3,p3,T1/T2\n")
    assert cohort["ct"].tolist() == [str(tmp_path / name) for name in ("p1", "p2", "p3")]
    assert cohort["grade"].tolist() == ["benign", "benign", "T1/T2"]


def test_a_patients_several_paths_become_a_list(read, tmp_path):
    a, b, c = (str(tmp_path / f"img/{name}.nii.gz") for name in "abc")
    rows = read("id,s,y\np2,img/a.nii.gz,1\np1,img/c.nii.gz,0\np2,img/b.nii.gz,1\n")
    assert rows.to_dict("index") == {"p2": {"s": [a, b], "y": 1}, "p1": {"s": c, "y": 0}}
    cells = read("id,s,y\np2,img/a.nii.gz; img/b.nii.gz,1\np1,img/c.nii.gz,0\n")
    pd.testing.assert_frame_equal(cells, rows)
    for suffix in ("csv", "xlsx", "parquet"):
        write_table(rows, tmp_path / f"again.{suffix}")
        pd.testing.assert_frame_equal(read_cohort(tmp_path / f"again.{suffix}"), rows)


def test_groups_are_the_second_index_level(read):
    cohort = read(
        "site,Lesion,y\nLeeds,a,1\n01,b,0\nleeds,c,1\n", id_column="lesion", group_column="site"
    )
    assert cohort.index.tolist() == [("a", "Leeds"), ("b", "01"), ("c", "Leeds")]
    assert cohort.groupby("site")["y"].sum().to_dict() == {"01": 0, "Leeds": 2}


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "is empty"),
        ("id,age\n", {}, "no patients"),
        ("id,y\np1,1\np2,0\np1,0\n", {}, r"Patient p1: rows 2 and 4 .* 'y' \(1 and 0\)"),
        ("id,y\np1,1\n,0\n", {}, "row 3: the ID"),
        ("id,y,z\np1,1,1\n\n,0,\n", {}, "row 4: the ID"),
        ("id,y\np1,1\nP1,0\n", {}, "letter case alone"),
        ("id,y,y\np1,1,2\n", {}, "several columns named y"),
        ("id,psa\np1,4,5\np2,3\np3,4\n", {}, "row 2: there are 3 values for 2"),
        ('id,a,b\np1,"x,1\np2,y,2\n', {}, "line 2: a quote opens"),
        ("p1,img/a.nii.gz\np2,img/b.nii.gz\n", {}, "no header"),
        ("p1,61,0\np2,70,1\n", {}, "no header"),
        ('id,v\np1,"1,234"\n', {}, "may be 1.234 or 1234"),
        ("id;v;w\np1;1.234;0,5\n", {}, "may be 1.234 or 1234"),
        ("id;days\np1;845\np2;1.792\n", {}, "may be 1.792 or 1792"),
        ("id,site\np1,Zürich\n".encode("cp1252"), {}, "Save it as 'CSV UTF-8'"),
        ("id,site\np1,a\n", {"group_column": "sites"}, "Did you mean 'site'"),
        ("id,site,y\np1,,1\n", {"group_column": "site"}, "row 2: the group"),
        ("id,site\np1,a\np1,b\n", {"group_column": "site"}, "disagree on 'site'"),
    ],
)
def test_tables_that_cannot_be_read_safely(read, text, options, message):
    with pytest.raises(InputError, match=message):
        read(text, **options)


@pytest.mark.parametrize("limit", ["MOST_CELLS", "MOST_BYTES"])
@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_limits(read, tmp_path, monkeypatch, limit, suffix):
    write_table(read(CLEAN), tmp_path / f"big.{suffix}")
    monkeypatch.setattr(f"radmil.io.table_input.{limit}", 10)
    with pytest.raises(InputError, match="the limit for a cohort table"):
        read_cohort(tmp_path / f"big.{suffix}")


@given(
    st.lists(
        st.text("ab01=+-@'\",;. é", min_size=1).map(str.strip).filter(bool), min_size=1, unique=True
    ),
    st.floats(allow_nan=False, allow_infinity=False, min_value=-1e14, max_value=1e14),
    st.sampled_from(["csv", "tsv", "xlsx", "parquet"]),
)
def test_written_tables_read_back(tmp_path_factory, ids, number, suffix):
    table = pd.DataFrame({"=risk": number, "n": range(len(ids))}, pd.Index(ids, name="id"))
    write_table(table, path := tmp_path_factory.getbasetemp() / f"table.{suffix}")
    pd.testing.assert_frame_equal(read_cohort(path), table, check_dtype=False, rtol=1e-14, atol=0)


@pytest.mark.parametrize("first", [0, 1])
def test_row_numbers_before_the_ids_are_passed_over(read, first):
    header, *rows = CLEAN.splitlines()
    numbered = [f",{header}", *(f"{n},{row}" for n, row in enumerate(rows, first))]
    pd.testing.assert_frame_equal(read("\n".join(numbered)), read(CLEAN))
    assert list(read(",age\n1,50\n2,60\n").index) == ["1", "2"]


def test_row_numbers_before_repeated_ids_need_a_choice(read):
    rows = "1,A,img/a.nii.gz\n2,A,img/b.nii.gz\n3,B,img/c.nii.gz\n"
    with pytest.raises(InputError, match="row numbers, and 'patient_id' repeats"):
        read(f",patient_id,scan\n{rows}")
    assert len(read(f",patient_id,scan\n{rows}", group_column="patient_id")) == 3
    assert len(read(f",case,scan\n{rows}")) == len(read(f",site_id,scan\n{rows}")) == 3
