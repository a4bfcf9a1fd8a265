import cv2
import numpy as np
import pandas as pd
import pytest
from sections import GLASS, nuclei_field, paired_nuclei, tissue

import napari_msdamil as msd
from napari_msdamil.ihc.counting import fields
from napari_msdamil.ihc.counting.shares import clustered_mean
from napari_msdamil.slides.writer import write_slide


@pytest.mark.parametrize(
    ("mpp", "options"),
    [(0.25, {}), (1.0, {}), (0.5, {"cover": 0.05}), (0.5, {"positive": 0.9, "cover": 0.5})],
)
def test_nuclei_are_found_once_across_the_edges_of_fields(tmp_path, mpp, options):
    pixels, places, dab = nuclei_field(1, 300, mpp, **options)
    nuclei = msd.count_nuclei(write_slide(tmp_path / "ihc.tif", pixels, mpp))
    ours, theirs = paired_nuclei(nuclei[["y", "x"]], places)
    assert 2 * len(ours) / (len(nuclei) + len(places)) > 0.9
    assert np.mean(nuclei.positive[ours] == (dab[theirs] > 0)) > 0.98
    assert np.median(np.abs(nuclei.dab[ours] - dab[theirs])) < 0.15
    assert np.abs((nuclei[["y", "x"]].to_numpy()[ours] - places[theirs]).mean(axis=0)).max() < 0.2


def test_a_dark_counterstain_is_not_positive_and_glass_has_no_nuclei(tmp_path):
    pixels, places, _ = nuclei_field(2, 200, positive=0, counterstain=1.0)
    pixels = cv2.copyMakeBorder(pixels, 0, 0, 0, 300, cv2.BORDER_CONSTANT, value=(GLASS,) * 3)
    nuclei = msd.count_nuclei(write_slide(tmp_path / "ihc.tif", pixels, 0.5))
    assert len(nuclei) == pytest.approx(len(places), rel=0.15)
    assert not nuclei.positive.any() and nuclei.x.max() < 200


def test_regions_select_nuclei_and_a_second_count_comes_from_the_cache(tmp_path, monkeypatch):
    slide = msd.open_slide(write_slide(tmp_path / "ihc.tif", nuclei_field(3, 600, 1.0)[0], 1.0))
    everywhere = msd.count_nuclei(slide)
    region = msd.regions_map([[(200, 96), (200, 320), (400, 320), (400, 96)]], slide)
    inside = everywhere.query("200 <= y < 400 and 96 <= x < 320").reset_index(drop=True)
    pd.testing.assert_frame_equal(msd.count_nuclei(slide, region), inside)
    monkeypatch.delattr(fields, "find_nuclei")
    again = msd.count_nuclei(slide, threshold=0.8)
    pd.testing.assert_frame_equal(again, everywhere.assign(positive=everywhere.dab >= 0.8))


def test_what_cannot_be_counted_says_why(tmp_path):
    pixels = nuclei_field(0, 100)[0]
    for index, (image, mpp, words) in enumerate(
        [(pixels, 2.0, "too coarse"), (pixels, None, "µm/px"), (tissue(0), 0.5, "red or pink")]
    ):
        with pytest.raises(msd.InputError, match=rf"{index}\.tif.*{words}"):
            msd.count_nuclei(write_slide(tmp_path / f"{index}.tif", image, mpp))


@pytest.mark.parametrize("name", ["22_2", "bladder1", "lung1"])
def test_real_ki67_has_the_share_that_was_marked(data, name):
    marks = pd.read_csv(data / "ki67" / f"{name}.csv")
    nuclei = msd.count_nuclei(data / "ki67" / f"{name}.tiff")
    assert nuclei.positive.mean() == pytest.approx(marks.positive.mean(), abs=0.04)
    assert 2 * len(paired_nuclei(nuclei[["y", "x"]], marks[["y", "x"]] / 4)[0]) > 0.8 * (
        len(nuclei) + len(marks)
    )


@pytest.mark.parametrize("count", [8, 40])
def test_the_interval_covers_the_share_although_fields_differ(count):
    rng = np.random.default_rng(0)
    covered = []
    for _ in range(400):
        own = np.repeat(np.arange(count), rng.integers(20, 400, count))
        share = clustered_mean(rng.random(len(own)) < rng.beta(2, 6, count)[own], own, 100, complete=False)
        covered.append(share.low <= 25 <= share.high)
    assert 0.92 < np.mean(covered) < 0.99


def test_one_field_has_wilson_s_interval_only_if_it_is_all_there_is():
    values, own = np.arange(100) < 20, np.zeros(100, int)
    share = clustered_mean(values, own, 100, complete=True)
    assert (share.value, share.low, share.high) == pytest.approx((20, 13.34, 28.88), abs=0.01)
    assert np.isnan(clustered_mean(values, own, 100, complete=False).low)
