import pytest
from qtpy.QtCore import Qt

from napari_msdamil.storage.study import open_study


@pytest.fixture
def panel(workspace, qtbot, toy_cohort, tmp_path):
    rows = [f"{case.slide},S{n},p{n // 2},{case.label}" for n, case in enumerate(toy_cohort)]
    (tmp_path / "slides.csv").write_text("\n".join(["slide,case_id,subject_id,label", *rows]))
    panel = workspace.train.cohort
    panel.add([tmp_path / "slides.csv"])
    qtbot.waitUntil(lambda: not panel.jobs.busy, timeout=60_000)
    return panel


def pick(qtbot, box, text):
    box.setCurrentIndex(box.findText(text) - 1)
    qtbot.keyClick(box, Qt.Key.Key_Down)


def test_from_two_tables_to_what_is_predicted(
    workspace, session, panel, qtbot, press, choose, tmp_path, monkeypatch
):
    def add_clinical(grade):
        rows = [f"S{n},{n * 5},{grade}{n % 3}" for n in range(1, 13)]
        (path := tmp_path / "clinical.csv").write_text("\n".join(["case_id,Ki67,grade", *rows]))
        monkeypatch.setattr("qtpy.QtWidgets.QFileDialog.getOpenFileName", lambda *_: (str(path), ""))
        with qtbot.waitSignal(panel.jobs.finished, timeout=60_000):
            choose(panel.columns.columns_button, "Add a clinical")

    add_clinical("G")
    assert "no slide: 1 (S12 in row 13)" in panel.jobs.message.text()
    assert "case_id and subject_id could each be the patient" in panel.columns.question.text()
    press(workspace.train.train_button)
    assert "Choose the column first" in workspace.train.jobs.error.text()
    choose(panel.columns.answer_button, "subject_id")
    assert panel.columns.question.text() == "" and panel.require()[3].patient == "p1"

    pick(qtbot, panel.columns.label, "Ki67")
    assert panel.counts.text().startswith("11 slides with a number. The median is 30.")
    (bars,) = panel.histogram.charts[0].lines
    assert (sum(bars.y), bars.x[0], bars.x[-1]) == (11, 5, 55)
    pick(qtbot, panel.columns.label, "grade")
    assert panel.counts.text().startswith("G0: 3 slides of 3 patients") and panel.histogram.isHidden()

    workspace.table.edits.enter(session.cases[:1], "label", "typed")
    panel.columns.choose("label", "label")
    panel.columns.choose("label", "grade")
    add_clinical("grade ")
    stored = open_study(session.study.path).cases
    assert [(case.label, case.patient) for case in stored[:3]] == [
        ("typed", "p0"),
        ("grade 1", "p0"),
        ("grade 2", "p1"),
    ]
