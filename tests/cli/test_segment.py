import json

import numpy as np
import pandas as pd
import pytest
import shapely
from PIL import Image
from typer.testing import CliRunner

from napari_msdamil.cli import app
from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import InputError
from napari_msdamil.core.maps import OTHER, STROMA, TUMOR, Map
from napari_msdamil.slides.slide import open_slide
from napari_msdamil.slides.writer import write_slide
from napari_msdamil.storage.masks import keep_segmenter, stored_areas
from napari_msdamil.storage.results.result import Result, load_result, result_path
from napari_msdamil.storage.study import open_study
from napari_msdamil.workflows.export import export
from napari_msdamil.workflows.segment.strokes import refine

pytestmark = pytest.mark.usefixtures("toy_masks")


def run(*arguments):
    return CliRunner().invoke(app, ["segment", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture
def pink(tmp_path):
    """400 x 400 µm of tissue."""
    return write_slide(tmp_path / "pink.tif", np.full((400, 400, 3), (230, 150, 200), np.uint8), 1.0)


def test_a_cohort_with_a_mask_regions_and_a_broken_slide(pink, tmp_path):
    Image.fromarray(np.array([[TUMOR, OTHER], [STROMA, STROMA]], np.uint8)).save(tmp_path / "mask.png")
    (tmp_path / "roi.geojson").write_text(shapely.to_geojson(shapely.box(0, 0, 200, 280)))
    (tmp_path / "broken.tif").write_bytes(b"II")
    (tmp_path / "c.csv").write_text("slide,mask,roi\npink.tif,mask.png,roi.geojson\nbroken.tif,,\n")
    assert run(tmp_path / "c.csv", "--out", tmp_path / "out").exit_code == 1
    good, bad = pd.read_csv(tmp_path / "out/areas.csv").itertuples()
    assert (good.tumor_mm2, good.stroma_mm2, good.other_mm2, good.tumor_stroma_ratio) == (
        0.04,
        0.016,
        0,
        0.7143,
    )
    assert (good.within, good.mask, good.status) == ("roi", "imported", "ok")
    assert "broken.tif" in bad.status
    assert load_result(result_path(tmp_path / "out", pink)).mask.at(100, 300) == OTHER


def test_a_saved_segmenter_is_used_and_nothing_is_overwritten_unasked(pink, tmp_path):
    refine([(open_slide(pink), Map(np.array([[TUMOR]], np.uint8), 400.0))]).save(tmp_path / "s.safetensors")
    arguments = pink, "--out", tmp_path / "out", "--segmenter", tmp_path / "s.safetensors"
    assert "tumor 0.160 mm², stroma 0.000 mm², ratio 1.00" in run(*arguments).stdout
    with pytest.raises(InputError, match="--overwrite"):
        run(*arguments)
    assert run(*arguments, "--overwrite").exit_code == 0
    Result.of(open_slide(pink), model="m").save(result_path(tmp_path / "out", pink), overwrite=True)
    with pytest.raises(InputError, match="holds predictions"):
        run(*arguments, "--overwrite")


def test_a_study_is_segmented_by_its_own_segmenter(pink, tmp_path):
    study = open_study(tmp_path / "study")
    study.add([Case(pink)])
    for name, painted in (("tumor", TUMOR), ("stroma", STROMA)):
        segmenter = refine([(open_slide(pink), Map(np.array([[painted]], np.uint8), 400.0))])
        segmenter.save(study.segmenter_path, overwrite=True)
        output = run(study.path, "--out", tmp_path / name).stdout
        assert f"{name} 0.160 mm²" in output
    assert "ratio none, with less than 0.005 mm² of tumor" in output


def test_a_study_keeps_its_masks_and_exports_them_as_they_are_now(pink, tmp_path):
    study = open_study(tmp_path / "study")
    (case,) = study.add([Case(pink)])

    def paint(label):
        keep_segmenter(study, refine([(open_slide(pink), Map(np.array([[label]], np.uint8), 400.0))]))

    def exported(name):
        (folder,) = export(study, tmp_path / name).folders
        files = [folder / each for each in ("mask.geojson", "bed.geojson")]
        features = [
            each for file in files if file.exists() for each in json.loads(file.read_text())["features"]
        ]
        return [each["properties"]["classification"]["name"] for each in features]

    paint(TUMOR)
    assert exported("first") == ["Tumor", "Tumor bed"]
    assert stored_areas(study)[case.key]["bed_ratio"] == 1
    paint(OTHER)
    assert stored_areas(study) == {case.key: {"mask": "outdated"}}
    assert exported("second") == ["Other"]
    study.set_regions(case, shapely.to_geojson(shapely.box(0, 0, 200, 400)))
    assert stored_areas(study) == {case.key: {"mask": "outdated"}}
    assert run(study.path).exit_code == 0
    row = stored_areas(study)[case.key]
    assert (row["other_mm2"], row["within"], row["no_ratio"]) == (0.08, "roi", "less than 0.005 mm² of tumor")
    with pytest.raises(InputError, match="--out"):
        run(pink)
