import numpy as np
from PIL import Image
from typer.testing import CliRunner

from napari_msdamil.cli import app
from napari_msdamil.storage.results.result import load_result, results_in


def test_the_demo_runs_twice_and_without_a_display_writes_a_picture(tmp_path, monkeypatch):
    monkeypatch.setattr("napari_msdamil.gui.launch.has_display", lambda: False)
    (tmp_path / "notes.txt").write_text("mine")
    scores = []
    for flags in (["--no-gui"], []):
        run = CliRunner().invoke(app, ["demo", "--out", str(tmp_path), *flags])
        assert run.exit_code == 0, run.output
        (result,) = map(load_result, results_in(tmp_path))
        scores.append(result.probabilities)
    assert scores[0] == scores[1]
    assert result.prediction == "carcinoma" and not result.trained_on and not result.unfamiliar
    assert "There is no display" in run.output
    assert np.asarray(Image.open(tmp_path / "synthetic-unseen.png")).std() > 30
    assert (tmp_path / "notes.txt").read_text() == "mine"
