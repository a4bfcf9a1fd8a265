import json
import threading
from dataclasses import fields, replace

import numpy as np
import pytest
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QTextBrowser
from toys import toy_slide

from napari_msdamil.cohort.table import write_cohort
from napari_msdamil.core.progress import Progress
from napari_msdamil.gui.launch import dock
from napari_msdamil.gui.train.settings import SettingsForm
from napari_msdamil.gui.train.work import Draft
from napari_msdamil.methods.settings import Settings
from napari_msdamil.slides.slide import open_slide


@pytest.fixture
def train(quick_train):
    return quick_train()


def test_add_select_train_and_predict(
    viewer,
    workspace,
    session,
    train,
    toy_cohort,
    tmp_path,
    qtbot,
    press,
    choose,
    click_row,
    cells,
    monkeypatch,
):
    write_cohort(toy_cohort, table := tmp_path / "cohort.csv")
    unseen = toy_slide(tmp_path / "unseen.tif", 99, dotted=True)
    picked = iter([table, unseen])
    monkeypatch.setattr("qtpy.QtWidgets.QFileDialog.getOpenFileName", lambda *_: (str(next(picked)), ""))
    predict = dock(viewer, "Predict")
    dock(viewer, "Train")
    choose(train.cohort.add_button, "A cohort table")
    qtbot.waitUntil(lambda: not train.cohort.jobs.busy, timeout=60_000)
    assert len(cells("slide")) == 12
    click_row(workspace.table.view, 0)
    click_row(workspace.table.view, 9, Qt.KeyboardModifier.ShiftModifier)
    assert train.train_button.text() == "Train on 10 of 12 slides"
    assert train.cohort.counts.text() == "dotted: 5 slides of 5 patients\nplain: 5 slides of 5 patients"

    press(train.train_button, train.jobs)
    qtbot.waitUntil(lambda: not train.figures.reader.busy, timeout=60_000)
    assert "On 10 held-out patients" in train.figures.table.text(), train.jobs.error.text()
    trained_on = json.loads((session.study.model_folder(session.model) / "model.json").read_bytes())[
        "training"
    ]
    assert set(trained_on) == {open_slide(case.slide).fingerprint for case in toy_cohort[:10]}

    press(train.predict_button)
    press(workspace.slides.open_button)
    press(predict.predict_button, predict.jobs)
    assert predict.scores.headline.text().startswith("dotted"), predict.jobs.error.text()
    assert [each.case.slide for each in session.results if each.result] == [unseen]
    base, fine, coarse = viewer.layers
    assert (fine.name, coarse.name) == ("attention 0.5 µm/px · unseen", "attention 1 µm/px · unseen")
    qtbot.waitUntil(lambda: workspace.canvas.legend.overlay is not None)
    assert workspace.canvas.legend.overlay.ends == ("least", "most")
    assert [np.isfinite(each.values).sum() for each in session.shown.result.attention.values()] == [16, 4]
    for layer in (fine, coarse):
        last = np.argwhere(np.isfinite(layer.data)).max(axis=0)
        corner = base.world_to_data(layer.data_to_world(last + 0.5))
        assert corner == pytest.approx([895.5, 895.5], abs=1)


def test_patients_are_asked_for_and_cancel_leaves_no_model(train, add_cases, toy_cohort, qtbot, press):
    add_cases([replace(case, patient=None) for case in toy_cohort])
    press(train.train_button, train.jobs)
    assert train.jobs.error.text().startswith("Give each slide a patient")
    train.form.one_slide.value = True
    train.form.fields["finetune"].value = 1
    train.form.fields["epochs"].value = 10_000
    assert train.jobs.error.text() == ""
    press(train.train_button)
    qtbot.waitUntil(lambda: bool(train.curves.runs), timeout=120_000)
    assert "Training takes about" in train.jobs.message.text() and "left" not in train.jobs.stage.text()
    press(train.jobs.cancel_button, train.jobs)
    assert (train.jobs.message.text(), train.session.study.models) == ("Cancelled.", [])
    assert train.train_button.isEnabled()


