import shutil
from dataclasses import replace

from feature_files import lattice, vectors_at, write_trident

from napari_msdamil.cohort.table import write_cohort
from napari_msdamil.gui.common.library import recall
from napari_msdamil.gui.launch import dock
from napari_msdamil.gui.train.encoders import EncoderPicker
from napari_msdamil.workflows import encoders


def test_the_picker_shows_facts_and_times_and_sets_the_encoder(
    viewer, add_cases, toy_cohort, qtbot, monkeypatch
):
    monkeypatch.setattr(encoders, "_seconds_for_a_billion", lambda device, precision: 1.0)
    train = dock(viewer, "Train")
    add_cases(toy_cohort[:2])
    train.form.encoders_button.click()
    picker = train.findChild(EncoderPicker)
    qtbot.waitUntil(lambda: not picker.jobs.busy, timeout=60_000)
    items = map(picker.table.topLevelItem, range(picker.table.topLevelItemCount()))
    uni = next(item for item in items if item.text(0) == "uni")
    assert [uni.text(column) for column in (2, 4, 5, 7)] == ["1.2 GB", "CC-BY-NC-ND-4.0", "yes", "41 minutes"]
    picker.table.setCurrentItem(uni)
    picker.use_button.click()
    assert train.form.settings().encoder == "uni"


def test_train_without_the_slides_and_map_one_that_is_here(
    viewer, workspace, session, toy_cohort, tmp_path, qtbot, press
):
    corners = lattice(step=112, start=(20, 0))
    for seed, case in enumerate(toy_cohort):
        vectors = vectors_at(corners, seed, dotted=seed % 2)
        write_trident(tmp_path / "features" / f"{case.slide.stem}.h5", corners, vectors)
    cases = [replace(case, slide=tmp_path / case.slide.name) for case in toy_cohort[:10]]
    write_cohort(cases, tmp_path / "cohort.csv")
    train = dock(viewer, "Train")
    train.form.enter({"features": str(tmp_path / "features"), "folds": "2"})
    train.cohort.add([tmp_path / "cohort.csv"])
    qtbot.waitUntil(lambda: len(session.cases) == 10 and not train.cohort.jobs.busy, timeout=60_000)
    press(train.train_button, train.jobs)
    assert not train.jobs.error.text()
    assert session.study.model(session.model).encoder["name"].startswith("imported features: 16 from TRIDENT")
    assert "features" not in recall("settings", dict)

    viewer.open(shutil.copy(toy_cohort[11].slide, tmp_path), plugin="napari-msdamil")
    predict = dock(viewer, "Predict")
    press(predict.predict_button, predict.jobs)
    assert not predict.jobs.error.text()
    assert session.shown.result.prediction == "dotted"
    assert session.shown.result.attention[0.5].origin == (0, 10)
