from qtpy.QtWidgets import QMessageBox
from toys import toy_slide


def test_a_model_is_adapted_from_the_menu(
    workspace, session, toy_model, choose, qtbot, tmp_path, monkeypatch
):
    rows = [
        f"{toy_slide(tmp_path / f'{i}.tiff', 200 + i, i % 2)},{['plain', 'dotted'][i % 2]},p{i}"
        for i in range(4)
    ]
    (table := tmp_path / "north.csv").write_text("\n".join(["slide,label,patient", *rows]))
    monkeypatch.setattr("qtpy.QtWidgets.QFileDialog.getOpenFileName", lambda *_: (str(table), ""))
    session.choose_model(session.library.add_model(toy_model))
    choose(workspace.models.button, "Adapt")
    qtbot.waitUntil(lambda: not workspace.jobs.busy, timeout=300_000)
    assert "for north" in session.model, workspace.jobs.error.text()
    message = workspace.models.findChild(QMessageBox)
    assert "adapted to 4 patients" in message.text()
    message.close()