def test_a_draft_can_be_kept_and_training_goes_on_from_it(
    train, session, add_cases, toy_cohort, qtbot, press, encoded, small_drafts, monkeypatch
):
    def until_stopped(progress, event):
        emit(progress, event)
        if isinstance(event, Draft):
            stopped.wait(60)

    emit = Progress.emit
    stopped = threading.Event()
    monkeypatch.setattr(Progress, "emit", until_stopped)
    add_cases(toy_cohort[:6])
    press(train.train_button)
    qtbot.waitUntil(train.figures.draft.isVisible, timeout=60_000)
    assert session.model == "ms-da-mil draft" and "On 6 held-out patients" in train.figures.table.text()
    assert train.jobs.busy and train.jobs.cancel_button.text() == "Stop here"
    press(train.jobs.cancel_button)
    stopped.set()
    qtbot.waitUntil(lambda: not train.jobs.busy)
    assert train.jobs.message.text().startswith("The draft is kept") and len(encoded) == 6 * 4

    press(train.train_button, train.jobs)
    qtbot.waitUntil(lambda: not train.figures.reader.busy, timeout=60_000)
    assert (session.study.models, session.model) == (["ms-da-mil draft", "ms-da-mil"], "ms-da-mil")
    assert train.figures.table.isVisible() and not train.figures.draft.isVisible()
    assert train.jobs.message.text() == "" and len(encoded) == 6 * 20


def test_evaluate_uses_the_corrected_labels_and_keeps_its_report(
    train, session, add_cases, toy_cohort, qtbot, press, choose, monkeypatch
):
    opened = []
    monkeypatch.setattr("qtpy.QtGui.QDesktopServices.openUrl", lambda url: opened.append(url) or True)
    add_cases([replace(case, site=f"s{index // 4}") for index, case in enumerate(toy_cohort)])
    session.study.change_review(session.cases[0], lambda review: replace(review, corrected="dotted"))
    train.form.fields["method"].value, train.form.fields["epochs"].value = "attention-mil", 1
    with qtbot.waitSignal(train.jobs.finished, timeout=300_000):
        choose(train.evaluate_button, "Leave out each site")
    assert train.report_button.isVisible(), train.jobs.error.text()
    press(train.report_button)
    assert [url.toLocalFile() for url in opened] == [train.report.as_posix()]
    assert all(word in train.report.read_text(encoding="utf-8") for word in ("attention-mil", "s2"))
    assert "corrected" in train.outcome.text() and session.study.evaluations == [train.report.parent]


def test_evaluate_runs_the_chosen_model_s_settings_and_details_are_plain(
    train, session, add_cases, toy_cohort, toy_model, qtbot, press, choose
):
    add_cases(toy_cohort)
    noted = replace(toy_model, notes=["<b>Check it (msdamil evaluate --by-site, or --external)."])
    session.choose_model(session.study.add_model(noted, "mine"))
    qtbot.waitUntil(train.figures.details_button.isVisible)
    qtbot.waitUntil(lambda: not train.figures.reader.busy, timeout=60_000)
    press(train.figures.details_button)
    details = train.figures.findChild(QTextBrowser)
    assert details.toPlainText().endswith("<b>Check it.") and "Labelled dotted\n6\n0" in details.toPlainText()
    details.window().close()
    train.form.fields["method"].value = "patch"
    with qtbot.waitSignal(train.jobs.finished, timeout=300_000):
        choose(train.evaluate_button, "Cross-validate")
    assert "ms-da-mil" in train.outcome.text() and "patch" not in train.outcome.text(), (
        train.jobs.error.text()
    )


def test_the_form_has_every_setting_and_remembers_them(qtbot):
    qtbot.addWidget(form := SettingsForm())
    assert {*form.fields, "one_slide_per_patient", "task", "ignore"} == {
        each.name for each in fields(Settings)
    }
    assert form.settings() == Settings()
    methods = form.fields["method"].native
    listed = [methods.itemText(at) for at in range(methods.count()) if not methods.view().isRowHidden(at)]
    assert listed == ["ms-da-mil", "ts-ensemble", "ts-ms-da-mil"]
    form.baselines.setChecked(True)
    assert not any(map(methods.view().isRowHidden, range(methods.count())))
    for name, value in {"method": "ts-ensemble", "scales": "20x", "augment": 0, "ensemble": False}.items():
        form.fields[name].value = value
    assert form.settings() == Settings("ts-ensemble", scales=(0.5,), augment=0, ensemble=False)

    form.one_slide.value = True
    form.remember()
    qtbot.addWidget(tomorrow := SettingsForm())
    assert tomorrow.settings() == Settings("ts-ensemble", scales=(0.5,), augment=0, ensemble=False)
    assert tomorrow.about.text().endswith("Not the default: Scales, Stain views, Average folds.")
    tomorrow.reset_button.click()
    assert tomorrow.settings() == Settings()
