"""A study's one table."""

from dataclasses import replace

import pandas as pd
import pytest
from feature_files import lattice, vectors_at, write_trident
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import load_workbook
from project import write_table

import napari_msdamil as msd
from napari_msdamil.storage.table.column import typed

FORMULA = "=<b>$x$"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Sixteen slides as features. The first two are one patient's, and the last four were not trained on."""
    top = tmp_path_factory.mktemp("table")
    corners = lattice()[:8]
    rows = []
    for at in range(16):
        write_trident(top / f"s{at}.h5", corners, vectors_at(corners, at, dotted=at % 2))
        rows.append(f"s{at}.h5,{'ab'[at % 2]},{max(at, 1):03},{50 + at},{1 + at % 3},NA,{FORMULA}")
    header = f"slide,kind,patient,age,grade,m: prediction,{FORMULA}"
    study = msd.open_study(top / "study")
    cases = study.add(msd.read_cohort(write_table(top / "t.csv", header, *rows), label="kind"))
    model = msd.train(cases[:12], folds=3)
    msd.predict_many(model, cases[:15], study.results(study.add_model(model, "m")), out_of_fold=True)
    study.change_review(cases[2], lambda review: replace(review, corrected="b", note="=1+1"), "AB")
    study.change_review(cases[3], lambda review: replace(review, corrected="a", blind=True), "CD")
    return study


def test_a_row_has_the_clinical_columns_the_answer_and_the_readers(study):
    table = study.table()
    predicted = study.results("m").table()
    assert table["m: p_b"][:15].tolist() == predicted["p_b"].tolist()
    assert table["m: out_of_fold"].tolist() == [True] * 12 + [False] * 3 + [pd.NA]
    assert table["m: held_out"][:15].all()
    assert table["age"].tolist() == list(range(50, 66))
    assert table["patient"][:3].tolist() == ["001", "001", "002"]
    assert table["original m: prediction"].isna().all()
    read = table.loc[2:3, ["label", "kind", "given_label", "AB: label", "AB: note", "CD: label"]]
    assert read.fillna("").to_numpy().tolist() == [
        ["b", "b", "a", "b", "=1+1", ""],
        ["b", "b", "", "", "", "a"],
    ]


def test_a_patient_has_the_mean_of_measurements_and_the_model_s_own_answer(study):
    table = study.table(by="patient")
    assert table["m: p_b"][:14].tolist() == study.results("m").patients()["p_b"].tolist()
    first = table.loc[0, ["patient", "slides", "label", "age", "grade"]]
    assert first.tolist() == ["001", 2, "a ≠ b", 50.5, "1 ≠ 2"]
    with pytest.raises(msd.InputError, match="by case or by patient"):
        study.table(by="site")


def test_an_answer_is_no_longer_held_out_once_its_patient_is_in_two_folds(study):
    moved = study.cases[12]
    study.update([replace(moved, patient="005")])
    table = study.table()
    study.update([replace(study.cases[12], patient=moved.patient)])
    assert table.index[table["m: held_out"].eq(False).fillna(False)].tolist() == [12]


def test_the_command_writes_text_as_text_and_replaces_nothing(study, run, tmp_path):
    assert run("table", study.path, "--out", tmp_path / "t.xlsx")[0] == 0
    cells = [
        cell for row in load_workbook(tmp_path / "t.xlsx").active for cell in row if cell.value == FORMULA
    ]
    assert [cell.data_type for cell in cells] == ["s"] * 17
    assert run("table", study.path, "--out", tmp_path / "t.csv", "--by", "patient")[0] == 0
    assert pd.read_csv(tmp_path / "t.csv")[f"'{FORMULA}"].tolist() == [f"'{FORMULA}"] * 15
    assert "already exists" in run("table", study.path, "--out", tmp_path / "t.csv")[1]
    assert "is not a study" in run("table", tmp_path / "typo", "--out", tmp_path / "u.csv")[1]
    assert not (tmp_path / "typo").exists()


def test_an_empty_study_has_an_empty_table(tmp_path):
    study = msd.open_study(tmp_path / "study")
    assert study.table().shape == (0, 5)
    assert study.table(by="patient").columns.tolist() == ["patient", "slides", "label", "site", "mpp"]


@given(st.lists(st.none() | st.integers(-999, 999) | st.floats(-1e6, 1e6), min_size=1))
def test_numbers_are_read_as_written_unless_one_cell_is_text(values):
    cells = ["NA" if value is None else repr(value) for value in values]
    assert [None if pd.isna(each) else each for each in typed(cells)] == values
    assert typed([*cells, "007"]).iloc[-1] == "007"
