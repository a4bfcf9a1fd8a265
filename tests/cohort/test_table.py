import csv
import zipfile

import pytest
from openpyxl import Workbook, load_workbook

from napari_msdamil.cohort import sheet
from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.inputs import read_cohort
from napari_msdamil.cohort.table import write_cohort
from napari_msdamil.core.errors import InputError


@pytest.fixture
def read(tmp_path, touch):
    touch("slides/a.svs", "slides/b.ome.tif", "slides/007.SVS", "slides/TCGA-01.AB12.svs")

    def read_text(text, encoding="utf-8"):
        (tmp_path / "cohort.csv").write_bytes(text.encode(encoding))
        return read_cohort(tmp_path / "cohort.csv")

    return read_text


def refusal(read, *arguments):
    with pytest.raises(InputError) as caught:
        read(*arguments)
    assert "cohort." in str(caught.value)
    return str(caught.value)


def test_a_table_from_a_german_excel(read):
    cases = read(
        "\ufeffLymphome, Stand März;;;\r\n\r\n Slide ;LABEL;Patient ID;MPP (µm/px)\r\n"
        "slides\\a.svs;DLBCL;007;0,25\r\n;;;\r\nSlides\\B ;dlbcl ; NA;,5\r\n007;FL;7;\r\n"
    )
    assert [(case.slide.name, case.label, case.patient, case.mpp) for case in cases] == [
        ("a.svs", "DLBCL", "007", 0.25),
        ("b.ome.tif", "DLBCL", "NA", 0.5),
        ("007.SVS", "FL", "7", None),
    ]
    assert cases[0].name == "slides\\a.svs"


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(",case_id,slide_id,label\n0,p1,TCGA-01.AB12,tumor", id="CLAM"),
        pytest.param("patient,category,slide\np1,tumor,TCGA-01.AB12", id="Slideflow"),
        pytest.param("PATIENT,FILENAME,label\np1,TCGA-01.AB12.h5,tumor", id="STAMP"),
        pytest.param("Slides\nsep=|\nslide|label|patient\nTCGA-01.AB12.svs|tumor|p1", id="titles"),
    ],
)
def test_other_tools_columns(read, text):
    (case,) = read(text)
    assert (case.slide.name, case.label, case.patient) == ("TCGA-01.AB12.svs", "tumor", "p1")


def test_labels_may_be_numbers_or_absent(read):
    cases = read("slide,label\na,0\nb,1.0\n007,NA\nTCGA-01.AB12")
    assert [case.label for case in cases] == ["0", "1", None, None]


def test_the_commonest_spelling_names_a_class(read):
    cases = read("slide,label\na,ＦＬ\nb,fl\n007,FL.\nTCGA-01.AB12,fl")
    assert {case.label for case in cases} == {"fl"}


def test_optional_files(read, touch, tmp_path):
    touch("roi/a.geojson", "ihc/k.svs", "ihc/any.svs")
    first, second = read("slide,ROI,IHC_Ki67,ihc\na,roi\\a.geojson,k,ihc/any.svs\nb,,-,")
    assert first.roi == tmp_path / "roi/a.geojson"
    assert first.ihc == {"Ki67": tmp_path / "ihc/k.svs", "IHC": tmp_path / "ihc/any.svs"}
    assert (second.roi, second.ihc) == (None, {})


def test_all_faulty_rows_are_reported_together(read):
    message = refusal(
        read,
        "Title\nslide,label,mpp,mask\na,x\n\ngone.svs,x\nslides/a.svs,x\nA.svs,y\n"
        "b,x,0,5,1\n007,x,250\n,x\nTCGA-01.AB12,#REF!,,no.png",
    )
    assert [line.strip() for line in message.splitlines()[1:]] == [
        "row 5: there is no file gone.svs",
        "row 6: slides/a.svs is a duplicate of row 3",
        "row 7: A.svs has two labels: y here and x in row 3",
        "row 8: it has more cells than the header; put quotes around a value with a comma",
        "row 9: mpp is '250', and must be a number of µm/px from 0.05 to 20",
        "row 10: it names no slide",
        "row 11: label is #REF!, the result of a broken formula",
        "row 11: there is no file no.png (column mask)",
    ]


def test_a_long_table_without_any_slide_gets_one_line_of_advice(read):
    rows = "slide\n" + "".join(f"gone{n}.svs\n" for n in range(60))
    (line,) = refusal(read, rows).splitlines()
    assert "none of its 60 slides" in line and "gone0.svs" in line and "--features" in line
    assert "row 40: there is no file" in refusal(read, rows + "a.svs")


def test_a_name_that_fits_two_files_is_not_guessed(read, touch):
    touch("other/a.svs")
    assert "write the whole path" in refusal(read, "slide\na.svs")
    assert [case.slide.parent.name for case in read("slide\nother/a\nslides/a")] == ["other", "slides"]


def test_a_wrong_folder_is_not_replaced_by_another(read):
    assert "no file elsewhere/a.svs" in refusal(read, "slide\nelsewhere/a.svs")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no header"),
        ("name,label\na,x", "column named slide"),
        ("slide,label", "lists no slides"),
        ("slide,label,Label\na,x,y", "two columns are named label"),
        ("slide,class,diagnosis\na,x,y", "could each be the label"),
        ('slide,label,note\na,x,"open\nb,y,', "row 2: check its quotation marks"),
    ],
)
def test_unusable_tables_name_the_cause(read, text, cause):
    assert cause in refusal(read, text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_are_refused_with_the_fix(read, encoding):
    assert 'Save it as "CSV UTF-8"' in refusal(read, "slide,site\na,Köln", encoding)


def test_the_limit_on_rows(read, monkeypatch):
    monkeypatch.setattr(sheet, "MAX_ROWS", 2)
    assert len(read("slide\na\n\n\nb\n")) == 2
    assert "more than 2 rows" in refusal(read, "slide\na\nb\n007")


def test_a_workbook_is_read_as_excel_shows_it(tmp_path, touch):
    touch("12.svs", "a.svs")
    book = Workbook()
    book.active.append(["Notes on the study"])
    cells = book.create_sheet()
    for row in (["Cohort"], [], ["Slide", "Label", "Patient", "mpp"], [12, 1, 7, 0.25], ["a", 0.0, "NA"]):
        cells.append(row)
    cells["C4"].number_format = "000"
    book.save(tmp_path / "cohort.xlsx")
    assert [(c.slide.name, c.label, c.patient, c.mpp) for c in read_cohort(tmp_path / "cohort.xlsx")] == [
        ("12.svs", "1", "007", 0.25),
        ("a.svs", "0", "NA", None),
    ]


def test_a_workbook_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(sheet, "MAX_BYTES", 2**20)
    with zipfile.ZipFile(tmp_path / "cohort.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", " " * 2**21)
    assert "more than 1 MB" in refusal(read_cohort, tmp_path / "cohort.xlsx")


def test_written_text_stays_text(tmp_path):
    cases = [Case(tmp_path / "a.svs", "=1+1", "007", "-")]
    for name in ("t.csv", "t.xlsx"):
        write_cohort(cases, tmp_path / name)
    assert list(csv.reader((tmp_path / "t.csv").read_text().splitlines()))[1] == [
        "a.svs",
        "'=1+1",
        "007",
        "-",
    ]
    cell = load_workbook(tmp_path / "t.xlsx").active["B2"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")


def test_a_table_is_not_overwritten_unasked(tmp_path):
    (tmp_path / "t.csv").write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        write_cohort([Case(tmp_path / "a.svs")], tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text() == "mine"
