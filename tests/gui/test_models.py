from dataclasses import replace

import pytest
from qtpy.QtCore import Qt

from napari_msdamil.gui.header.comparison import ComparisonDialog
from napari_msdamil.gui.launch import dock


def test_from_two_tables_to_a_comparison_of_two_models(
    viewer, workspace, session, quick_train, toy_cohort, tmp_path, qtbot, press, choose, click_row, cells
):
    slides = [f"{case.slide},p{n % 10}" for n, case in enumerate(toy_cohort)]
    (tmp_path / "slides.csv").write_text("\n".join(["slide,patient", *slides]))
    patients = [f"p{n},{['plain', 'dotted'][n % 2]},{n + 60 * (n % 2)}" for n in range(10)]
    (tmp_path / "clinical.csv").write_text("\n".join(["patient,pattern,Ki67", *patients]))
    train = quick_train()
    train.cohort.add([tmp_path / "slides.csv"])
    qtbot.waitUntil(lambda: not train.cohort.jobs.busy, timeout=60_000)
    with qtbot.waitSignal(train.cohort.jobs.finished, timeout=60_000):
        train.cohort.columns.add_clinical(tmp_path / "clinical.csv")

    def trained(column, method):
        train.cohort.columns.choose("label", column)
        train.form.fields["method"].value = method
        press(train.train_button, train.jobs)
        qtbot.waitUntil(lambda: not train.figures.reader.busy, timeout=60_000)
        assert train.figures.plots.isVisible(), train.jobs.error.text()
        return train.figures.table.text()

    assert "Mean absolute error" in trained("Ki67", "attention-mil")
    assert train.form.task.value == "regression" and train.form.task.native.isVisible()
    assert "Sensitivity for dotted" in trained("pattern", "patch")
    assert not train.form.task.native.isVisible()
    trained("pattern", "ms-da-mil")

    with qtbot.waitSignal(workspace.jobs.finished, timeout=60_000):
        choose(workspace.models.button, "Compare models")
    dialog = workspace.findChild(ComparisonDialog)
    rows = [[dialog.models.item(row, column).text()[:6] for column in range(3)] for row in range(3)]
    assert rows[:2] == [["ms-da-", "1.000 ", ""], ["patch", "1.000 ", "+0.000"]]
    assert rows[2][0] == "Tissue" and rows[2][2].startswith("-") and "attention-mil" in dialog.notes.text()
    click_row(dialog.models, 2)
    assert dialog.slides.item(0, 3).text().split()[0] != dialog.slides.item(0, 4).text().split()[0]
    click_row(dialog.slides, 0)
    assert session.shown.case.slide.name == dialog.slides.item(0, 0).text()
    dialog.close()

    session.choose_model("attention-mil for Ki67")
    review = dock(viewer, "Review")
    assert len(cells("slide")) == 12
    press(review.predict_button, review.jobs)
    review.worklist.order.setCurrentText("By name")
    qtbot.keyClick(review.worklist.order, Qt.Key.Key_Down)
    assert cells("patient")[2:4] == ["p1", "p1"]
    first, second = review.worklist.entries[2:4]
    assert first.label == second.label == "61"
    workspace.table.by_patient.setChecked(True)
    mean = (first.result.prediction + second.result.prediction) / 2
    assert float(cells("attention-mil for Ki67: prediction")[1]) == pytest.approx(mean, abs=0.05)


@pytest.mark.parametrize(
    ("header", "task"),
    [("censorship", None), ("Vital status", None), ("died", None), ("smoker", "regression")],
)
def test_numbers_beside_a_column_of_events_are_not_taken_for_a_regression(
    workspace, toy_cohort, header, task
):
    cases = [
        replace(case, label=str(at + 0.5), columns={header: str(at % 2)})
        for at, case in enumerate(toy_cohort)
    ]
    workspace.train.form.offer_task(cases)
    assert workspace.train.form.task.value == task
