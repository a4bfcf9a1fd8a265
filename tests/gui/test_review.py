import re
import threading
import weakref
from dataclasses import replace

import dask
import pandas as pd
import pytest
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.table import write_cohort
from napari_msdamil.gui.common.table import Role
from napari_msdamil.gui.launch import dock
from napari_msdamil.gui.layers.slides import slide_of
from napari_msdamil.gui.review.rows import summary
from napari_msdamil.gui.review.worklist import WorklistPanel
from napari_msdamil.gui.workspace import workspace_of
from napari_msdamil.slides.slide import open_slide
from napari_msdamil.storage.results.entry import Entry
from napari_msdamil.storage.results.result import Result
from napari_msdamil.workflows.predict.many import predict_many

FIXED_POOLS = re.compile("zarr_io|asyncio_")


@pytest.fixture
def next_case(qtbot):
    """Press the key for the next case, and return its entry once it is open."""

    def step(review):
        before = review.verdict.entry
        review.window().activateWindow()
        review.worklist.table.setFocus()
        qtbot.waitUntil(review.worklist.table.hasFocus)
        qtbot.keyClick(review.worklist.table, Qt.Key.Key_J)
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
        qtbot.waitUntil(lambda: not (review.jobs.busy or review.reader.busy), timeout=300_000)
        assert [entry.result.out_of_fold for entry in review.worklist.model.rows] == [True] * 12

        first = next_case(review)
        assert (first.case.slide, first.label, first.result.prediction) == (mislabelled, "plain", "dotted")
        assert slide_of(viewer.layers[0]).path == mislabelled and "attention" in viewer.layers[1].name
        qtbot.keyClick(review.worklist.table, Qt.Key.Key_Y)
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
        qtbot.waitUntil(lambda: not review.reader.busy)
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
    qtbot.waitUntil(lambda: len(review.worklist.model.rows) == 4, timeout=20_000)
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


def test_5000_rows_sort_by_error_and_doubt_and_read_only_the_thumbnails_on_screen(
    qtbot, tmp_path, pink_slide, monkeypatch
):
    def entry(index):
        p = 0.3 + index / 10_000
        result = Result(slide="", fingerprint="", mpp=1, probabilities={"<b>a": p, "b": 1 - p})
        result.unfamiliar = index == 7
        result.ink, result.blur = 0.02, index / 10_000
        return Entry(Case(tmp_path / f"{index}.tif", "B", key=str(index)), tmp_path / str(index), result)

    read, slide = [], open_slide(pink_slide())
    monkeypatch.setattr(
        "napari_msdamil.gui.common.previews.open_slide",
        lambda path: read.append(threading.current_thread()) or slide,
    )
    qtbot.addWidget(panel := WorklistPanel())
    panel.show_entries([entry(index) for index in range(5000)])
    with qtbot.waitSignal(panel.model.thumbnails.arrived):
        panel.show()
    cell = panel.model.index(0, 0)
    assert [panel.model.index(0, at).data() for at in range(3)] == ["4999", "B\n→ <b>a", "80"]
    assert panel.model.index(0, 6).data() == "2%\n50%"
    assert "&lt;b&gt;a: 80.0%" in cell.data(Role.ToolTipRole)
    assert summary(panel.model.rows) == "5,000 slides, 3,000 unlike the label."
    qtbot.waitUntil(lambda: cell.data(Role.DecorationRole).pixelColor(36, 36).alpha() == 255)
    assert len(read) < 30 and threading.main_thread() not in read

    panel.table.selectRow(0)
    panel.table.sortByColumn(2, Qt.SortOrder.AscendingOrder)
    assert panel.current.case.slide.stem == panel.model.rows[-1].case.slide.stem == "4999"
    panel.order.setCurrentText("Doubt first")
    panel.order.activated.emit(1)
    assert [each.case.slide.stem for each in panel.model.rows[:2]] == ["7", "2000"]
