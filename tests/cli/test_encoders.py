from napari_msdamil.cohort.table import write_cohort
from napari_msdamil.encoding import listing
from napari_msdamil.workflows import encoders


def test_the_list_has_each_encoders_facts_and_its_time_for_a_cohort(run, toy_cohort, tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "is_here", lambda row: row.name == "phikon")
    monkeypatch.setattr(encoders, "_seconds_for_a_billion", lambda device, precision: 1.0)
    write_cohort(toy_cohort[:2], tmp_path / "cohort.csv")
    status, text = run("encoders", tmp_path / "cohort.csv", "--device", "cpu")
    lines = {line.split()[0]: " ".join(line.split()[1:]) for line in text.splitlines() if line.strip()}
    assert status == 0
    assert "Computing on the CPU." in text
    # Two slides of 16 + 4 patches, at 62 and 18 billion multiplications each.
    assert lines["uni"] == "H&E, 20x 1.2 GB 1024 CC-BY-NC-ND-4.0 yes no 41 minutes"
    assert lines["phikon"] == "H&E, 20x 344 MB 768 Owkin, non-commercial no yes 12 minutes"
