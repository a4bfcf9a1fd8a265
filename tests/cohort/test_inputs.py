import pytest

from napari_msdamil.cohort.inputs import gather, read_cohort
from napari_msdamil.core.errors import InputError


def test_subfolders_are_classes(tmp_path, touch):
    touch("FL/a.svs", "FL/._a.svs", "FL/notes.txt", "DLBCL/2024/a.SVS", "DLBCL/b.vms", "DLBCL/b_macro.jpg")
    (tmp_path / "FL/back").symlink_to(tmp_path)
    found = {case.slide.relative_to(tmp_path).as_posix(): case.label for case in read_cohort(tmp_path)}
    assert found == {"FL/a.svs": "FL", "DLBCL/2024/a.SVS": "DLBCL", "DLBCL/b.vms": "DLBCL"}


@pytest.mark.parametrize("names", [("slides/a.svs", "slides/b.svs"), ("a.svs", "x/b.svs", "y/c.svs")])
def test_other_folders_give_no_labels(tmp_path, touch, names):
    touch(*names)
    assert [case.label for case in gather([tmp_path])] == [None] * len(names)


def test_a_dicom_series_is_one_slide(data, tmp_path):
    cases = gather([data / "formats/dicom"])
    assert [(case.slide.parent.name[-4:], case.label) for case in cases] == [("jpeg", None), ("full", None)]
    (tmp_path / "t.csv").write_text(f"slide\n{cases[0].slide.parent}")
    assert read_cohort(tmp_path / "t.csv")[0].slide == cases[0].slide


def test_each_slide_comes_once_under_its_own_name(tmp_path, touch):
    touch("x/a.svs", "y/a.svs")
    (tmp_path / "x/t.csv").write_text("slide,mpp\na.svs,0.25")
    (tmp_path / "y/t.csv").write_text("slide\na.svs")
    cases = gather([tmp_path / "x/t.csv", tmp_path / "y/t.csv", tmp_path / "x/a.svs", tmp_path], mpp=0.5)
    assert [(case.name, case.mpp) for case in cases] == [
        (str(tmp_path / "x/a.svs"), 0.25),
        (str(tmp_path / "y/a.svs"), 0.5),
    ]


def test_missing_and_empty_inputs_are_named(tmp_path, touch):
    with pytest.raises(InputError, match=r"(?s)one\.svs.*two\.csv"):
        gather([tmp_path / "one.svs", tmp_path / "two.csv"])
    with pytest.raises(InputError, match="holds no slides"):
        gather([tmp_path])
    touch("old.xls")
    with pytest.raises(InputError, match=r"old\.xls.*saved as \.csv"):
        gather([tmp_path / "old.xls"])
