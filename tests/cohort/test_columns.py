import csv

import pytest

from napari_msdamil.cohort.columns import AmbiguousColumns, Choices
from napari_msdamil.cohort.inputs import gather, read_cohort
from napari_msdamil.cohort.names import look_alike, patient_key
from napari_msdamil.cohort.roles import assign, columns_taken
from napari_msdamil.cohort.table import write_cohort
from napari_msdamil.cohort.tcga import shortened
from napari_msdamil.cohort.values import number, read_label
from napari_msdamil.core.errors import InputError
from napari_msdamil.core.progress import Progress

UUIDS = [f"{n}a8cfc37-711c-4dcc-bbdb-c7e79f816c59" for n in range(4)]
BARCODES = [
    "TCGA-A1-0001-01Z-00-DX1",
    "TCGA-A1-0001-01Z-00-DX2",
    "TCGA-B2-0002-11A-01-TS1",
    "TCGA-B2-0003-01Z-00-DX1",
]


@pytest.fixture
def table(tmp_path, touch):
    touch("a.svs", "b.svs", "c.svs", "d.svs")

    def write(text, name="slides.csv"):
        (tmp_path / name).write_text(text, "utf-8")
        return tmp_path / name

    return write


@pytest.fixture
def gdc(tmp_path, touch):
    for folder, barcode in zip(UUIDS, BARCODES, strict=True):
        name = f"{barcode}.{folder.upper()}.svs"
        touch(f"gdc/{folder}/{name}", f"gdc/{folder}/logs/{name}.parcel")
    return tmp_path / "gdc"


def read_with_notes(path, **choices):
    notes = []
    cases = read_cohort(path, progress=Progress(lambda note: notes.append(note.text)), **choices)
    return cases, "\n".join(notes)


def test_stamps_two_tables_are_joined_and_what_matches_nothing_is_reported(table):
    slides = table("PATIENT,FILENAME\n12.0,a.h5\n12,b.h5\n007,c.h5\np4,d.h5")
    clinical = table("PATIENT;isMSIH;Age\n12;MSI;61\n7;MSS;70\nP4;MSS;", "clini.csv")
    cases, notes = read_with_notes(slides, clinical=clinical, label="ismsih")
    assert [(case.patient, case.label) for case in cases] == [
        ("12", "MSI"),
        ("12", "MSI"),
        ("007", None),
        ("p4", "MSS"),
    ]
    assert "no row in clini.csv: 1 (c.h5)" in notes and "no slide: 1 (7 in row 3)" in notes
    assert columns_taken(cases) == "Columns taken. label: isMSIH; patient: PATIENT; site: none."
    assert [case.label for case in assign(cases, Choices(label="Age"))] == ["61", "61", None, None]


def test_columns_that_group_the_slides_differently_are_asked_about(table):
    path = table("slide,case_id,subject_id\na,S1,p\nb,S2,p\nc,S3,q")
    with pytest.raises(AmbiguousColumns, match=r"case_id and subject_id.*--patient"):
        read_cohort(path)
    with pytest.raises(AmbiguousColumns):
        assign(gather([path]))
    assert [case.patient for case in read_cohort(path, patient="subject_id")] == ["p", "p", "q"]
    assert [case.patient for case in read_cohort(path, patient="none")] == [None] * 3


@pytest.mark.parametrize(
    ("text", "taken"),
    [
        ("slide,case_id,subject_id\na,S1,p\nb,S1,p\nc,S3,q", "case_id"),
        ("slide,case_id,subject_id\na,,p\nb,S1,p\nc,S3,q", "subject_id"),
        ("slide,case_id,patient\na,S1,p\nb,S2,p\nc,S3,q", "patient"),
    ],
)
def test_no_question_is_asked_where_no_choice_could_leak(table, text, taken):
    assert read_cohort(table(text))[0].roles["patient"] == taken


def test_a_patient_column_that_parts_what_another_joins_is_asked_about(table):
    with pytest.raises(AmbiguousColumns):
        read_cohort(table("slide,patient,subject_id\na,1,p\nb,2,p"))


def test_a_clinical_table_can_show_that_two_accessions_are_one_patient(table):
    slides = table("slide,case_id\na,1\nb,2\nc,3")
    clinical = table("subject_id,case_id,label\n3,1,x\n3,2,x\n1,3,y", "clinical.csv")
    with pytest.raises(AmbiguousColumns):
        read_cohort(slides, clinical=clinical)
    cases = read_cohort(slides, clinical=clinical, patient="subject_id")
    assert [(case.patient, case.label) for case in cases] == [("3", "x"), ("3", "x"), ("1", "y")]


def test_ids_that_are_one_that_look_alike_and_that_stay_apart(table, touch):
    ids = ["12", "12.0", "007", "7", "P-1", "p 1", "1-12", "11-2"]
    touch(*(f"{n}.svs" for n in range(len(ids))))
    cases = read_cohort(table("slide,patient\n" + "\n".join(f"{n},{each}" for n, each in enumerate(ids))))
    assert len(set(map(patient_key, cases))) == 7 and cases[0].patient == cases[1].patient
    assert [(one.patient, other.patient) for one, other in look_alike(cases)] == [("P-1", "p 1")]


