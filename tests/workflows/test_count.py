import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import shapely
from sections import write_counted_pair

import napari_msdamil as msd
from napari_msdamil.cli import main
from napari_msdamil.ihc.counting import sampling
from napari_msdamil.ihc.counting.shares import Count
from napari_msdamil.storage.results.agreement import agreements_in
from napari_msdamil.storage.results.result import result_path

CORNERS = [(304, 400), (304, 704), (600, 704), (600, 400)]


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    return write_counted_pair(tmp_path_factory.mktemp("counted"))


@pytest.fixture(scope="module")
def found(pair):
    regions = msd.regions_map([CORNERS], msd.open_slide(pair.he))
    return msd.compare(pair.he, pair.ihc, pair.result, kind="nuclear", regions=regions)


def test_each_region_has_its_true_share_and_the_control_is_left_out(pair, found):
    y, x = pair.places.T
    scored = np.isfinite(pair.result.attention[1.0].at(y, x))  # a tenth of it lies within 250 µm of the left
    truths = {"all": x > 0, "tumor": x < 550, "stroma": x >= 550}
    truths |= {
        "drawn": shapely.contains_xy(shapely.Polygon(CORNERS), y, x),
        "attended": scored & (x < 250),
        "rest": scored & (x >= 250),
    }
    for name, inside in truths.items():
        share = found.count.shares[name]
        slack = max(4, 100 / np.sqrt(inside.sum()))  # two standard errors, in a small region
        assert share.percent.value == pytest.approx(100 * pair.positive[inside].mean(), abs=slack), name
        assert share.counted / len(found.count.objects) == pytest.approx(inside.mean(), abs=0.03), name
        assert share.percent.low < share.percent.value < share.percent.high
    assert found.count.objects[:, 1].max() < 900 < msd.count_nuclei(pair.ihc).x.max()


def test_the_h_score_and_the_threshold(found):
    dab = found.count.objects[:, 3]
    expected = 100 * sum(np.mean(dab >= level) for level in (0.15, 0.4, 0.6))
    assert found.count.shares["all"].h_score.value == pytest.approx(expected)
    strong = found.scored(0.7).count.shares["all"]
    assert (
        strong.h_score.value
        == pytest.approx(3 * strong.percent.value)
        == pytest.approx(300 * np.mean(dab >= 0.7))
    )


def test_the_hottest_square_millimetre_is_found_and_not_a_speck_at_the_edge(found):
    rng = np.random.default_rng(0)
    yx = np.vstack([rng.uniform(0, 4000, (40_000, 2)), rng.uniform(6000, 6050, (20, 2))])
    hot = (np.abs(yx - (1500, 2700)) < 500).all(axis=1)
    dab = (rng.random(len(yx)) < np.where(hot, 0.5, 0.1)) | (yx[:, 0] > 5000)
    count = replace(found.count, objects=np.column_stack([yx, dab, dab]), on_he=yx, regions={})
    assert count.hottest == (1000, 2200, 2000, 3200)
    assert count.shares["hottest"].percent.value == pytest.approx(100 * dab[hot].mean())
    assert "hottest" not in replace(count, done=0.5).shares


def test_a_sample_comes_first_and_its_interval_narrows(found, monkeypatch):
    monkeypatch.setattr(sampling, "FIRST_FIELDS", 6)
    events = []
    last = sampling.count_marker(found, found.count.fields, msd.Progress(events.append))
    first = next(each for each in events if isinstance(each, Count))
    early, final = (each.shares["all"].percent for each in (first, last))
    assert first.done < 0.4 and early.low < final.value < early.high
    assert final.high - final.low < 0.7 * (early.high - early.low)
    assert last.shares["all"] == found.count.shares["all"]


def test_the_stained_area_is_that_of_the_pixels(pair, found):
    area = msd.compare(pair.he, pair.ihc, pair.result, warp=found.aligned.warp, kind="area").count.shares
    pixels = found.dab.values[found.dab.values > 0] > 15
    assert area["all"].percent.value == pytest.approx(100 * pixels.mean(), abs=1.5)
    assert area["tumor"].percent.low > area["stroma"].percent.high and np.isnan(area["all"].h_score.value)


def test_the_cohort_s_table_has_the_same_numbers_and_qupath_gets_the_nuclei(
    pair, found, tmp_path, monkeypatch, capsys
):
    def run(*arguments):
        words = [tmp_path / "cohort.csv", "--result", results, "--out", out, *arguments]
        monkeypatch.setattr("sys.argv", ["msdamil", "compare", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code

    results, out = tmp_path / "results", tmp_path / "out"
    replace(pair.result, unfamiliar=True).save(result_path(results, pair.he))
    (tmp_path / "cohort.csv").write_text(f"slide,ihc_Ki67\n{pair.he},{pair.ihc}\n")
    assert run("--nuclear", "ER") == 2 and "There are: Ki67" in capsys.readouterr().err
    assert run("--nuclear", "ki67", "--qupath") == 0
    row = pd.read_csv(out / "agreement.csv").iloc[0]
    tumor = found.count.shares["tumor"]
    expected = tumor.counted, tumor.percent.value, tumor.percent.low, tumor.h_score.high
    names = ["tumor_counted", "tumor_percent", "tumor_percent_low", "tumor_h_score_high"]
    assert list(row[names]) == pytest.approx(expected, abs=1e-3)
    stored = agreements_in(result_path(out, pair.he))["Ki67"].counts
    assert [stored[name] for name in names] == pytest.approx(expected)
    assert "Unfamiliar slide" in row.warnings and "Unfamiliar slide" in capsys.readouterr().out

    features = json.loads(next(out.glob("*.Ki67.geojson")).read_text())["features"]
    centres = [shapely.geometry.shape(each["geometry"]).centroid.coords[0][::-1] for each in features]
    np.testing.assert_allclose(centres, found.count.objects[:, :2], atol=0.1)
    positive = [each["properties"]["classification"]["name"] != "Negative" for each in features]
    assert 100 * np.mean(positive) == pytest.approx(row.all_percent, abs=1e-3)
