import dask.array as da
import numpy as np
import pytest
from npe2 import PluginManifest

from napari_msdamil.core.errors import InputError
from napari_msdamil.core.maps import Map
from napari_msdamil.gui.launch import PLUGIN, dock, open_viewer
from napari_msdamil.gui.reader import get_reader
from napari_msdamil.slides.readers.formats import SUFFIXES
from napari_msdamil.slides.slide import open_slide
from napari_msdamil.storage.results.result import Result


def save_result(path, folder, mpp=None):
    attention = {0.5: Map(np.array([[0.0, 2.0]]), 112)}
    result = Result.of(open_slide(path, mpp), probabilities={"<b>": 0.75, "b": 0.25}, attention=attention)
    result.unfamiliar, result.notes = True, ["No tumor was found."]
    result.save(folder)
    return folder


def test_the_manifest_imports_and_claims_every_slide_suffix(tmp_path):
    manifest = PluginManifest.from_distribution(PLUGIN)
    manifest.validate_imports()
    assert {f"*{suffix}" for suffix in SUFFIXES} <= set(manifest.contributions.readers[0].filename_patterns)
    assert get_reader(str(tmp_path)) is None


def test_a_real_slide_opens_lazily_in_micrometres(viewer, data):
    (layer,) = viewer.open(data / "formats/aperio/CMU-1-Small-Region.svs", plugin=PLUGIN)
    assert all(isinstance(level, da.Array) for level in layer.data)
    assert tuple(layer.scale) == pytest.approx((0.499, 0.499))
    assert viewer.canvas.overlays.scale_bar.visible


def test_a_missing_mpp_is_asked_for_and_never_guessed(viewer, workspace, session, pink_slide, press, qtbot):
    (layer,) = viewer.open(pink_slide(mpp=None), plugin=PLUGIN)
    qtbot.waitUntil(lambda: session.slide is not None)
    press((segment := workspace.show_tab("Segment")).segment_button)
    assert segment.jobs.error.text().startswith("Enter the µm/px")
    chooser = workspace.slides
    chooser.mpp.setText("1000")
    press(chooser.mpp_button)
    assert "from 0.05 to 20" in workspace.jobs.error.text()
    chooser.mpp.setText("0,25")
    press(chooser.mpp_button)
    assert (session.require_slide().mpp, tuple(layer.scale), chooser.hint.text()) == (0.25, (0.25, 0.25), "")
    assert (segment.jobs.error.text(), chooser.mpp.placeholderText()) == ("", "now 0.25")


def test_a_dropped_result_shows_its_slide_maps_and_scores(viewer, pink_slide, tmp_path, qtbot):
    folder = save_result(pink_slide(mpp=None), tmp_path / "result.zarr", mpp=0.25)
    for _ in range(2):
        viewer.open(folder, plugin=PLUGIN)
    base, heat = viewer.layers
    assert tuple(base.scale) == (0.25, 0.25) and heat.data[0, [0, -1]] == pytest.approx([0, 1], abs=0.01)
    scores = dock(viewer, "Predict").scores
    qtbot.waitUntil(scores.isVisible)
    assert scores.headline.text() == "Not reliable (the model gives <b>)"
    assert "&lt;b&gt;" in scores.table.text()
    assert scores.flags.text().startswith("Unfamiliar")
    assert scores.notes.text() == "No tumor was found."


def test_without_a_window_the_reader_returns_the_layers(pink_slide, tmp_path):
    folder = str(save_result(pink_slide(), tmp_path / "result.zarr"))
    _, (values, options, kind) = get_reader(folder)(folder)
    assert values[0, [0, -1]] == pytest.approx([0, 1], abs=0.01) and values.shape == (112, 224)
    assert (list(options["scale"]), list(options["translate"]), kind) == ([1, 1], [0.5, 0.5], "image")


def test_a_result_is_never_laid_over_another_slide(viewer, pink_slide, tmp_path):
    path = pink_slide()
    folder = save_result(path, tmp_path / "result.zarr")
    moved = path.rename(tmp_path / "moved.tif")
    pink_slide(shape=(300, 300))
    with pytest.raises(InputError, match="has moved or changed"):
        get_reader(str(folder))(str(folder))
    with pytest.raises(InputError, match="holds no result of"):
        open_viewer(path, folder)
    viewer.open(moved, plugin=PLUGIN)
    viewer.open(folder, plugin=PLUGIN)
    assert [layer.name for layer in viewer.layers] == ["moved", "attention 0.5 µm/px · moved"]
