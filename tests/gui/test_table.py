"""The table in the canvas's place, and its plot."""

import threading
from dataclasses import replace

import pandas as pd
import pytest
from qtpy.QtCore import Qt

from napari_msdamil.cohort.case import Case
from napari_msdamil.gui.table.model import PICTURE, Role
from napari_msdamil.slides.slide import open_slide

ODD = "<b>$x$ & y"


@pytest.fixture
def filled(add_cases, cells, toy_cohort):
    """Twelve slides of six patients. The fourth slide has no age."""
    ages = [70, 9, 50, "NA", 61, 62, 63, 64, 65, 66, 67, 68]
    columns = [{"age": str(age), ODD: [ODD, "=1+1"][at // 6]} for at, age in enumerate(ages)]
    cases = [replace(case, patient=f"p{at // 2}", columns=columns[at]) for at, case in enumerate(toy_cohort)]
    cases = add_cases(cases)
    assert len(cells("slide")) == 12
    return cases


def type_filter(qtbot, table, text):
    table.filter.setText(text)
    qtbot.waitUntil(lambda: table.model.query == text)


def test_it_takes_the_canvas_while_that_is_empty_and_a_double_click_opens_a_slide(
    viewer, workspace, session, table, filled, qtbot
):
    assert table.isVisible() and table.board.size() == table.board.parent().size()
    assert table.board.parent().childAt(100, 200) is table.view.viewport()
    place = table.view.visualRect(table.model.index(3, table.model.names.index("slide"))).center()
    for click in (qtbot.mouseClick, qtbot.mouseDClick):
        click(table.view.viewport(), Qt.MouseButton.LeftButton, pos=place)
    assert session.shown.case == filled[3] and not table.isVisible()
    table.toggle.click()
    assert table.isVisible() and len(viewer.layers) == 1
    workspace.show_tab("Segment")
    assert not table.isVisible()
    viewer.layers.clear()
    qtbot.waitUntil(lambda: table.board.parent().childAt(100, 200) is table.view.viewport())
    viewer.add_points([[1, 1]])
    qtbot.waitUntil(lambda: not table.isVisible())


def test_it_sorts_and_filters_and_the_rows_on_view_or_selected_are_chosen(
    workspace, session, table, filled, cells, qtbot
):
    table.select([0, 1])
    table.view.sort_by(table.model.names.index("age"))
    assert cells("age")[:3] + cells("age")[-2:] == ["9", "50", "61", "70", ""]
    table.view.sort_by(table.model.names.index("age"))
    assert cells("age")[:1] + cells("age")[-2:] == ["70", "9", ""]
    assert table.selected_rows == [0, 10] and session.chosen_cases() == filled[:2]
    assert workspace.predict.rows_button.text() == "Predict 2 of 12 slides"
    table.view.sort_by(table.model.names.index("slide"))
    assert cells("slide") == [f"s{at}" for at in range(12)]
    table.select([5])
    assert session.chosen_cases() == filled
    for text, shown in {
        "AGE >= 66; label = plain": [0, 10],
        "age =": [3],
        "=1+": [*range(6, 12)],
        f"{ODD} != =1+1; dott": [1, 3, 5],
        "nothing like it": [],
    }.items():
        type_filter(qtbot, table, text)
        assert session.chosen_cases() == [filled[at] for at in shown]
    workspace.train.train_button.click()
    assert workspace.train.jobs.error.text() == "The table's filter shows no row."
    table.by_patient.setChecked(True)
    type_filter(qtbot, table, "age < 45")
    assert (cells("age"), cells("label"), session.chosen_cases()) == (
        ["39.5"],
        ["dotted ≠ plain"],
        filled[:2],
    )


def test_only_the_chosen_rows_are_predicted(
    workspace, session, table, filled, toy_model, cells, qtbot, press
):
    session.choose_model(session.study.add_model(toy_model, "m"))
    table.select([2, 3])
    workspace.show_tab("Predict")
    press(workspace.predict.rows_button, workspace.review.jobs)
    assert workspace.review.jobs.error.text() == ""
    assert [each.case.key for each in session.results if each.result] == [case.key for case in filled[2:4]]
    answers = dict(zip(cells("slide"), cells("m: prediction"), strict=True))
    assert {name: each for name, each in answers.items() if each} == {"s2": "plain", "s3": "dotted"}
    type_filter(qtbot, table, "prediction = dotted")
    assert cells("slide") == ["s3"]


def test_another_window_s_edit_arrives_without_closing_an_editor(session, table, filled, cells, qtbot):
    table.view.edit(index := table.model.index(0, table.model.names.index("label")))
    qtbot.keyClicks(editor := table.view.indexWidget(index), "half")
    type(session.cohort)(session.cohort.path).remove(filled[6:])
    session.catch_up()
    assert len(cells("slide")) == 12
    qtbot.keyClicks(editor, " typed")
    qtbot.keyClick(editor, Qt.Key.Key_Return)
    qtbot.waitUntil(lambda: cells("label") == ["half typed", *["dotted", "plain"] * 2, "dotted"])


def test_hidden_columns_stay_hidden_and_what_is_on_view_is_saved(
    workspace, session, table, filled, cells, choose, qtbot, tmp_path, monkeypatch
):
    table.columns.menu().aboutToShow.emit()
    for name in ("site", "mpp"):
        table.columns.list.findItems(name, Qt.MatchFlag.MatchExactly)[0].setCheckState(
            Qt.CheckState.Unchecked
        )
    session.open(session.cohort)
    assert cells(ODD)[0] == ODD and table.view.isColumnHidden(table.model.names.index("site"))
    assert "&lt;b&gt;" in table.model.index(0, table.model.names.index(ODD)).data(Role.ToolTipRole)
    type_filter(qtbot, table, "age = 68")
    monkeypatch.setattr("qtpy.QtWidgets.QFileDialog.getSaveFileName", lambda *_: (str(tmp_path / "t"), ""))
    with qtbot.waitSignal(table.jobs.finished):
        choose(table.save_button, "What is on view")
    saved = pd.read_csv(tmp_path / "t.csv").drop(columns="slide")
    assert saved.to_dict("records") == [{"patient": "p5", "label": "dotted", "age": 68, ODD: "'=1+1"}]


def test_the_plot_follows_the_filter_and_is_saved(table, filled, qtbot, press, tmp_path, monkeypatch):
    panel = table.plot
    press(table.plot_button)
    qtbot.waitUntil(lambda: panel.y.count() > 0)
    panel.y.setCurrentText("age")
    panel.x.setCurrentText(ODD)
    qtbot.waitUntil(lambda: not panel.busy, timeout=30_000)
    assert panel.plot.points["age"].tolist() == [39.5, 50, 61.5, 63.5, 65.5, 67.5]
    assert panel.text.text() == "No test, since it needs 10 patients." and not panel.chart.pixmap().isNull()
    type_filter(qtbot, table, "age > 62")
    qtbot.waitUntil(lambda: not panel.busy, timeout=30_000)
    assert panel.plot.points["age"].tolist() == [70, 63.5, 65.5, 67.5]
    monkeypatch.setattr("qtpy.QtWidgets.QFileDialog.getSaveFileName", lambda *_: (str(tmp_path / "p"), ""))
    press(panel.save_button, table.jobs)
    assert "&lt;b&gt;$x$ &amp; y" in (tmp_path / "p.svg").read_text()
    panel.x.setCurrentText("label")
    type_filter(qtbot, table, "age < 45; age > 50")
    qtbot.waitUntil(lambda: not panel.busy, timeout=30_000)
    assert panel.text.text() == "No patient is left to plot." and panel.chart.pixmap().isNull()


def test_of_2000_rows_only_the_thumbnails_on_screen_are_read(
    table, add_cases, cells, pink_slide, tmp_path, qtbot, monkeypatch
):
    read = []
    slide = open_slide(pink_slide())
    monkeypatch.setattr(
        "napari_msdamil.gui.common.previews.open_slide",
        lambda path: read.append(threading.current_thread()) or slide,
    )
    table.columns.choose(PICTURE, True)
    table.columns.choose("mpp", False)
    add_cases([Case(tmp_path / f"{at}.svs") for at in range(2000)])
    assert len(cells("slide")) == 2000
    qtbot.waitUntil(lambda: table.model.index(0, 0).data(Role.DecorationRole) is not None, timeout=20_000)
    assert len(read) < 50 and threading.main_thread() not in read
