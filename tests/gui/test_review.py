import re
import threading
import weakref
from dataclasses import replace

import dask
import pandas as pd
import pytest
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication

from napari_msdamil.cohort.table import write_cohort
from napari_msdamil.gui.launch import dock
from napari_msdamil.gui.layers.slides import slide_of
from napari_msdamil.gui.workspace import workspace_of
from napari_msdamil.workflows.predict.many import predict_many

FIXED_POOLS = re.compile("zarr_io|asyncio_")


@pytest.fixture
def next_case(qtbot):
    """Press the key for the next case, and return its entry once it is open."""

    def step(review):
        before = review.verdict.entry
        review.window().activateWindow()
        qtbot.wait(1)
        view = next(each for each in review.table.views if each.isVisible())
        view.setFocus()
        qtbot.waitUntil(view.hasFocus)
        qtbot.keyClick(view, Qt.Key.Key_J)
        qtbot.waitUntil(lambda: review.verdict.entry not in (None, before), timeout=60_000)
        return review.verdict.entry

    return step


@pytest.fixture
def whole_job(viewer, quick_train, toy_cohort, tmp_path, qtbot, press, choose, next_case, monkeypatch):
    """Train, predict all, review, correct, retrain and export. As a function, it keeps no widget."""

    def do():
        train, mislabelled = quick_train(), toy_cohort[1].slide
        write_cohort(
            [toy_cohort[0], replace(toy_cohort[1], label="plain"), *toy_cohort[2:]], tmp_path / "c.csv"
        )
        monkeypatch.setattr(
            "qtpy.QtWidgets.QFileDialog.getOpenFileName", lambda *_: (str(tmp_path / "c.csv"), "")
        )
        choose(train.cohort.add_button, "A cohort table")
        qtbot.waitUntil(lambda: not train.cohort.jobs.busy, timeout=60_000)
        press(train.train_button, train.jobs)
        press(train.review_button)
        review = dock(viewer, "Review")
        qtbot.waitUntil(lambda: not (review.jobs.busy or review.table.reader.busy), timeout=300_000)
        assert [entry.result.out_of_fold for entry in review.worklist.entries] == [True] * 12

        first = next_case(review)
        assert (first.case.slide, first.label, first.result.prediction) == (mislabelled, "plain", "dotted")
        assert slide_of(viewer.layers[0]).path == mislabelled and "attention" in viewer.layers[1].name
        qtbot.keyClick(review.worklist.view, Qt.Key.Key_Y)
        review.verdict.label.lineEdit().selectAll()
        qtbot.keyClicks(review.verdict.label, "DOTTED")
        qtbot.keyClick(review.verdict.label, Qt.Key.Key_Return)
        qtbot.keyClicks(review.verdict.note, "=many dots")
        qtbot.waitUntil(lambda: review.verdict.entry.review.note == "=many dots")
        (saved,) = review.session.study.reviews(first.case)
        assert (saved.label, saved.corrected, saved.note) == ("plain", "dotted", "=many dots")
        assert saved.verdict_on(first.result) is True

        qtbot.waitUntil(review.retrain_button.isEnabled)
        press(review.retrain_button, review.jobs)
        qtbot.waitUntil(lambda: not train.figures.reader.busy, timeout=60_000)
        assert "1 label was corrected" in train.figures.warnings.text(), review.jobs.error.text()
        qtbot.waitUntil(lambda: not review.table.reader.busy)
        press(review.predict_button, review.jobs)
        qtbot.waitUntil(lambda: "agreed with an earlier model's dotted" in review.verdict.about.text())
        assert not review.verdict.agree.isChecked() and review.verdict.note.toPlainText() == "=many dots"

        qtbot.waitUntil(review.export_button.isEnabled)
        (out := tmp_path / "exported").mkdir()
        monkeypatch.setattr("qtpy.QtWidgets.QFileDialog.getExistingDirectory", lambda *_: str(out))
        with qtbot.waitSignal(review.jobs.finished, timeout=300_000):
            choose(review.export_button, "Tables")
        rows = pd.read_csv(next(out.rglob("reviews.csv"))).dropna(subset="corrected_label")
        assert rows["earlier_verdict"].item() == "agreed with an earlier model's dotted"
        assert rows[["label", "corrected_label", "note"]].values.tolist() == [
            ["plain", "dotted", "'=many dots"]
        ]

    return do


def test_from_an_empty_napari_to_the_export_with_nothing_left_behind(viewer, whole_job, qtbot):
    threads = set(threading.enumerate())
    with dask.config.set(scheduler="sync"):  # or its pool of threads would stay
        whole_job()
    workspace_of(viewer).parentWidget().destroyOnClose()

    def none_of_ours_is_left():
        assert [
            each.name for each in set(threading.enumerate()) - threads if not FIXED_POOLS.match(each.name)
        ] == []
        assert [each for each in QApplication.allWidgets() if "msdamil" in type(each).__module__] == []

    qtbot.waitUntil(none_of_ours_is_left)
    viewer.layers.clear()  # nothing that is gone still listens


def test_stepping_through_a_folder_lets_go_of_earlier_cases(
    viewer, toy_model, toy_cohort, tmp_path, qtbot, next_case
):
    predict_many(toy_model, toy_cohort[:4], tmp_path / "results")
    (workspace := workspace_of(viewer)).take([tmp_path / "results"])
    review = workspace.review
    qtbot.waitUntil(lambda: len(review.worklist.entries) == 4, timeout=20_000)
    slides, counts = [], set()
    for _ in range(3):
        entry = next_case(review)
        assert slide_of(viewer.layers[0]).path == entry.case.slide
        slides.append(weakref.ref(slide_of(viewer.layers[0]).pyramid))
        counts.add((len(viewer.layers), len(QApplication.allWidgets())))
    collect = workspace.layers.collector.collect
    qtbot.waitUntil(lambda: not collect() and [each() is None for each in slides] == [True, True, False])
    assert len(counts) == 1
    viewer.layers.clear()
    assert next_case(review).case.slide == slide_of(viewer.layers[0]).path
