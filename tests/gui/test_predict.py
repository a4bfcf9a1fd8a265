import threading

import numpy as np
import pytest
from napari._app_model import get_app_model
from toys import toy_slide

import napari_msdamil as msd
from napari_msdamil.cohort.case import Case
from napari_msdamil.core.maps import STROMA, TUMOR, Map
from napari_msdamil.gui.launch import dock
from napari_msdamil.methods.score import Score
from napari_msdamil.storage.results.result import Result

pytestmark = pytest.mark.usefixtures("toy_masks")


@pytest.fixture
def predict(workspace, toy_model, tmp_path, qtbot):
    toy_model.save(tmp_path / "model")
    with qtbot.waitSignal(workspace.jobs.finished):
        workspace.take([tmp_path / "model"])
    workspace.slides.open(toy_slide(tmp_path / "new.tif", 50, dotted=True))
    return workspace.show_tab("Predict")


@pytest.fixture
def paused(monkeypatch):
    """Replace the workflow with one that gives a provisional answer, and waits for `.set()` to fail."""
    fail = threading.Event()
    so_far = msd.Provisional(
        probabilities={"dotted": 0.8, "plain": 0.2},
        attention={0.5: Map(np.array([[1, 2]], np.float32), 112)},
        slide="new.tif",
        scored=Map(np.ones((14, 28), bool), 8),
        seen=40,
        patches=1200,
    )

    def workflow(model, slide, *, focus, progress, **options):
        fail.focus = focus
        progress.emit(so_far)
        while not fail.wait(0.01):
            progress.advance(0)
        progress.emit(so_far)
        raise RuntimeError("CUDA out of memory. Tried to allocate 20.00 MiB")

    monkeypatch.setattr("napari_msdamil.workflows.predict.many.predict", workflow)
    return fail


def test_the_widget_answers_as_the_api_does_within_drawn_regions_too(viewer, predict, toy_model, press):
    press(predict.predict_button, predict.jobs)
    expected = msd.predict(toy_model, predict.session.slide)
    assert [each.result.probabilities for each in predict.session.default.results("model")] == [
        expected.probabilities
    ]
    assert predict.session.shown.result.probabilities == expected.probabilities
    assert all(f"{value:.1%}" in predict.scores.table.text() for value in expected.shares.values())
    viewer.layers.selection.active = viewer.layers["attention 0.5 µm/px · new"]
    get_app_model().commands.execute_command("napari.layer.duplicate").result()
    before = viewer.layers[name := "attention 0.5 µm/px · new copy"].data.copy()

    press(predict.regions.draw_button)
    shapes = viewer.layers.selection.active
    shapes.add_rectangles([[[224, 224], [448, 448]]])
    press(predict.predict_button, predict.jobs)
    assert predict.scores.headline.text() == "Not reliable (the model gives plain)"  # a quarter of the tissue
    assert "drawn regions" in predict.scores.notes.text()
    heat = viewer.layers["attention 0.5 µm/px · new"]
    top_left, bottom_right = np.percentile(np.argwhere(np.isfinite(heat.data)), (0, 100), axis=0)
    corners = [*heat.data_to_world(top_left), *heat.data_to_world(bottom_right)]
    assert corners == pytest.approx([224, 224, 448, 448], abs=8) and len(viewer.layers) == 5
    np.testing.assert_array_equal(viewer.layers[name].data, before)


def test_a_provisional_answer_is_marked_and_an_error_takes_it_away(viewer, predict, paused, press, qtbot):
    qtbot.wait(50)
    layout = predict.predict_button.parent().geometry(), predict.scroll.geometry()
    press(predict.predict_button)
    qtbot.waitUntil(lambda: len(viewer.layers) > 1 and viewer.layers[1].visible, timeout=60_000)
    assert (predict.predict_button.parent().geometry(), predict.scroll.geometry()) == layout
    assert predict.scores.headline.text() == "Provisional: dotted  80.0%"
    assert "40 of 1,200 patches" in predict.scores.flags.text() and predict.session.shown.result is None
    assert viewer.layers[1].metadata["msdamil_overlay"].title.endswith(", provisional")
    viewer.scene.camera.center, viewer.scene.camera.zoom = (300, 100), 10
    top, left, bottom, right = paused.focus()
    assert ((top + bottom) / 2, (left + right) / 2) == pytest.approx((300, 100))
    assert bottom - top < 80
    with qtbot.waitSignal(predict.jobs.finished):
        paused.set()
    assert predict.jobs.error.text().startswith("Out of memory.")
    assert len(viewer.layers) == 1 and predict.predict_button.isEnabled() and not predict.scores.isVisible()