def test_a_gdc_download_with_its_clinical_table(gdc, table):
    rows = [
        "cases.case_id\tcases.submitter_id\tdiagnoses.primary_diagnosis\ttreatments.type\tdemographic.vital_status",
        "u1\tTCGA-A1-0001\tAdenocarcinoma, NOS\tRadiation\tDead",
        "u1\tTCGA-A1-0001\tAdenocarcinoma, NOS\tDrug\t'--",
        "u2\tTCGA-B2-0002\tSquamous\tDrug\tAlive",
        "u3\tTCGA-B2-0003\t'--\t'--\tNot Reported",
    ]
    assert [case.label for case in read_cohort(gdc)] == [None] * 4
    clinical = table("\n".join(rows), "clinical.tsv")
    cases, notes = read_with_notes(gdc, clinical=clinical, label="primary_diagnosis", event="vital_status")
    assert [(case.patient, case.site, case.label, case.event) for case in cases] == [
        *[("TCGA-A1-0001", "A1", "Adenocarcinoma, NOS", True)] * 2,
        ("TCGA-B2-0002", "B2", "Squamous", False),
        ("TCGA-B2-0003", "B2", None, None),
    ]
    assert "not taken as slides: 4 (4 .parcel)" in notes
    assert BARCODES[2] in notes.split("normal tissue")[1]
    with pytest.raises(InputError, match="Radiation ≠ Drug, since the patient's rows"):
        read_cohort(gdc, clinical=clinical, label="treatments.type")


def test_slides_by_barcode_with_a_cbioportal_table(gdc, table):
    slides = table("slide_id\n" + "\n".join(BARCODES))
    rows = [
        "#Patient Identifier\tSubtype\tStatus",
        "#STRING\tSTRING\tSTRING",
        "PATIENT_ID\tSUBTYPE\tOS_STATUS",
        "TCGA-A1-0001\t[Not Available]\t1:DECEASED",
        "TCGA-B2-0003\tLUAD\t0:LIVING",
    ]
    cases = read_cohort(
        slides, clinical=table("\n".join(rows), "data.txt"), label="SUBTYPE", event="OS_STATUS"
    )
    assert [case.slide.parent.name for case in cases] == UUIDS
    assert [(case.label, case.event) for case in cases] == [
        *[(None, True)] * 2,
        (None, None),
        ("LUAD", False),
    ]
    assert cases[2].patient == "TCGA-B2-0002"


def test_a_barcode_shows_that_a_tables_patients_are_slides(gdc, table):
    with pytest.raises(AmbiguousColumns, match="case_id and TCGA patient"):
        read_cohort(table("slide_id,case_id\n" + "\n".join(f"{each},{each}" for each in BARCODES)))


def test_wrong_names_and_tables_that_match_nothing_say_what_there_is(table):
    slides = table("slide,patient,Grade\na,p,1")
    with pytest.raises(InputError, match=r"no column 'stage'.*slide, patient, Grade"):
        read_cohort(slides, label="stage")
    with pytest.raises(InputError, match=r"other\.csv: no row matches.*such as p, and case_id has x"):
        read_cohort(slides, clinical=table("case_id,label\nx,1", "other.csv"))


def test_saving_drops_no_column(table, tmp_path):
    slides = table("slide_id,case_id,label,Notes,roi,fold\na,p,old,=1+1,,1\nb,q,older,,,Fold 2")
    clinical = table("case_id,MSI,IHC_HER2,dead\np,high,3+,yes\nq,low,0,no", "clinical.csv")
    cases = read_cohort(slides, clinical=clinical, label="MSI", event="dead")
    write_cohort(cases, tmp_path / "saved.csv")
    first = next(csv.DictReader((tmp_path / "saved.csv").read_text().splitlines()))
    assert first == {
        **{"slide": "a.svs", "label": "high", "patient": "p", "event": "1", "split": "1", "slide_id": "a"},
        **{"case_id": "p", "original label": "old", "Notes": "'=1+1", "roi": "", "fold": "1", "MSI": "high"},
        **{"original IHC_HER2": "3+", "dead": "yes"},
    }
    again = read_cohort(tmp_path / "saved.csv")
    assert [(c.label, c.patient, c.event, c.split) for c in again] == [
        ("high", "p", True, "1"),
        ("low", "q", False, "2"),
    ]


def test_a_slide_with_features_may_be_absent(table, touch, tmp_path):
    touch("features/a.h5", "features/gone.h5")
    cases = read_cohort(table("FILENAME\na.h5\ngone.h5"))
    assert [(case.slide.name, case.features.name) for case in cases] == [
        ("a.svs", "a.h5"),
        ("gone", "gone.h5"),
    ]
    assert gather([table("slide\nabsent.svs")], need_slides=False)[0].slide == tmp_path / "absent.svs"


def test_a_tables_row_wins_over_the_bare_slide(table, tmp_path):
    path = table("slide,label\nb,x")
    for paths in ([tmp_path, path], [path, tmp_path / "b.svs"]):
        assert {case.slide.name: case.label for case in gather(paths)}["b.svs"] == "x"


def test_a_comma_that_may_part_thousands_is_not_guessed():
    cells = ["12,5 %", "0,125", "-1e2", "3,0", "1,234", "1,000", "inf"]
    assert [number(read_label(each)) for each in cells] == [12.5, 0.125, -100, 3, None, None, None]


def test_a_narrow_column_shows_what_tells_barcodes_apart():
    names = f"{BARCODES[1]}.{UUIDS[0]}.svs", "TCGA-A1-0001", "other.svs"
    assert [shortened(name) for name in names] == ["A1-0001-DX2", "A1-0001", "other.svs"]
