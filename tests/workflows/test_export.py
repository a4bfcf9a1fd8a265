import json
import re
import shutil
import subprocess
from dataclasses import replace

import ngff_zarr
import numpy as np
import pandas as pd
import pytest
from results import CLASSES, small_result
from shapely.geometry import shape
from toys import toy_slide

import napari_msdamil as msd
from napari_msdamil.core.maps import STROMA, TUMOR, Map
from napari_msdamil.storage.results.result import result_path
from napari_msdamil.workflows.export import export

NOTE = "=cmd() <script>alert(1)</script>"
HELD_OUT = {"auc": {"value": 0.9, "low": 0.8, "high": 0.95}, "patients": 40, "corrected": 2}


@pytest.fixture
def results(tmp_path):
    """A folder with one reviewed result, whose mask has tumor with a hole of stroma."""
    slide = msd.open_slide(toy_slide(tmp_path / "a&b.tif", 1))
    mask = Map(np.zeros((112, 168), np.uint8), 4.0)
    mask.values[:, :112], mask.values[10:20, 30:50] = TUMOR, STROMA
    result, folder = small_result(slide, mask=mask, held_out=HELD_OUT), tmp_path / "results"
    result.save(result_path(folder, slide.path))
    cohort = msd.ResultsFolder(folder).cohort
    cohort.change_review(
        cohort.add([msd.Case(slide.path, "first", "<i>p1")])[0],
        lambda r: replace(r.with_verdict(result, False), corrected="second", note=NOTE),
    )
    return folder


def stored(results):
    return msd.load_result(next(results.glob("*.zarr")))


def test_geojson_is_in_level_0_pixels_and_the_mask_reads_back(results, tmp_path):
    (folder,) = export(results, tmp_path / "out", formats=["geojson"]).folders
    first = json.loads((folder / "hot_spots.geojson").read_text())["features"][0]
    assert shape(first["geometry"]).bounds == (672, 224, 896, 448)
    assert first["properties"]["objectType"] == "annotation"
    assert first["properties"]["measurements"]["Attention"] == pytest.approx(0.5)
    tumor, stroma = json.loads((folder / "mask.geojson").read_text())["features"]
    assert tumor["properties"]["classification"] == {"name": "Tumor", "color": [230, 56, 46]}
    assert shape(stroma["geometry"]).bounds == (240, 80, 400, 160)
    result = stored(results)
    back = msd.read_mask(folder / "mask.geojson", result.open_slide())
    np.testing.assert_array_equal(back.values[:, :112], result.mask.values[:, :112])


def test_another_library_finds_each_cell_over_its_patch(results, tmp_path, monkeypatch):
    monkeypatch.setattr("napari_msdamil.exports.ome_zarr.CHUNK", 100)
    (folder,) = export(results, tmp_path / "out", formats=["maps"]).folders

    def at(name, row, column, level=0):
        """The channels' values at a level-0 pixel of the slide, whose first has its middle at 0."""
        image = ngff_zarr.from_ngff_zarr(folder / f"maps/{name}.ome.zarr", validate=True).images[level]
        assert image.axes_units["x"] == "micrometer"
        y, x = (
            round((0.5 * i - image.translation[n]) / image.scale[n]) for i, n in ((row, "y"), (column, "x"))
        )
        return np.asarray(image.data)[:, y, x].tolist()

    assert at("evidence_0.5", 224, 672) == pytest.approx([3, -3])
    assert at("evidence_0.5", 223, 672) == at("evidence_0.5", 224, 671) == pytest.approx([1, -1])
    assert (at("attention_1", 0, 447), at("attention_1", 0, 448)) == ([-30], [0])
    assert [at("mask", 80, 240), at("mask", 79, 240), at("mask", 120, 300, 1)] == [
        [STROMA],
        [TUMOR],
        [STROMA],
    ]


def test_tables_and_the_report_hold_the_review_as_text(results, tmp_path, run):
    assert run("export", results, "--out", tmp_path / "out")[0] == 0
    (row,) = pd.read_csv(tmp_path / "out/reviews.csv").to_dict("records")
    assert (row["label"], row["corrected_label"], row["note"]) == ("first", "second", f"'{NOTE}")
    top = pd.read_csv(tmp_path / "out/hot_spots.csv").iloc[0]
    assert (top.x_um, top.y_um, top.compartment) == (392, 168, "tumor")
    patches = pd.read_csv(next(tmp_path.glob("out/*/patches.csv")))
    assert patches.attention @ patches[f"evidence_{CLASSES[0]}"] == pytest.approx(20 / 16)
    page = next(tmp_path.glob("out/*/report.html")).read_text(encoding="utf-8")
    for text in (
        "a&amp;b.tif",
        "&lt;i&gt;p1",
        "&lt;script&gt;",
        "disagrees",
        "second",
        "77.7%",
        "0.900 (0.800",
    ):
        assert text in page
    assert "2 labels were corrected" in page
    assert "<script" not in page and str(tmp_path) not in page
    assert set(re.findall(r'(?:src|href)="(.{5})', page)) == {"data:"}


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_the_report_prints_on_one_page_however_much_it_holds(results, tmp_path):
    result = replace(stored(results), notes=["word " * 400], unfamiliar=True, trained_on=True, damaged=9)
    result.save(next(results.glob("*.zarr")), overwrite=True)
    cohort = msd.ResultsFolder(results).cohort
    cohort.change_review(cohort.cases[0], lambda r: replace(r, note="line\n" * 300, corrected="x" * 900))
    (folder,) = export(results, tmp_path / "out", formats=["report"]).folders
    flags = ["--headless", "--no-sandbox", "--disable-background-networking", f"--user-data-dir={tmp_path}/c"]
    command = ["chromium", *flags, f"--print-to-pdf={tmp_path}/r.pdf", folder / "report.html"]
    subprocess.run(command, check=True, capture_output=True, timeout=120)
    assert len(re.findall(rb"/Type\s*/Page\b", (tmp_path / "r.pdf").read_bytes())) == 1


