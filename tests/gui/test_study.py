"""A study is made in one window, which is killed. Moved with its slides, it opens whole in another."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.table import write_cohort
from napari_msdamil.core.maps import TUMOR
from napari_msdamil.gui.launch import PLUGIN
from napari_msdamil.gui.layers.slides import find_map
from napari_msdamil.gui.workspace import workspace_of
from napari_msdamil.slides.slide import open_slide
from napari_msdamil.workflows.predict.many import predict_many

FIRST_DAY = """
import json, sys
from pathlib import Path
import numpy as np, psutil
from qtpy.QtCore import QEventLoop, QTimer
from napari_msdamil.gui.common.worker import JobPanel
from napari_msdamil.gui.launch import open_viewer
from napari_msdamil.gui.workspace import workspace_of

folder = Path(sys.argv[1])
viewer = open_viewer(folder / "study")
workspace = workspace_of(viewer)
session, train, review, segment = workspace.session, workspace.train, workspace.review, workspace.segment

def settle():
    loop, panels = QEventLoop(), workspace.findChildren(JobPanel)
    timer = QTimer(interval=100, timeout=lambda: any(each.busy for each in panels) or loop.quit())
    timer.start()
    loop.exec()
    assert not any(errors := [each.error.text() for each in panels]), errors

def press(button):
    assert button.isEnabled()
    button.click()
    settle()

workspace.take([folder / "cohort.csv"])
settle()
quick = {"encoder": folder / "test_resnet.safetensors"}
quick |= {"folds": 2, "epochs": 1, "augment": 0, "normalise": False}
for name, value in quick.items():
    train.form.fields[name].value = value
for method in ("da-mil", "attention-mil"):
    train.form.fields["method"].value = method
    press(train.train_button)
    press(train.review_button)
