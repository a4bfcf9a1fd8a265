from dataclasses import replace

from qtpy.QtCore import Qt
from toys import toy_slide

from napari_msdamil.gui.header.validation import ValidateDialog, ValidationSummary


def test_a_model_is_validated_and_exported_from_the_menu(
    workspace, session, toy_model, toy_cohort, add_cases, choose, press, qtbot, tmp_path, monkeypatch
):
    slides = [toy_slide(tmp_path / f"{i}.tiff", 200 + i, i % 2) for i in range(3)]
    rows = [f"{slide},{['plain', 'dotted'][i % 2]},patient{i + 11},{i % 2}" for i, slide in enumerate(slides)]
    (table := tmp_path / "north.csv").write_text("\n".join(["slide,label,patient,<b>stage", *rows]))
    monkeypatch.setattr("qtpy.QtWidgets.QFileDialog.getOpenFileName", lambda *_: (str(table), ""))
    monkeypatch.setattr("qtpy.QtWidgets.QFileDialog.getExistingDirectory", lambda *_: str(tmp_path))
    monkeypatch.setattr("napari_msdamil.gui.header.models.reveal", (opened := []).append)
    cases = add_cases(toy_cohort)
    session.choose_model(session.library.add_model(toy_model))
    choose(workspace.models.button, "Validate")
    dialog = workspace.models.findChild(ValidateDialog)
    assert not dialog.study_button.isEnabled() and not dialog.start_button.isEnabled()

    press(dialog.table_button, dialog.jobs)
    dialog.against.item(0).setCheckState(Qt.CheckState.Checked)
    press(dialog.start_button, dialog.jobs)
    assert "patient11" in dialog.jobs.error.text() and not session.library.evaluations

    session.cohort.update([replace(cases[11], patient="someone else")])
    dialog.start()
    qtbot.waitUntil(lambda: bool(workspace.models.findChild(ValidationSummary)), timeout=300_000)
    summary = workspace.models.findChild(ValidationSummary)
    assert "Does the model add to <b>stage?" in summary.text.toPlainText()
    assert session.library.evaluations == [summary.report.parent] and len(session.cases) == 12

    press(summary.export_button, workspace.jobs)
    assert "external cohort (north): 3 slides" in opened[0].read_text()
    summary.close()
