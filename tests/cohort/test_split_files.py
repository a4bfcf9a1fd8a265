import numpy as np
import pandas as pd
import pytest
from feature_files import write_plain

import napari_msdamil as msd
from napari_msdamil.cohort.splits import given_folds
from napari_msdamil.cohort.table import write_cohort
from napari_msdamil.core.progress import Note

SLIDES = [f"s{number:02}" for number in range(24)]


@pytest.fixture
def table(tmp_path):
    for seed, name in enumerate(SLIDES):
        vectors = np.random.default_rng(seed).normal(size=(9, 8)) + seed % 2
        write_plain(tmp_path / f"{name}.h5", features=vectors)
    rows = {"slide": [f"{name}.h5" for name in SLIDES], "patient": [f"p{name}" for name in SLIDES]}
    pd.DataFrame(rows | {"label": ["a", "b"] * 12}).to_csv(tmp_path / "cohort.csv", index=False)
    return tmp_path / "cohort.csv"


def write_split(path, **sides):
    """As CLAM does: a list, a table of True and False, and counts."""
    path.parent.mkdir(exist_ok=True)
    pd.DataFrame({side: pd.Series(names) for side, names in sides.items()}).to_csv(path)
    every = [name for names in sides.values() for name in names]
    marks = {side: [name in names for name in every] for side, names in sides.items()}
    pd.DataFrame(marks, every).to_csv(path.with_stem(f"{path.stem}_bool"))
    path.with_stem(f"{path.stem}_descriptor").write_text(",train,val,test\na,1,2,3\n")
    return path


@pytest.mark.parametrize("name", ["splits_0.csv", "splits_0_bool.csv", "."])
def test_one_file_gives_its_sides_and_leaves_out_what_it_does_not_list(table, tmp_path, name):
    write_split(tmp_path / "clam/splits_0.csv", train=SLIDES[:12], val=SLIDES[12:16], test=SLIDES[16:22])
    notes = []
    progress = msd.Progress(lambda event: isinstance(event, Note) and notes.append(event.text))
    cases = msd.read_cohort(table, split=tmp_path / "clam" / name, progress=progress)
    assert [case.split for case in cases] == ["train"] * 12 + ["val"] * 4 + ["test"] * 6
    assert "does not list, left out: 2 (s22.h5, s23.h5)" in notes[0]


def test_patients_are_found_too_and_a_val_that_repeats_test_chooses_nothing(table, tmp_path):
    patients = [f"p{name}" for name in SLIDES]
    path = write_split(tmp_path / "splits_0.csv", train=patients[:18], val=patients[18:], test=patients[18:])
    assert [case.split for case in msd.read_cohort(table, split=path)] == ["train"] * 18 + ["test"] * 6


def test_a_folder_trains_on_each_files_own_sets_and_tests_a_patient_once(table, tmp_path):
    write_split(tmp_path / "clam/splits_2.csv", train=SLIDES[:12], val=SLIDES[12:16], test=SLIDES[16:])
    write_split(tmp_path / "clam/splits_10.csv", train=SLIDES[2:14], val=SLIDES[20:], test=SLIDES[14:20])
    first, second = given_folds(msd.read_cohort(table, split=tmp_path / "clam"), 0)
    assert (first.train.tolist(), first.validation.tolist()) == ([*range(12)], [*range(12, 16)])
    assert (second.train.tolist(), second.validation.tolist()) == ([*range(2, 14)], [*range(20, 24)])
    assert sorted([*first.test, *second.test]) == [*range(14, 24)]
    assert set(first.test) <= set(range(16, 24)) and set(second.test) <= set(range(14, 20))
    model = msd.train(table, split=tmp_path / "clam", epochs=1)
    assert model.held_out["patients"] == 10
    write_cohort(model.cohort, tmp_path / "again.csv")
    assert given_folds(msd.read_cohort(tmp_path / "again.csv"), 0)[1].test.tolist() == second.test.tolist()


def test_a_patients_slides_stay_together_in_each_file(table, tmp_path):
    table.write_text(table.read_text().replace("ps01", "ps00"))
    write_split(tmp_path / "clam/splits_0.csv", train=SLIDES[1:12], test=SLIDES[12:])
    write_split(tmp_path / "clam/splits_1.csv", train=SLIDES[12:], test=SLIDES[:1])
    splits = [case.split for case in msd.read_cohort(table, split=tmp_path / "clam")]
    assert splits[:3] == ["train test", "train test", "train unused"]
    write_split(tmp_path / "clam/splits_1.csv", train=SLIDES[1:], test=SLIDES[:1])
    with pytest.raises(
        msd.InputError, match=r"splits_1\.csv puts these patients on two sides:\n  ps00: test"
    ):
        msd.read_cohort(table, split=tmp_path / "clam")


def test_a_file_that_leaks_or_names_other_slides_is_refused(table, tmp_path):
    path = write_split(tmp_path / "splits_0.csv", train=SLIDES[:13], test=SLIDES[12:])
    with pytest.raises(msd.InputError, match=r"two sides:\n  s12: train and test"):
        msd.read_cohort(table, split=path)
    with pytest.raises(msd.InputError, match="lists none of these slides"):
        msd.read_cohort(table, split=write_split(path, train=["x"], test=["y"]))