def test_nothing_is_overwritten_unasked_and_the_user_s_files_never(results, tmp_path, run):
    (folder,) = export(results, tmp_path / "out", formats=["tables"]).folders
    (folder / "mine.txt").write_text("mine")
    status, said = run("export", results, "--out", tmp_path / "out")
    assert (status, "already exists" in said, (folder / "report.html").exists()) == (2, True, False)
    assert run("export", results, "--out", tmp_path / "out", "--overwrite", "--formats", "maps")[0] == 0
    assert sorted(each.name for each in folder.iterdir()) == ["maps", "mine.txt", "patches.csv"]
    assert run("export", results, "--out", tmp_path / "new", "--formats", "pdf")[0] == 2
    assert run("export", tmp_path / "nowhere", "--out", tmp_path / "new")[0] == 2


def test_a_damaged_result_or_a_moved_slide_does_not_stop_the_others(results, tmp_path, run):
    other = msd.open_slide(toy_slide(tmp_path / "other.tif", 2))
    small_result(other).save(damaged := result_path(results, other.path))
    shutil.rmtree(damaged / "member0_outputs_0/c")
    (tmp_path / "moved").mkdir()
    (tmp_path / "a&b.tif").rename(tmp_path / "moved/a&b.tif")
    toy_slide(tmp_path / "a&b.tif", 3)
    done = export(results, tmp_path / "out")
    assert not done.folders and not list(tmp_path.glob("out/*/report.html"))
    assert ["not the slide" in done.failures[0], "damaged" in done.failures[1]] == [True, True]
    status, said = run("export", results, "--out", tmp_path / "again", "--slides", tmp_path / "moved")
    assert (status, "Exported 1 of 2" in said) == (1, True)


def test_results_of_a_mask_alone_or_without_attention_export_what_they_have(results, tmp_path):
    slide, other = stored(results).open_slide(), msd.open_slide(toy_slide(tmp_path / "other.tif", 2))
    masked, plain = export(
        [msd.Result.of(slide, mask=stored(results).mask), small_result(other, "mean")], tmp_path / "out"
    ).folders
    assert sorted(each.name for each in masked.iterdir()) == [
        "bed.geojson",
        "maps",
        "mask.geojson",
        "report.html",
    ]
    assert {each.name for each in (plain / "maps").iterdir()} == {
        "contribution_0.5.ome.zarr",
        "contribution_1.ome.zarr",
        "evidence_0.5.ome.zarr",
        "evidence_1.ome.zarr",
        "fine_evidence_0.5.ome.zarr",
        "fine_evidence_1.ome.zarr",
    }
    patches = pd.read_csv(plain / "patches.csv")
    assert "attention" not in " ".join(patches.columns)
    p = small_result(other, "mean").probabilities[CLASSES[0]]
    assert patches[f"contribution_{CLASSES[0]}"].sum() == pytest.approx(np.log(p / (1 - p)), abs=1e-4)


def test_qupath_gets_every_patch_as_a_tile_whose_contributions_add_up(toy_model, toy_cohort, tmp_path):
    result = msd.predict(toy_model, toy_cohort[1].slide)
    (folder,) = export(result, tmp_path, formats=["geojson"]).folders
    total = attention = 0
    for scale, heat in result.attention.items():
        tiles = json.loads((folder / f"tiles_{scale:g}.geojson").read_text())["features"]
        assert len(tiles) == np.isfinite(heat.values).sum()
        for tile in tiles:
            square, figures = shape(tile["geometry"]), tile["properties"]["measurements"]
            assert tile["properties"]["objectType"] == "tile" and square.area == (448 * scale) ** 2
            there = heat.at(square.centroid.y / 2, square.centroid.x / 2)
            assert figures["Attention logit"] == pytest.approx(there, rel=1e-4)
            total += figures["Contribution for dotted"]
            attention += figures["Attention"]
    p = result.probabilities["dotted"]
    assert (total, attention) == pytest.approx((np.log(p / (1 - p)), 1), abs=1e-3)


def test_a_notebook_shows_a_result_in_brief_and_its_names_as_text(results):
    result = replace(stored(results), notes=[NOTE], unfamiliar=True)
    assert len(repr(result)) < 80 and "'a&b.tif'" in repr(result) and "unfamiliar" in repr(result)
    shown = result._repr_html_()
    assert "a&amp;b.tif" in shown and "<script>" not in shown and "&lt;b&gt;$bad$ 77.7%" in shown