workspace.models.rename("the second")
settle()
workspace.table.open(session.cases[1])
settle()
session.set_reader("Reviewer A", blind=False)
press(review.verdict.disagree)
review.verdict.label.setEditText("plain")
review.verdict.note.setPlainText("too few dots")
workspace.show_tab("Segment")
press(segment.brushes.buttons[1])
viewer.layers.selection.active.paint((30, 40), 1)
press(segment.tissue.remove_button)
viewer.layers.selection.active.data_setitem(tuple(np.mgrid[:28, :28].reshape(2, -1)), 0)
settle()
before = session.shown.result.probabilities
press(workspace.show_tab("Predict").predict_button)
assert session.shown.result.probabilities != before
results = {name: session.study.results(name) for name in session.study.models}
answers = {name: [each.result.probabilities for each in results[name]] for name in results}
(folder / "answers.json").write_text(json.dumps(answers))
psutil.Process().kill()
"""


def test_a_study_survives_a_kill_and_a_move_to_a_computer_that_knows_nothing(
    viewer, workspace, session, toy_cohort, tiny_encoder, tmp_path, monkeypatch, press, cells, qtbot
):
    (old := tmp_path / "old").mkdir()
    shutil.copy(tiny_encoder, old)
    (old / "slides").mkdir()
    cases = [replace(case, slide=shutil.copy(case.slide, old / "slides")) for case in toy_cohort[:8]]
    write_cohort(cases, old / "cohort.csv")
    own = {"MSDAMIL_DATA": str(tmp_path / "their data"), "NAPARI_CONFIG": str(tmp_path / "napari.yaml")}
    own["MSDAMIL_CACHE"] = str(tmp_path / "their cache")  # it notes where the copied encoder lies
    command = [sys.executable, "-c", FIRST_DAY, old]
    first_day = subprocess.run(command, capture_output=True, text=True, timeout=900, env=os.environ | own)
    assert (old / "answers.json").exists() and first_day.returncode != 0, first_day.stderr

    new = old.rename(tmp_path / "new")
    answers = json.loads((new / "answers.json").read_bytes())
    monkeypatch.setenv("MSDAMIL_CACHE", str(tmp_path / "empty cache"))
    viewer.open(new / "study", plugin=PLUGIN)
    assert (session.study.models, session.model) == (["da-mil", "the second"], "the second")
    assert session.slide.path == new / "slides" / "s1.tiff" and workspace.predict.isVisible()
    assert session.shown.result.probabilities == answers["the second"][1]
    assert workspace.train.form.settings().method == "attention-mil"
    workspace.table.toggle.click()
    assert cells("label")[1] == "plain*"
    verdict = workspace.review.verdict
    assert [each.agrees for each in verdict.entry.review.verdicts] == [False]
    assert "Reviewer A: " in verdict.about.text() and verdict.note.toPlainText() == ""
    session.set_reader("Reviewer A", blind=False)
    assert verdict.note.toPlainText() == "too few dots"
    press(workspace.show_tab("Segment").tissue.show_button, workspace.segment.tissue.jobs)
    tissue = find_map(viewer, session.slide, "tissue").data
    assert not tissue[:28, :28].any() and tissue[30:50, 30:50].all()
    assert find_map(viewer, session.slide, "strokes").data[30, 40] == TUMOR

    for name in answers:
        assert [each.result.probabilities for each in session.study.results(name)] == answers[name]
    for result in session.results.path.glob("*.zarr"):
        shutil.rmtree(result)  # or predicting again would find nothing to do
    review = workspace.show_tab("Review")
    qtbot.waitUntil(review.predict_button.isEnabled, timeout=20_000)
    press(review.predict_button, review.jobs)
    again = [list(each.result.probabilities.values()) for each in session.results]
    np.testing.assert_allclose(again, [list(each.values()) for each in answers["the second"]], atol=1e-6)

    elsewhere = (new / "slides").rename(tmp_path / "elsewhere")
    (elsewhere / "s1.tiff").rename(elsewhere / "renamed.tiff")
    workspace.studies.open(new / "study")
    qtbot.waitUntil(workspace.studies.locate_button.isVisible, timeout=20_000)
    assert workspace.studies.missing.text() == "Files are missing for 8 cases."
    monkeypatch.setattr("qtpy.QtWidgets.QFileDialog.getExistingDirectory", lambda *_: str(elsewhere))
    press(workspace.studies.locate_button, workspace.jobs)
    assert session.slide.path == elsewhere / "renamed.tiff" and len(session.cases) == 8
    assert verdict.note.toPlainText() == "too few dots"
    qtbot.waitUntil(lambda: not workspace.studies.locate_button.isVisible(), timeout=20_000)


def test_the_last_study_opens_again_unless_the_user_comes_with_another_slide(
    viewer, workspace, session, add_cases, pink_slide, qtbot, tmp_path
):
    def reopened():
        workspace_of(viewer).parentWidget().destroyOnClose()
        (workspace := workspace_of(viewer)).resume()
        qtbot.wait(10)
        return workspace.session

    workspace.studies.start(tmp_path / "study")
    (case,) = add_cases([Case(pink_slide(), "a", mpp=0.25)])
    session.show_case(case)
    again = reopened()
    assert (again.shown.case, again.slide.mpp, len(viewer.layers)) == (case, 0.25, 1)
    again.show(again.opened(open_slide(pink_slide("other.tif", shape=(300, 300)))))
    again = reopened()
    assert (again.study, again.slide.path.name) == (again.default, "other.tif")


def test_an_existing_model_and_its_results_join_a_study(
    workspace, session, toy_model, toy_cohort, tmp_path, qtbot
):
    toy_model.save(tmp_path / "mine")
    rows = predict_many(toy_model, toy_cohort[:1], tmp_path / "results")
    workspace.studies.start(tmp_path / "study")
    for add, folder in ((workspace.models.add_results, "results"), (workspace.models.add, "mine")):
        with qtbot.waitSignal(workspace.jobs.finished, timeout=60_000):
            add(tmp_path / folder)
    assert session.study.result_names == session.study.models == [session.model]
    session.show_case(session.cases[0])
    assert (session.shown.case.label, session.shown.result.prediction) == ("plain", rows["prediction"].item())
