import numpy as np
import pandas as pd
import pytest
from sections import marker_result, write_pair

from napari_msdamil.cli import main
from napari_msdamil.storage.results.alignment import aligned_sections
from napari_msdamil.storage.results.result import load_result, result_path


@pytest.fixture
def run(monkeypatch):
    def call(*arguments):
        monkeypatch.setattr("sys.argv", ["msdamil", "compare", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code

    return call


def test_a_cohort_goes_on_after_a_failure(run, tmp_path):
    pair, results, out = write_pair(tmp_path), tmp_path / "results", tmp_path / "out"
    marker_result(pair).save(result_path(results, pair.he))
    (tmp_path / "broken.tif").write_text("no slide")
    (tmp_path / "cohort.csv").write_text("slide,patient,ihc_CD20,ihc_CD3\nhe0.tif,=1+1,ihc0.tif,broken.tif\n")
    assert run(tmp_path / "cohort.csv", "--out", out, "--result", results, "--threshold", 0.2) == 1
    table = pd.read_csv(out / "agreement.csv")
    assert list(table["map"][:3]) == ["attention 0.5 µm/px", "tumor mask", "nuclear density"]
    first, failed = table.iloc[0], table.iloc[3]
    assert (first.marker, first.patient, first.dab_threshold, first.cell) == ("CD20", "'=1+1", 0.2, 64)
    assert first.spearman > 0.9
    assert "broken.tif" in failed.status and np.isnan(failed.spearman)
    assert list(load_result(result_path(out, pair.he)).attention) == [0.5]
    assert aligned_sections(result_path(out, pair.he)) == {"CD20": pair.ihc}
    assert aligned_sections(result_path(results, pair.he)) == {}
    assert len(list(out.glob("*.ihc.png"))) == 1


def test_landmarks_are_kept_and_nothing_is_overwritten_unasked(run, tmp_path, capsys):
    pair, out, landmarks = write_pair(tmp_path, mpp=None), tmp_path / "out", tmp_path / "points.csv"
    points = pair.points[[0, 4, 25, 29]]
    np.savetxt(
        landmarks,
        np.hstack([points, pair.move(points)]),
        delimiter=",",
        header="he_x,he_y,ihc_x,ihc_y",
        comments="",
    )
    assert run(pair.he, pair.ihc, "--out", out, "--landmarks", landmarks) == 0
    assert run(pair.he, pair.ihc, "--out", out) == 2
    assert "already exists" in capsys.readouterr().err
    assert run(pair.he, pair.ihc, "--out", out, "--overwrite") == 0
    (out / "agreement.csv").unlink()  # as after a kill
    assert run(pair.he, pair.ihc, "--out", out) == 0
    row = pd.read_csv(out / "agreement.csv").iloc[0]
    assert (row.landmarks, row.unit, row.mirrored) == (4, "px", True)


def test_bad_input_writes_nothing(run, tmp_path, capsys):
    pair, out = write_pair(tmp_path), tmp_path / "out"
    (tmp_path / "plain.csv").write_text("slide\nhe0.tif\n")
    for arguments, words in (
        ([pair.he], "and its IHC sections"),
        ([pair.he, tmp_path / "gone.tif"], "gone.tif"),
        ([pair.he, pair.ihc, "--result", tmp_path], "holds no result"),
        ([pair.he, pair.ihc, "--threshold", 7], "threshold"),
        ([pair.he, pair.ihc, "--landmarks", tmp_path / "plain.csv"], "he_x"),
        ([tmp_path / "plain.csv"], "No case has an IHC"),
    ):
        assert run(*arguments, "--out", out) == 2
        assert words in capsys.readouterr().err
    assert not out.exists()
