import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from toys import toy_slide

import napari_msdamil as msd
from napari_msdamil.cli.training import model_target
from napari_msdamil.cohort.table import write_cohort
from napari_msdamil.workflows.predict import many as predict_many


@pytest.fixture
def model(toy_model, tmp_path):
    toy_model.save(tmp_path / "model")
    return tmp_path / "model"


@pytest.fixture
def slides(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
    return [toy_slide(tmp_path / name / "same.tiff", 50 + i, dotted=i) for i, name in enumerate("ab")]


def test_train_prints_held_out_figures(run, toy_cohort, tiny_encoder, tmp_path):
    write_cohort(toy_cohort, tmp_path / "cohort.csv")
    options = ["--encoder", tiny_encoder, "--folds", 3, "--epochs", 4, "--augment", 0, "--no-normalise"]
    command = ["train", tmp_path / "cohort.csv", "--out", tmp_path / "model", "--scales", "10x", *options]
    status, text = run(*command, "--positive", "Dotted")
    assert status == 0 and "12 held-out patients" in text and "Precision 1.000" in text
    assert msd.load_model(tmp_path / "model").settings.scales == (1.0,)
    status, text = run(*command)
    assert status == 2 and "already exists" in text


def test_train_finds_an_unwritable_folder_before_it_trains(run, slides, tmp_path, monkeypatch):
    monkeypatch.setattr("napari_msdamil.workflows.train.model.train", None)
    status, text = run("train", slides[0], "--out", slides[1] / "below" / "model")
    assert status == 2 and "Nothing can be written" in text


def test_predict_goes_on_past_a_bad_slide(run, model, slides, tmp_path):
    (tmp_path / "bad.svs").write_text("not a slide")
    assert (
        run("predict", model, slides[0], tmp_path / "bad.svs", slides[1], "--out", tmp_path / "out")[0] == 1
    )
    table = pd.read_csv(tmp_path / "out" / "predictions.csv")
    assert table.prediction.fillna("").tolist() == ["plain", "", "dotted"]
    assert table.status[0] == "ok" and "bad.svs: cannot be read" in table.status[1]
    stored = {msd.load_result(path).prediction for path in (tmp_path / "out").glob("*.zarr")}
    assert stored == {"plain", "dotted"}


def test_a_rerun_keeps_earlier_rows_and_repeats_no_work(run, model, slides, tmp_path, monkeypatch):
    for slide in slides:
        assert run("predict", model, slide, "--out", tmp_path / "out")[0] == 0
    first = pd.read_csv(tmp_path / "out" / "predictions.csv")
    assert first.prediction.tolist() == ["plain", "dotted"]
    with monkeypatch.context() as patch:
        patch.delattr(predict_many, "predict")
        assert run("predict", model, *slides, "--out", tmp_path / "out")[0] == 0
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out" / "predictions.csv"), first)
    toy_slide(slides[0], 60, dotted=True)
    run("predict", model, *slides, "--out", tmp_path / "out")
    assert pd.read_csv(tmp_path / "out" / "predictions.csv").prediction.tolist() == ["dotted", "dotted"]


def test_another_models_results_are_not_overwritten_unasked(run, model, slides, tmp_path):
    msd.Result.of(msd.open_slide(slides[0]), model="another").save(tmp_path / "out" / "old.zarr")
    status, text = run("predict", model, slides[0], "--out", tmp_path / "out")
    assert status == 2 and "--overwrite" in text


def test_embed_counts_the_patches(run, slides, tiny_encoder):
    status, text = run("embed", *slides, "--encoder", tiny_encoder)
    assert status == 0 and "40 patches of 2 of 2 slides" in text


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("--scales=big", "scales must be"),
        ("--method=x", "method must be"),
        ("--device=tpu", "no device"),
        ("--encoder=x", "msdamil encoders"),
    ],
)
def test_bad_settings_exit_with_2(run, slides, option, words):
    status, text = run("embed", slides[0], option)
    assert status == 2 and words in text


def test_info_loads_neither_torch_nor_qt(slides):
    code = "from napari_msdamil.cli import *; app(standalone_mode=False)"
    code += "; print({'torch', 'qtpy'} & {*sys.modules})"
    printed = subprocess.check_output([sys.executable, "-c", code, "info", slides[0], "--json"], text=True)
    facts, _, loaded = printed.strip().rpartition("\n")
    assert loaded == "set()"
    assert [json.loads(facts)[name] for name in ("width", "height", "mpp")] == [1344, 896, 0.5]


def test_a_second_training_into_one_folder_waits_and_then_replaces_nothing(toy_model, tmp_path):
    waiting = threading.Event()

    def second():
        with model_target(tmp_path / "model", False, msd.Progress(lambda _: waiting.set())):
            pass

    with ThreadPoolExecutor(1) as pool:
        with model_target(tmp_path / "model", False, msd.Progress()):
            later = pool.submit(second)
            assert waiting.wait(60)
            toy_model.save(tmp_path / "model")
        assert "already exists" in str(later.exception(60))
