import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import slide_files
import tifffile
from toys import toy_pixels, toy_slide

import napari_msdamil as msd
from napari_msdamil.core.progress import Progress
from napari_msdamil.slides.writer import write_slide
from napari_msdamil.workflows.sources.pixels import PixelSource
from napari_msdamil.workflows.survey import survey

pytestmark = pytest.mark.usefixtures("toy_masks")

TILE_0_2 = 2
"""A toy slide has tiles of 256 px. This one lies under rows 0 and 1, columns 2 and 3, of the patches."""


def scored(result, scale=0.5):
    return np.isfinite(result.attention[scale].values)


@pytest.mark.parametrize("filling", [bytes, np.random.default_rng(0).bytes], ids=["zeros", "noise"])
def test_patches_on_a_damaged_tile_are_left_out_and_counted(toy_model, tmp_path, filling):
    intact = msd.predict(toy_model, toy_slide(tmp_path / "a.tif", 20))
    path = slide_files.spoil(toy_slide(tmp_path / "b.tif", 20), [TILE_0_2], filling=filling)
    expected = scored(intact)
    expected[:2, 2:4] = False
    first, again = msd.predict(toy_model, path), msd.predict(toy_model, path)
    assert (intact.damaged, first.damaged, again.damaged) == (0, 1, 1)
    assert "1 damaged tile was left out." in first.notes
    np.testing.assert_array_equal(scored(first), expected)
    assert first.probabilities == again.probabilities


def test_a_damaged_coarse_tile_is_made_from_the_finer_level(toy_model, tmp_path):
    intact = msd.predict(toy_model, toy_slide(tmp_path / "a.tif", 21))
    result = msd.predict(toy_model, slide_files.spoil(toy_slide(tmp_path / "b.tif", 21), [0], level=1))
    assert result.damaged == 1
    np.testing.assert_array_equal(scored(result), scored(intact))
    assert result.probabilities == pytest.approx(intact.probabilities, abs=0.01)


def test_a_tile_whose_length_is_lost_is_damaged_not_glass(tmp_path):
    path = write_slide(tmp_path / "a.tif", toy_pixels(0), 0.5, downsamples=(1,))
    with tifffile.TiffFile(path, mode="r+") as file:
        tag = file.pages[0].tags["TileByteCounts"]
        tag.overwrite([0 if index == TILE_0_2 else count for index, count in enumerate(tag.value)])
    slide = msd.open_slide(path)
    assert not msd.tissue(slide).values[:16, 32:48].any()
    assert slide.damaged == {(0, 0, 2)}


@pytest.mark.parametrize("filling", [bytes, np.random.default_rng(0).bytes], ids=["zeros", "noise"])
def test_damage_inside_a_jpeg_2000_tile_is_found(tmp_path, filling):
    path = write_slide(tmp_path / "a.tif", toy_pixels(0), 0.5, downsamples=(1,), compression="jpeg2000")
    slide = msd.open_slide(slide_files.spoil(path, [TILE_0_2], filling=lambda count: filling(count // 2)))
    assert not msd.tissue(slide).values[:16, 32:48].any()
    assert slide.damaged == {(0, 0, 2)}


def test_openslide_goes_on_after_a_damaged_tile(tmp_path):
    path = slide_files.write_mirax(tmp_path / "a.mrxs", toy_pixels(0))
    with (tmp_path / "a/Data0000.dat").open("r+b") as file:
        file.write(bytes(2000))
    slide = msd.open_slide(path)
    tissue = msd.tissue(slide).values
    assert slide.damaged == {(0, 0, 0)}
    assert not tissue[:32, :32].any() and tissue[32:56, :56].all()


def test_segmenting_leaves_a_damaged_tile_out(tmp_path):
    mask = msd.segment(slide_files.spoil(toy_slide(tmp_path / "a.tif", 22, dotted=True), [TILE_0_2])).values
    assert not mask[:32, 64:96].any() and mask[:48, :48].mean() > 0.9


def test_the_paper_preset_finds_damage_before_it_trains(tmp_path):
    slide = msd.open_slide(slide_files.spoil(toy_slide(tmp_path / "a.tif", 23), [0]))
    settings = msd.Settings(preset="paper").resolved()
    for patches in survey(PixelSource(slide), None, None, settings, None, Progress()).views["whole"]:
        assert set(map(tuple, patches.grid.cells)) == set(np.ndindex(4, 4)) - set(np.ndindex(2, 2))


def test_a_batch_names_each_bad_slide_and_goes_on(toy_model, tmp_path, run):
    toy_model.save(tmp_path / "model")
    (slides := tmp_path / "slides").mkdir()
    write_slide(slides / "blank.tif", np.full((512, 512, 3), 244, np.uint8), 0.5)
    toy_slide(slides / "coarse.tif", 0, mpp=2)
    toy_slide(slides / "cut.tif", 0).write_bytes((slides / "cut.tif").read_bytes()[:50_000])
    (slides / "empty.svs").touch()
    slide_files.spoil(toy_slide(slides / "one tile.tif", 24), [TILE_0_2])
    slide_files.spoil(toy_slide(slides / "ruined.tif", 0), range(16))
    slide_files.write_dicom(slides, toy_pixels(0))[0].write_bytes(b"")
    status, printed = run("predict", tmp_path / "model", slides, "--out", tmp_path / "out")
    table = pd.read_csv(tmp_path / "out/predictions.csv")
    causes = {
        "1.2.3.1.dcm": "1.2.3.2.dcm is damaged",
        "blank.tif": "no tissue",
        "coarse.tif": "scales such as 2,4",
        "cut.tif": "truncated",
        "empty.svs": "it is empty",
        "ruined.tif": "16 of its tiles are damaged",
    }
    rows = {Path(row.slide).name: row for row in table.itertuples()}
    assert status == 1 and "Traceback" not in printed and len(rows) == 7
    for name, cause in causes.items():
        assert name in rows[name].status and cause in rows[name].status
    assert (rows["one tile.tif"].status, rows["one tile.tif"].damaged_tiles) == ("ok", 1)


def test_randomly_damaged_slides_are_refused_or_read_rightly(request):
    command = [sys.executable, "-m", "benchmarks.robustness", "damaged_slides", "--files=40"]
    done = subprocess.run(command, cwd=request.config.rootpath, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