@pytest.mark.parametrize("stop", ["cancel", "remove the slide"])
def test_a_stopped_run_leaves_no_heatmap(viewer, predict, paused, press, qtbot, stop):
    press(predict.predict_button)
    qtbot.waitUntil(lambda: len(viewer.layers) > 1 and viewer.layers[1].visible, timeout=60_000)
    with qtbot.waitSignal(predict.jobs.finished):
        press(predict.jobs.cancel_button) if stop == "cancel" else viewer.layers.pop(0)
    assert predict.jobs.message.text() == "Cancelled."
    assert [layer.name for layer in viewer.layers] == ["new"] * (stop == "cancel")


def test_a_run_never_paints_on_the_slide_that_takes_over_its_layers(
    viewer, predict, paused, press, qtbot, pink_slide
):
    press(predict.predict_button)
    qtbot.waitUntil(lambda: len(viewer.layers) > 1 and viewer.layers[1].visible, timeout=60_000)
    predict.session.show(predict.session.opened(msd.open_slide(pink_slide())))
    with qtbot.waitSignal(predict.jobs.finished):
        paused.set()
    assert [layer.name for layer in viewer.layers] == ["pink"]


def test_a_training_slide_is_held_out_and_gets_its_cohort_s_mask(
    viewer, predict, toy_cohort, press, tmp_path
):
    from PIL import Image

    Image.fromarray(np.repeat(np.uint8([[TUMOR, STROMA, 0]]), 2, 0).repeat(56, 0).repeat(56, 1)).save(
        tmp_path / "m.png"
    )
    case = Case(toy_cohort[1].slide, mask=tmp_path / "m.png")
    predict.session.show(predict.session.opened(msd.open_slide(case.slide), case))
    predict.with_mask.setChecked(True)
    press(predict.predict_button, predict.jobs)
    assert "answer of fold" in predict.scores.notes.text(), predict.jobs.error.text()
    mask = viewer.layers["tumor/stroma · s1"]
    assert [mask.data[tuple(np.rint(mask.world_to_data((200, x))).astype(int))] for x in (100, 300)] == [
        TUMOR,
        STROMA,
    ]
    assert "new" not in viewer.layers


def test_members_stand_beside_the_ensemble(viewer, pink_slide, qtbot):
    def score(p):
        return {"probabilities": {"a": p, "b": 1 - p}, "attention": {0.91: Map(np.array([[p, 0]]), 233)}}

    slide, predict = msd.open_slide(pink_slide()), dock(viewer, "Predict")
    scores, chooser = predict.scores, predict.inspector.maps.members
    members = {"tumor": Score(**score(0.9)), "stroma": Score(**score(0.5))}
    predict.session.show_result(Result.of(slide, members=members, **score(0.7)), slide)
    qtbot.waitUntil(scores.isVisible)
    text = scores.table.text()
    assert text.index("Ensemble") < text.index("70.0%") < text.index("tumor") < text.index("90.0%")
    chooser.setCurrentText("stroma")
    chooser.activated.emit(chooser.currentIndex())
    assert [layer.name for layer in viewer.layers if layer.visible] == [
        "pink",
        "attention 0.91 µm/px (stroma) · pink",
    ]


def test_an_answer_says_when_its_regions_or_tissue_have_changed(viewer, workspace, predict, press, qtbot):
    notice, slide = predict.inspector.outdated, predict.session.slide
    press(predict.predict_button, predict.jobs)
    assert not notice.isVisible()
    press(predict.regions.draw_button)
    viewer.layers.selection.active.add_rectangles([[[224, 224], [448, 448]]])
    qtbot.waitUntil(notice.isVisible)
    press(predict.regions.clear_button)
    assert not notice.isVisible()
    press(predict.regions.draw_button)
    viewer.layers.selection.active.add_rectangles([[[224, 224], [448, 448]]])
    qtbot.waitUntil(notice.isVisible)
    viewer.layers.remove_selected()
    qtbot.waitUntil(lambda: predict.session.shown.case.roi is None and not notice.isVisible())

    workspace.show_tab("Segment")
    msd.correct_tissue(slide, Map(np.array([[True]]), 224))
    workspace.show_tab("Predict")
    assert "changed since this answer" in notice.text()
    press(predict.predict_button, predict.jobs)
    assert not notice.isVisible()
