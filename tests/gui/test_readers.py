"""Two workspaces on one study. One canvas is hidden, since two in a process disturb each other's OpenGL.

`benchmarks/robustness/writers.py` has two whole windows, in processes of their own.
"""

import numpy as np
import pytest
from qtpy.QtWidgets import QDialog

import napari_msdamil as msd
from napari_msdamil.core.maps import STROMA, TUMOR
from napari_msdamil.gui.common.controls import tip
from napari_msdamil.gui.layers.slides import find_map
from napari_msdamil.gui.table.model import Role
from napari_msdamil.gui.workspace import Workspace


@pytest.fixture
def windows(workspace, make_napari_viewer, toy_model, toy_cohort, tmp_path, qtbot):
    """Readers AB and CD, each on the first of three slides. The last has no prediction."""
    study = msd.open_study(tmp_path / "study")
    cases = study.add(toy_cohort[:3])
    msd.predict_many(toy_model, cases[:2], study.results(study.add_model(toy_model, "m")), out_of_fold=True)
    second = Workspace(make_napari_viewer())
    second.show()
    both = workspace, second
    for each, reader in zip(both, ("AB", "CD"), strict=True):
        each.studies.open(study.path)
        each.session.set_reader(reader, blind=False)
        each.session.show_case(cases[0])
        review = each.show_tab("Review")
        qtbot.waitUntil(lambda review=review: len(review.worklist.entries) == 3, timeout=20_000)
    yield both
    with qtbot.waitSignal(second.destroyed):  # before its viewer, as a docked one is
        second.deleteLater()


def give_label(verdict, label):
    verdict.label.setEditText(label)
    verdict.finish()


def test_a_blind_reader_sees_nothing_and_the_disagreement_is_settled_and_undone(windows, qtbot):
    one, two = windows
    study = one.session.study
    one.review.verdict.agree.click()
    qtbot.waitUntil(lambda: "AB: agrees" in two.review.verdict.about.text(), timeout=5000)
    two.review.verdict.agree.click()
    assert study.results("m").entry(study.cases[0]).verdicts == {"AB": True, "CD": True}

    two.review.readers.blind.click()
    rows = two.review.worklist.model
    shown = [
        rows.index(row, column).data(role)
        for row in range(3)
        for column in range(rows.columnCount())
        for role in (Role.DisplayRole, Role.ToolTipRole, Role.BackgroundRole)
    ]
    assert set(shown) == {None, *(text for name in ("s0", "s1", "s2") for text in (name, tip(name)))}
    assert len(two.session.viewer.layers) == 1 and not two.tabs.isTabEnabled(0)
    assert two.review.verdict.headline.text() == two.review.verdict.about.text() == ""
    give_label(two.review.verdict, "dotted")
    two.session.show_case(study.cases[2])
    give_label(two.review.verdict, "plain")
    assert [case.label for case in study.corrected_cases] == ["plain", "dotted", "plain"]
    assert study.review(study.cases[2], "CD").corrected == "plain"

    qtbot.waitUntil(lambda: "1 in dispute" in one.review.worklist.counts.text(), timeout=5000)
    one.review.readers.compare_button.click()
    dialog = one.review.findChild(QDialog)
    assert [dialog.slides.item(0, at).text() for at in range(4)] == ["s0.tiff", "plain", "plain", "dotted"]
    dialog.slides.selectRow(0)
    dialog.label.setCurrentText("dotted")
    dialog.settle_button.click()
    assert study.corrected_cases[0].label == "dotted"
    one.review.verdict.history_button.click()
    history = one.review.verdict.findChild(QDialog)
    history.table.selectRow(0)
    history.undo_button.click()
    assert study.corrected_cases[0].label == "plain"


def test_no_window_loses_the_other_s_strokes_tissue_or_label(windows, press, qtbot):
    study = windows[0].session.study
    layers = []
    for each in windows:
        segment = each.show_tab("Segment")
        press(segment.tissue.show_button, segment.tissue.jobs)
        segment.brushes.buttons[TUMOR].click()
        layers.append(
            [find_map(each.session.viewer, each.session.slide, role) for role in ("strokes", "tissue")]
        )
    windows[0].table.edits.enter([study.cases[0]], "label", "typed")
    windows[1].table.edits.enter([study.cases[0]], "site", "there")
    for (strokes, tissue), at, label in zip(layers, (10, 20), (TUMOR, STROMA), strict=True):
        strokes.data_setitem(tuple(np.array([[at], [at]])), label)
        tissue.data_setitem(tuple(np.array([[at], [at]])), 0)
    for strokes, tissue in layers:
        qtbot.waitUntil(
            lambda s=strokes: s.data[[10, 20], [10, 20]].tolist() == [TUMOR, STROMA], timeout=5000
        )
        qtbot.waitUntil(lambda t=tissue: not t.data[[10, 20], [10, 20]].any(), timeout=5000)
    press(windows[1].show_tab("Predict").predict_button, windows[1].predict.jobs)
    case = study.cases[0]
    slide = study.open_slide(case)
    assert (case.label, case.site, study.strokes(slide).tolist()) == (
        "typed",
        "there",
        [[10, 10, TUMOR], [20, 20, STROMA]],
    )
    assert msd.tissue(slide).values[[10, 20, 30], [10, 20, 30]].tolist() == [False, False, True]

    one, two = windows
    assert one.models.combo.currentText() == "m · 12 slides, dotted, plain"
    for row in range(3):
        one.table.edits.enter([study.cases[row]], "patient", "the same")
    qtbot.waitUntil(lambda: "not held out" in two.models.warning.text(), timeout=10_000)
    assert two.session.shown.result.trained_on and not two.session.shown.result.held_out
    one.models.delete()
    qtbot.waitUntil(lambda: two.session.model is None and two.session.shown.result is None, timeout=5000)
    one.train.cohort.jobs.say("Of this study.")
    one.studies.start(study.path.with_name("next"))
    assert one.train.cohort.jobs.message.text() == ""


def test_a_result_from_elsewhere_stays_when_its_slide_joins_the_default_study(session, toy_model, toy_cohort):
    result = msd.predict(toy_model, slide := toy_cohort[0].open_slide())
    session.show_result(result, slide)
    assert session.require_case().result is result and session.default.cases == [session.shown.case]
