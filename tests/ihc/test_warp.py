from types import SimpleNamespace

import numpy as np
import pytest

from napari_msdamil.ihc.registration.aligned import Aligned
from napari_msdamil.ihc.registration.warp import Warp, fit_bent
from napari_msdamil.slides.slide import open_slide
from napari_msdamil.slides.writer import write_slide

BOX = (0, 0, 400, 300)


@pytest.mark.parametrize("seed", range(5))
def test_a_grid_maps_as_its_points_do_even_outside_the_bend(seed):
    rng = np.random.default_rng(seed)
    warp = Warp(rng.normal(size=(2, 3)), rng.normal(size=(6, 9, 2)), (12.0, -7.0), 30.0)
    x, y = rng.uniform(-200, 600, (2, 15))
    expected = warp.map_points(np.stack(np.meshgrid(x, y), axis=-1))
    np.testing.assert_allclose(warp.map_grid(x, y), expected, atol=1e-9)


def test_the_spline_follows_a_smooth_bend():
    def truth(xy):
        return 2 * xy[:, ::-1] + 9 * np.sin(xy / 70)

    points, others = np.random.default_rng(0).uniform(20, 280, (2, 500, 2))
    warp = fit_bent(points, truth(points), np.ones(500), BOX, 0.1)
    assert np.abs(warp.map_points(others) - truth(others)).mean() < 0.1
    assert warp.mirrored


@pytest.mark.parametrize("seed", range(5))
def test_points_that_cross_over_give_no_fold(seed):
    rng = np.random.default_rng(seed)
    points = rng.uniform(0, 300, (60, 2))
    warp = fit_bent(points, points + rng.normal(0, 40, points.shape), np.ones(60), BOX, 0.001)
    assert warp.areas(10).min() > 0


def wavy(seed):
    rng = np.random.default_rng(seed)
    turn = rng.uniform(0, 7)
    linear = (
        1.7
        * np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
        * (rng.choice([-1, 1]), 1.1)
    )
    return Warp(
        np.column_stack([linear, rng.normal(0, 99, 2)]), rng.normal(0, 12, (12, 15, 2)), (-30, -30), 30
    )


@pytest.mark.parametrize("seed", range(5))
def test_points_map_back_to_where_they_came_from(seed):
    points = np.random.default_rng(seed).uniform(-50, 450, (500, 2))
    warp = wavy(seed)
    assert np.abs(warp.map_back(warp.map_points(points)) - points).max() < 0.5


@pytest.mark.parametrize("seed", range(5))
def test_an_unbent_view_keeps_shapes_in_micrometres_matches_its_centre_and_turns_smoothly(seed):
    he, ihc = SimpleNamespace(spacing=(0.5, 0.5)), SimpleNamespace(spacing=(0.27, 0.3))
    aligned = Aligned(he, ihc, wavy(seed))
    turns = []
    for centre in np.linspace((50, 50), (60, 70), 20):
        warp, middle = aligned.unbent(centre).warp, aligned.he_pixels(centre)
        turns.append(np.diag([0.3, 0.27]) @ warp.affine[:, :2] / 0.5)
        np.testing.assert_allclose(turns[-1] @ turns[-1].T, np.eye(2), atol=1e-9)
        np.testing.assert_allclose(warp.map_points(middle), aligned.warp.map_points(middle))
        assert warp.mirrored == aligned.warp.mirrored and not warp.bend.any()
    assert np.abs(np.diff(turns, axis=0)).max() < 0.005


def test_the_aligned_slide_is_lazy_and_exact_at_every_level(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 255, (1280, 640, 3), np.uint8)
    he = open_slide(write_slide(tmp_path / "he.tif", pixels, None, compression=None))
    ihc = open_slide(write_slide(tmp_path / "ihc.tif", np.rot90(pixels).copy(), None, compression=None))
    tiles, read = [], ihc.source.tile
    ihc.source.tile = lambda *index: tiles.append(index) or read(*index)
    levels = Aligned(he, ihc, Warp(np.array([[0.0, 1, 0], [-1, 0, 639]]))).levels
    assert not tiles
    np.testing.assert_array_equal(levels[0][:100, :100], pixels[:100, :100])
    assert len(tiles) <= 9
    for ours, theirs in zip(levels, he.levels, strict=True):
        np.testing.assert_array_equal(ours, theirs)
    assert (
        Aligned(he, ihc, Warp(np.array([[1.0, 0, 9000], [0, 1, 0]]))).read((0, 0), (4, 4), (1, 1)) == 255
    ).all()
