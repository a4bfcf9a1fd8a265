import gzip
import zipfile

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import napari_msdamil as msd
from napari_msdamil.cohort.conventions.numbers import plain_numbers
from napari_msdamil.cohort.sheet import read_records
from napari_msdamil.cohort.values import number, read_label


def values(cells, beside=()):
    plain = plain_numbers({0: cells, 1: beside}).get(0, cells)
    return [number(read_label(cell) or "") for cell in plain]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.250", "980", "12,5", "2.000", "NA"], [1250, 980, 12.5, 2000, None]),
        (["1.250", "12,5", "see 1.2"], [1250, 12.5, None]),
        (["1,250", "0.5"], [1250, 0.5]),
        (["1,250", "12,5", "1.250.000"], [1.25, 12.5, 1250000]),
        (["1.250", "0.125"], [1.25, 0.125]),
        (["1.250", "3.142"], [1.25, 3.142]),
        (["3.142", "7"], [3.142, 7]),
        (["1 250,5", "1'000"], [1250.5, 1000]),
        (["1.250", "980"], [None, 980]),
        (["1,250", "980"], [None, 980]),
        (["1.250", "12,5", "0.5"], [None, 12.5, 0.5]),
        (["0.23", "40%"], [None, 40]),
        (["0.5", "12", "40%"], [0.5, 12, 40]),
    ],
)
def test_a_column_explains_its_numbers_or_they_are_none(cells, expected):
    assert values(cells) == expected


def test_decimal_commas_elsewhere_in_the_table_raise_a_doubt_that_the_cell_shows():
    assert plain_numbers({0: ["1.251"], 1: ["0,5"]})[0] == ["1.251 (1251 or 1.251?)"]


@given(
    st.lists(st.tuples(st.integers(-(10**8), 10**8), st.integers(0, 4)), min_size=1, max_size=5),
    st.booleans(),
)
def test_no_style_gives_a_wrong_number_nor_does_reading_it_again(drawn, is_german):
    truths = [whole / 10**places for whole, places in drawn]
    cells = [f"{truth:,.{places}f}" for truth, (_, places) in zip(truths, drawn, strict=True)] + ["0.5"]
    cells = [cell.translate({44: 46, 46: 44}) if is_german else cell for cell in cells]
    assert values(cells) == pytest.approx([*truths, 0.5])
    assert values(plain_numbers({0: cells}).get(0, cells)) == pytest.approx([*truths, 0.5])


def test_a_workbook_is_read_as_it_is_shown(tmp_path):
    book = openpyxl.Workbook()
    for row in (["patient", "ki67", "size"], ["1.250", 0.07, 1.125], ["2,5", "23%", "12,5"], ["c", 23, 3]):
        book.active.append(row)
    book.active["B2"].number_format = "0%"
    book.active["B4"].number_format = '0"%"'
    book.save(tmp_path / "a.xlsx")
    rows = [list(row.cells.values()) for row in read_records(tmp_path / "a.xlsx", ["patient"])[1]]
    assert [(patient, number(ki67), number(size)) for patient, ki67, size in rows] == [
        ("1.250", 7, 1.125),
        ("2,5", 23, 12.5),
        ("c", 23, 3),
    ]


def test_a_zipped_table_opens_and_an_archive_of_several_says_so(tmp_path):
    (tmp_path / "a.svs").touch()
    text = "slide,label\na.svs,high\n"
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(text.encode()))
    with zipfile.ZipFile(tmp_path / "a.csv.zip", "w") as archive:
        archive.writestr("a.csv", text)
        archive.writestr("__MACOSX/._a.csv", "")
    for name in ("a.csv.gz", "a.csv.zip"):
        assert [(case.slide.name, case.label) for case in msd.read_cohort(tmp_path / name)] == [
            ("a.svs", "high")
        ]
    with zipfile.ZipFile(tmp_path / "a.csv.zip", "a") as archive:
        archive.writestr("b.csv", text)
    with pytest.raises(msd.InputError, match=r"a\.csv\.zip: .*holds 2 such files"):
        msd.read_cohort(tmp_path / "a.csv.zip")
