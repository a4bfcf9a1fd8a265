from dataclasses import replace

import numpy as np
import pytest
from qtpy.QtCore import Qt

import napari_msdamil as msd
from napari_msdamil.gui.common.worker import JobPanel
from napari_msdamil.storage.patterns import kept_rules


@pytest.fixture
def settle(qtbot, viewer, workspace):
    def wait():
        panels = workspace.window().findChildren
        qtbot.wait(200)
        qtbot.waitUntil(lambda: not any(each.busy for each in panels(JobPanel)), timeout=120_000)
        assert [each.error.text() for each in panels(JobPanel) if each.error.text()] == []

    return wait


@pytest.fixture
def tab(workspace, session, add_cases, toy_cohort, toy_model):
    add_cases(toy_cohort)
    session.choose_model(session.library.add_model(toy_model))
    return workspace.patterns


def layer(viewer, role):
    return next((each for each in viewer.layers if each.name.startswith(role)), None)


def test_four_clicks_lead_from_train_to_a_model_without_the_artefact(
    viewer, workspace, session, add_cases, toy_cohort, quick_train, press, settle, qtbot, choose
):
    add_cases(toy_cohort)
    tab = workspace.patterns
    press((train := quick_train()).train_button, train.jobs)
    press(train.patterns_button, tab.jobs)
    assert tab.board.isVisible()
    qtbot.keyClicks(tab.home.names[0], "dots\r")
    press(tab.home.ignore_buttons[0])
    settle()
    page = tab.front
    assert page.summary.text().startswith("Left out: 24 patches, which is 12.5% of the tissue, in 6 of 12")
    page.reach.setValue(0)
    settle()
    assert page.summary.text().startswith("Left out: 12 patches")
    page.reach.setValue(60)
    press(page.train_button)
    settle()

    assert session.model == "ms-da-mil without dots"
    assert "Before: AUC 1.000" in tab.rules.figures.text()
    assert list(kept_rules(msd.open_study(session.library.path)).values()) == ["dots"]
    assert train.ignoring.text() == "Train and Evaluate leave out: dots."
    assert [len(each.grid) for each in tab.patterns.cohort.scans] == [16, 12] * 6

    session.show_case(session.cases[1])
    press(workspace.show_tab("Predict").predict_button, workspace.predict.jobs)
    assert np.argwhere(layer(viewer, "ignored tissue").data).tolist() == [[0, 0], [0, 1], [1, 0], [1, 1]]
    choose(tab.rules.drop_button, "1. dots")
    assert kept_rules(session.library) == {}
    assert train.ignoring.text() == ""


def test_a_picture_opens_its_place_and_a_click_finds_its_like(
    viewer, workspace, session, tab, press, settle, qtbot
):
    press(workspace.show_tab("Patterns").show_button)
    settle()
    example = tab.patterns[0].examples[0]
    press(tab.home.strips[0].tiles[0])
    settle()
    assert (session.slide.path, viewer.scene.camera.center[-2:]) == (example.slide, example.position)
    assert tab.board.isHidden()
    assert np.argwhere(layer(viewer, "patterns").data == 1).tolist() == [[0, 0], [0, 1], [1, 0], [1, 1]]

    other_window = msd.open_study(session.library.path)
    msd.patterns(other_window.model(session.model), other_window)[0].rename("<dots>", other_window)
    qtbot.waitUntil(lambda: "from &lt;dots&gt;" in tab.on_slide.terms.text())

    viewer.scene.camera.center = (390, 390)
    qtbot.mouseClick(tab.board.parentWidget(), Qt.MouseButton.LeftButton)
    assert tab.on_slide.place.centre == pytest.approx((390, 390), abs=3)
    press(tab.similar_button)
    settle()
    matches = tab.front.matches
    assert matches.wanted.position == (392, 392)
    assert len(tab.front.strips[1].tiles) == len(matches) == 36
    assert not any(each.label == "dotted" and max(each.position) < 224 for each in matches)

    session.cohort.update([replace(session.cases[0], site="B")])
    session.cases_edited()
    assert tab.patterns is None
    assert tab.board.isHidden()
    assert layer(viewer, "patterns") is None


def test_a_hot_spot_can_be_ignored_and_the_work_cancelled(viewer, workspace, session, tab, press, settle):
    press(workspace.show_tab("Patterns").show_button)
    press(tab.jobs.cancel_button, tab.jobs)
    assert (tab.patterns, tab.jobs.message.text()) == (None, "Cancelled.")

    session.show_case(session.cases[1])
    press(workspace.show_tab("Predict").predict_button)
    settle()
    spots = workspace.predict.inspector.gallery.list
    spots.setCurrentRow(0)
    spots.actions()[1].trigger()
    settle()
    assert tab.front.summary.text().startswith("Left out: 24 patches")
    press(tab.slide_button)
    assert layer(viewer, "ignored tissue").data.sum() == 4
    assert not layer(viewer, "attention").visible

    workspace.show_tab("Predict")
    assert [each.name.split()[0] for each in viewer.layers if each.visible] == ["s1", "attention"]
