import pytest
from hypothesis import given
from hypothesis import strategies as st

import napari_msdamil as msd
from napari_msdamil.cohort.clinical import join_clinical
from napari_msdamil.cohort.columns import Choices
from napari_msdamil.cohort.inputs import with_choices
from napari_msdamil.core.progress import Note

GDC = "cases.submitter_id,demographic.gender,diagnoses.diagnosis_is_primary_disease,diagnoses.stage"
DIAGNOSES = [
    *("TCGA-AA-0001,male,false,I", "TCGA-AA-0001,male,true,III", "TCGA-AA-0001,male,True,'--"),
    *("TCGA-AA-0002,male,true,'--", "TCGA-AA-0002,male,false,II"),
    *("TCGA-AA-0003,female,false,IV", "TCGA-AA-0004,female,'--,II"),
]


def labels(folder, cases, rows, label, notes=None):
    (folder / "clinical.csv").write_text("\n".join(rows))
    cases = [case if isinstance(case, msd.Case) else msd.Case(f"{case}.svs") for case in cases]
    progress = msd.Progress(
        lambda event: notes is not None and isinstance(event, Note) and notes.append(event.text)
    )
    return [case.label for case in with_choices(cases, Choices(folder / "clinical.csv", label), progress)]


@given(st.permutations(DIAGNOSES))
def test_a_slide_gets_its_own_disease_in_any_order_of_the_rows(tmp_path_factory, rows):
    folder = tmp_path_factory.mktemp("gdc")
    slides = [f"TCGA-AA-{each}Z-00-DX1" for each in ("0001-01", "0002-01", "0003-01", "0004-01", "0001-05")]
    assert labels(folder, slides, [GDC, *rows], "stage") == ["III", None, None, "II", None]
    assert labels(folder, slides, [GDC, *rows], "gender") == ["male", "male", "female", "female", "male"]


def test_without_the_flag_the_class_of_tumor_decides(tmp_path):
    rows = ["patient,classification_of_tumor,stage", "a,Prior primary,I", "a,primary,", "a,recurrence,IV"]
    assert labels(tmp_path, ["a", "b"], [*rows, "b,metastasis,IV"], "stage") == [None, "IV"]


def test_a_barcode_names_its_sample(tmp_path):
    rows = ["PATIENT_ID,SAMPLE_ID,TMB", "TCGA-AA-0001,TCGA-AA-0001-01,NA", "TCGA-AA-0001,TCGA-AA-0001-06,9"]
    rows += ["TCGA-AA-0002,TCGA-AA-0002-06,7"]
    slides = [f"TCGA-AA-{each}Z-00-DX1" for each in ("0001-01", "0001-06", "0002-01")]
    notes = []
    assert labels(tmp_path, slides, rows, "TMB", notes) == [None, "9", None]
    assert "has only other samples in clinical.csv: 1 (TCGA-AA-0002-01Z-00-DX1.svs)" in notes[1]


def test_another_slide_names_its_sample_in_a_column_or_its_name_or_is_refused(tmp_path):
    rows = ["PATIENT_ID,SAMPLE_ID,MSI,SEX", "P1,P1-T1,,F", "P1,P1-T10,high,F"]

    def case(name, **columns):
        return msd.Case(f"{name}.svs", columns={"patient": "P1", **columns})

    assert labels(tmp_path, [case("P1-T1_HE"), case("P1-T10_HE")], rows, "MSI") == [None, "high"]
    named = [case("a", sample_id="p1-t10"), case("b", sample_id="P1-T1"), case("c", sample_id="P1-T2")]
    assert labels(tmp_path, named, rows, "MSI") == ["high", None, None]
    assert labels(tmp_path, [case("a")], rows, "SEX") == ["F"]
    with pytest.raises(msd.InputError, match=r"(?s)not stated ≠ high.*in a column sample_id"):
        labels(tmp_path, [case("a")], rows, "MSI")


def test_a_metastasis_fills_no_gap_where_samples_have_no_ids(tmp_path):
    with pytest.raises(msd.InputError, match="not stated ≠ high"):
        labels(tmp_path, ["a"], ["PATIENT_ID,SAMPLE_TYPE,MSI", "a,Primary,", "a,Metastasis,high"], "MSI")


def test_a_corrected_table_withdraws_a_value_with_na_but_not_with_an_empty_cell(tmp_path):
    (tmp_path / "new.csv").write_text("patient,stage\na,NA\nb,\n")
    cases = [msd.Case(f"{name}.svs", columns={"patient": name, "stage": "I"}) for name in "ab"]
    joined = join_clinical(cases, tmp_path / "new.csv", None, msd.Progress(), replaces=True)
    assert [case.columns["stage"] for case in joined] == ["NA", "I"]
