import numpy as np
import pytest
from sections import GLASS, beside, restained, tissue, turned, write_pair

import napari_msdamil as msd
from napari_msdamil.ihc.registration.align import AlignmentError
from napari_msdamil.slides.writer import write_slide
from napari_msdamil.storage.results.alignment import load_alignment, save_alignment


def miss(warp, points, targets):
    return np.median(np.linalg.norm(warp.map_points(points) - targets, axis=1))


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    return write_pair(tmp_path_factory.mktemp("pair"))


def test_a_bent_mirrored_section_without_mpp_aligns_without_folds(pair):
    warp = msd.register(pair.he, pair.ihc)
    assert miss(warp, pair.points, pair.move(pair.points)) < 0.7
    assert warp.mirrored and warp.scale == pytest.approx(1.3, rel=0.05)
    assert warp.areas(6).min() > 0


def test_a_real_section_aligns_when_turned_mirrored_and_doubled(data, tmp_path):
    folder = data / "serial_sections"
    points, targets = (
        np.loadtxt(folder / f"{name}.csv", delimiter=",", skiprows=1) for name in ("HE", "CD31")
    )
    pixels, move = turned(np.asarray(msd.open_slide(folder / "CD31.jpg").levels[0]), 203, True, 2, fill=0)
    warp = msd.register(folder / "HE.jpg", write_slide(tmp_path / "ihc.tif", pixels, None))
    assert miss(warp, points, move(targets)) / 2 < 0.0045 * np.hypot(892, 661)
    assert warp.areas(6).min() > 0


def test_pale_tissue_is_found_beside_a_dark_control(pair, tmp_path):
    pixels, move = turned(restained(tissue(0), 0, counterstain=0.15), 250)
    pixels = beside(pixels, restained(tissue(1, (500, 600)), 1, counterstain=1))
    warp = msd.register(pair.he, write_slide(tmp_path / "ihc.tif", pixels, 4.0))
    assert miss(warp, pair.points, move(pair.points)) < 1


def test_other_tissue_with_the_same_outline_is_refused(pair, tmp_path):
    with pytest.raises(AlignmentError, match=r"other\.tif.*no score"):
        msd.register(pair.he, write_slide(tmp_path / "other.tif", restained(tissue(1), 0), 4.0))


def test_a_piece_that_does_not_match_is_not_scored(tmp_path):
    he = write_slide(tmp_path / "he.tif", beside(tissue(0), tissue(1)), 4.0)
    ihc = write_slide(tmp_path / "ihc.tif", restained(beside(tissue(0), tissue(2)), 0), 4.0)
    found = msd.compare(he, ihc)
    scored = np.isfinite(found.tissue.values).any(axis=0)
    assert len(found.aligned.warp.lost) == 1
    assert 350 * 4 < found.tissue.centres()[1][scored].max() < 440 * 4


