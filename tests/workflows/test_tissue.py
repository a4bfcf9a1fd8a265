import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from toys import toy_slide

import napari_msdamil as msd
from napari_msdamil.workflows.tools import Tools

pytestmark = pytest.mark.usefixtures("toy_masks")


@pytest.fixture
def slide(tmp_path, monkeypatch):
    """A slide whose dotted quarter is not tissue in `without_dots`."""
    monkeypatch.setenv("MSDAMIL_DATA", str(tmp_path / "data"))
    return toy_slide(tmp_path / "a.tif", 30, dotted=True)


def without_dots(slide):
    mask = msd.tissue(slide)
    mask.values[:28, :28] = False
    return mask


def test_a_correction_is_used_by_all_analysis_and_by_copies(slide, toy_model, tmp_path, monkeypatch):
    before, mask = msd.predict(toy_model, slide), msd.segment(slide).values
    msd.correct_tissue(slide, without_dots(slide))
    monkeypatch.setenv("MSDAMIL_CACHE", str(tmp_path / "another cache"))
    after = msd.predict(toy_model, shutil.copy(slide, tmp_path / "copy.tif"))
    assert (before.prediction, after.prediction) == ("dotted", "plain")
    assert np.isnan(after.attention[0.5].values[:2, :2]).all() and "corrected" in " ".join(after.notes)
    assert (mask[:56, :56] > 0).mean() > 0.9 and not msd.segment(slide).values[:56, :56].any()
    training = Tools.load(toy_model.settings, msd.Progress()).survey(msd.Case(slide), msd.Progress())
    assert len(training.views["whole"][0]) == 12
    assert msd.tissue(slide, mpp=1).values[:60, :60].sum() == 60 * 60 - 56 * 56
    msd.reset_tissue(slide)
    assert msd.predict(toy_model, slide).probabilities == before.probabilities


def test_the_command_writes_takes_and_resets_a_mask(slide, toy_model, tmp_path, run):
    def prediction():
        assert run("predict", tmp_path / "model", slide, "--out", tmp_path / "out")[0] == 0
        return pd.read_csv(tmp_path / "out/predictions.csv").prediction.item()

    toy_model.save(tmp_path / "model")
    assert run("tissue", slide, "--out", tmp_path / "m.png") == (0, "0.201 mm² of tissue, as found.\n")
    assert prediction() == "dotted"
    pixels = np.array(Image.open(tmp_path / "m.png").convert("L"))
    pixels[:28, :28] = 0
    Image.fromarray(pixels.repeat(2, axis=0).repeat(2, axis=1)).save(tmp_path / "m.png")
    assert run("tissue", slide, "--use", tmp_path / "m.png") == (0, "0.151 mm² of tissue, corrected.\n")
    assert prediction() == "plain"
    for option in ("--use", "--out"):
        status, printed = run("tissue", slide, option, tmp_path / "m.png")
        assert status == 2 and "--overwrite" in printed
    assert run("tissue", slide, "--reset") == (0, "0.201 mm² of tissue, as found.\n")
