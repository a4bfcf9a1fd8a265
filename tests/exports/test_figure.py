"""Figures, and the drawing that they share with the screen and the case report."""

import re
from base64 import b64decode
from dataclasses import replace

import numpy as np
import pytest
import zarr
from imagecodecs import imread
from results import CLASSES, far_corner, small_result
from toys import toy_slide

import napari_msdamil as msd
from napari_msdamil.core.maps import Map
from napari_msdamil.exports.drawing.overlay import Style, overlay_of
from napari_msdamil.exports.drawing.panes import Pane
from napari_msdamil.exports.drawing.views import CONTRIBUTION, EVIDENCE, View
from napari_msdamil.exports.drawing.window import Window, scored_box
from napari_msdamil.exports.figure import draw_figure
from napari_msdamil.exports.hot_spots import hot_spots

FOR = View(EVIDENCE, CLASSES[0], 0.5)


@pytest.fixture(scope="module")
def slide(tmp_path_factory):
    return msd.open_slide(toy_slide(tmp_path_factory.mktemp("figure") / "a.tif", 1))


@pytest.fixture(scope="module")
def corner(tmp_path_factory):
    return far_corner(tmp_path_factory.mktemp("corner"))


def drawn(slide, result, view, window, **style):
    """Return how much the map changes each pixel."""
    tissue = window.read(slide)
    pixels = Pane.of(result, view, Style(**style)).pixels(slide, window, tissue)
    return np.abs(pixels.astype(int) - tissue).max(axis=2)


def with_tissue(result, tissue):
    member = result.members["whole"]
    return replace(result, members={"whole": replace(member, outputs=replace(member.outputs, tissue=tissue))})


def extent_of(marked):
    return np.percentile(np.argwhere(marked), (0, 100), axis=0)


def test_a_square_lies_on_its_tissue_at_the_far_corner_of_figures_reports_and_maps(corner, tmp_path):
    slide, result, (top, left, bottom, right) = corner
    box = top - 200, left - 200, bottom + 30, right + 30
    window = Window.over(box, round((box[2] - box[0]) / slide.mpp))
    dark = window.read(slide)[..., 1] < 150
    assert extent_of(drawn(slide, result, FOR, window, outlines=False) > 8) == pytest.approx(
        extent_of(dark), abs=1
    )

    def assert_alike(plain, coloured):
        orange = coloured[..., 0].astype(int) - coloured[..., 2] > 70
        assert extent_of(orange) == pytest.approx(extent_of(plain[..., 1] < 150), abs=1)

    panes = [Pane("H&E"), Pane.of(result, FOR, Style(outlines=False))]
    assert_alike(
        *(np.asarray(each.images[0].get_array()) for each in draw_figure(slide, panes, box).axes[::2])
    )

    (folder,) = msd.export(result, tmp_path, formats=["maps"]).folders
    image = zarr.open_group(folder / "maps" / "fine_evidence_0.5.ome.zarr", mode="r")
    scale, shift = image.attrs["multiscales"][0]["datasets"][0]["coordinateTransformations"]
    middles = (
        extent_of(np.isfinite(image["0"][0])) * scale["scale"][1:] + shift["translation"][1:] + slide.mpp / 2
    )
    half = scale["scale"][1] / 2
    assert middles == pytest.approx(
        np.array([(top + half, left + half), (bottom - half, right - half)]), abs=0.01
    )


def test_weak_values_and_glass_keep_their_colours(slide):
    tissue = Map(np.zeros((56, 84), bool), 8)
    tissue.values[:, :50] = True
    result = with_tissue(small_result(slide), tissue)
    change = drawn(slide, result, FOR, Window((0, 0), (448, 672), 1))
    assert change[100, 50] > 15 and change[200, 390] > 15
    assert not change[:, 400:].any() and not change[224:].any()
    assert not change[50, 230:245].any()  # where the evidence passes through 0


def test_at_cell_level_outlines_leave_the_nuclei_their_colours(slide):
    result, window = small_result(slide), Window((0, 150), (440, 580), 0.5)
    filled, outlined = (drawn(slide, result, FOR, window, outlines=each) for each in (False, True))
    assert filled[420, 560] > 60 and outlined[420, 560] < 0.25 * filled[420, 560]
    assert 0.002 < (outlined > 60).mean() < 0.05


def test_each_scale_can_use_its_own_range(slide):
    attention = {0.5: Map(np.array([[0.0, 1, 2]]), 112), 1.0: Map(np.array([[8.0]]), 224)}
    result = replace(small_result(slide), attention=attention, members={})
    shared, own = (
        overlay_of(result, View(scale=0.5), Style(look="patches", own_range=each)) for each in (False, True)
    )
    assert (shared.heat.at(50, 150), own.heat.at(50, 150)) == (1 / 8, 1 / 2)
    assert overlay_of(
        small_result(slide), FOR, Style(look="patches", own_range=True)
    ).limits == pytest.approx((-3, 3), abs=0.11)


def test_a_patch_that_moves_the_answer_is_shown_even_if_it_lies_on_glass(slide):
    tissue = Map(np.zeros((56, 84), bool), 8)
    tissue.values[:, :44] = True
    result = with_tissue(small_result(slide), tissue)
    assert hot_spots(result, 1)[0].place.centre == (168, 392)
    overlay = overlay_of(result, replace(FOR, kind=CONTRIBUTION), Style())
    assert overlay.heat.at(168, 440) == pytest.approx(1.5) and overlay.limits == (-1.5, 1.5)


def test_the_command_writes_what_is_asked_and_replaces_nothing_unasked(slide, tmp_path, run):
    small_result(slide, mask=Map(np.uint8([[1, 2]]), 224)).save(result := tmp_path / "results" / "a.zarr")
    assert run("figure", result, "--out", tmp_path / "all.svg")[0] == 0
    texts = re.findall(r">([^<>]+)</text>", (tmp_path / "all.svg").read_text(encoding="utf-8"))
    assert {"H&amp;E", "Attention at 10x (1 µm/px)", "Tumor and stroma", "100 µm", "for +5"} <= set(texts)
    assert "Evidence for &lt;b&gt;$bad$ at 20x (0.5 µm/px)" in texts
    assert run("figure", result.parent, "--out", tmp_path / "a.pdf", "--show", "slide")[0] == 0
    assert (written := (tmp_path / "a.pdf").read_bytes()).startswith(b"%PDF")
    for name, options, cause in (
        ("a.pdf", [], "already exists"),
        ("b.doc", [], "must end in"),
        ("b.png", ["--show", "ihc"], "but not ihc"),
        ("b.png", ["--box", 900, 900, 999, 999], "none of the slide"),
        ("b.png", ["--class", "other"], "other"),
    ):
        status, said = run("figure", result, "--out", tmp_path / name, *options)
        assert status == 2 and cause in said
    assert (tmp_path / "a.pdf").read_bytes() == written and not list(tmp_path.glob("b.*"))


def test_the_report_s_pictures_are_the_figure_s(corner, tmp_path):
    slide, result, _ = corner
    (folder,) = msd.export(result, tmp_path, formats=["report"]).folders
    pictures = re.findall(
        r'<image href="[^,]+,([^"]+)"', (folder / "report.html").read_text(encoding="utf-8")
    )
    window = Window.over(scored_box(slide, result), 900)
    expected = Pane.of(result, replace(FOR, kind=CONTRIBUTION), Style()).pixels(
        slide, window, window.read(slide)
    )
    assert np.abs(imread(b64decode(pictures[2])).astype(int) - expected).mean() < 1.5