def test_pieces_that_moved_apart_are_aligned_and_stored_one_by_one(pair, tmp_path):
    he = write_slide(tmp_path / "he.tif", beside(tissue(0), tissue(1)), 4.0)
    first, move_first = turned(restained(tissue(0), 0), 100)
    second, move_second = turned(restained(tissue(1), 0), 200, mirror=True)
    ihc = write_slide(tmp_path / "ihc.tif", beside(second, first), 4.0)
    found = msd.compare(he, ihc)
    save_alignment(tmp_path, found.aligned, "CD3")
    warp = load_alignment(tmp_path, found.aligned.he, found.aligned.ihc)
    shift = np.array([second.shape[1] + second.shape[1] // 8, 0])
    right = pair.points + np.array([495, 0])
    for points, targets in (
        (pair.points, move_first(pair.points) + shift),
        (right, move_second(pair.points)),
    ):
        assert miss(warp, points, targets) < 1
        assert np.abs(warp.map_back(targets) - points).max() < 3
    assert not len(warp.lost)


def test_a_piece_that_turned_in_its_place_does_not_keep_the_fit_of_the_whole(pair, tmp_path):
    he = write_slide(tmp_path / "he.tif", beside(tissue(0), tissue(1)), 4.0)
    ihc = write_slide(tmp_path / "ihc.tif", restained(beside(tissue(0), tissue(1)[::-1, ::-1]), 0), 4.0)
    warp = msd.register(he, ihc)
    assert miss(warp, pair.points, pair.points) < 1
    assert miss(warp, pair.points + np.array([495, 0]), np.array([934, 359]) - pair.points) < 1


def test_two_levels_on_each_glass_are_matched_one_to_one(pair, tmp_path):
    he = write_slide(tmp_path / "he.tif", beside(tissue(0), tissue(0)), 4.0)
    level = restained(tissue(0), 0)
    warp = msd.register(he, write_slide(tmp_path / "ihc.tif", np.vstack([level, level]), 4.0))
    shifts = [
        np.median(warp.map_points(pair.points + np.array([x, 0])) - pair.points, axis=0) for x in (0, 495)
    ]
    np.testing.assert_allclose(sorted(shifts, key=sum), [(0, 0), (0, 360)], atol=1)


def test_real_sparse_ki67_aligns_with_a_margin_and_is_scored_at_high_power(data, tmp_path):
    folder = data / "serial_sections"
    slides, points = [], []
    for name in ("HE", "Ki67"):
        pixels = np.pad(
            msd.open_slide(folder / f"{name}.jpg").levels[0],
            ((32, 32), (32, 32), (0, 0)),
            constant_values=248,
        )
        slides.append(write_slide(tmp_path / f"{name}.tif", np.asarray(pixels), 0.5, compression="zlib"))
        points.append(np.loadtxt(folder / f"{name}.csv", delimiter=",", skiprows=1) + 32)
    found = msd.compare(*slides)
    assert miss(found.aligned.warp, *points) < 0.009 * np.hypot(892, 661)
    assert not found.agreements["nuclear density"].note


def test_empty_glass_is_named(pair, tmp_path):
    with pytest.raises(msd.InputError, match=r"glass\.tif: no tissue"):
        msd.register(
            pair.he, write_slide(tmp_path / "glass.tif", np.full((300, 300, 3), GLASS, np.uint8), 4.0)
        )


def test_rough_landmarks_are_refined_by_the_images(pair):
    points = pair.points[[0, 4, 25, 29]]
    clicked = pair.move(points) + np.random.default_rng(0).normal(0, 4, points.shape)
    warp = msd.register(pair.he, pair.ihc, landmarks=np.stack([points, clicked], axis=1))
    assert miss(warp, pair.points, pair.move(pair.points)) < 0.7


def test_landmarks_alone_align_what_the_images_cannot(pair, tmp_path):
    other = write_slide(tmp_path / "other.tif", restained(tissue(1), 0), None)
    points = pair.points[[0, 4, 12, 25, 29]]
    clicked = points + 10 + np.random.default_rng(0).normal(0, 2, points.shape)
    warp = msd.register(pair.he, other, landmarks=np.stack([points, clicked], axis=1))
    assert miss(warp, pair.points, pair.points + 10) < warp.error < 8
    with pytest.raises(AlignmentError, match="contradict"):
        msd.register(pair.he, other, landmarks=np.stack([points, clicked[[1, 0, 2, 3, 4]]], axis=1))


@pytest.mark.parametrize(
    ("points", "words"),
    [
        ([(0, 0), (9, 0), (0, 9)], "Give 4"),
        ([(0, 0), (10, 10), (20, 20), (90, 90)], "one line"),
        ([(0, 0), (9, 0), (0, 9), (9000, 9)], "outside"),
        ([(0, 0), (9, 0), (0, 9), (np.nan, 9)], "outside"),
    ],
)
def test_bad_landmarks_are_explained(pair, points, words):
    with pytest.raises(msd.InputError, match=words):
        msd.register(pair.he, pair.ihc, landmarks=np.stack([points, points], axis=1))
