import json

import numpy as np
import pytest
import shapely
import tifffile
from PIL import Image

from napari_msdamil.core.errors import SlideError
from napari_msdamil.core.maps import GLASS, OTHER, STROMA, TUMOR
from napari_msdamil.segmentation.imported import read_mask
from napari_msdamil.segmentation.measures import measure
from napari_msdamil.slides.slide import open_slide
from napari_msdamil.slides.writer import write_slide

LABELS = np.random.default_rng(0).integers(0, 4, (40, 80), np.uint8)


@pytest.fixture
def slide(tmp_path):
    """40 x 80 cells, with glass from column 60."""
    pixels = np.full((320, 640, 3), 245, np.uint8)
    pixels[:, :480] = 230, 150, 200
    return open_slide(write_slide(tmp_path / "s.tif", pixels, 0.5, compression=None))


def write_annotations(path, *annotations):
    features = [
        {
            "type": "Feature",
            "geometry": shapely.box(*box).__geo_interface__,
            "properties": {"classification": kind},
        }
        for box, kind in annotations
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def test_qupath_classes_nest_whatever_their_order(slide, tmp_path):
    path = write_annotations(
        tmp_path / "m.geojson",
        ((96, 48, 112, 64), {"name": "Necrosis"}),
        ((80, 40, 160, 80), {"names": ["Tumor", "Positive"]}),
        ((0, 0, 320, 160), {"name": "Stroma"}),
        ((8, 8, 16, 16), None),
    )
    expected = np.full((40, 80), GLASS)
    expected[:, :60] = OTHER
    expected[:20, :40] = STROMA
    expected[5:10, 10:20] = TUMOR
    expected[6:8, 12:14] = OTHER
    assert np.array_equal(read_mask(path, slide).values, expected)


@pytest.mark.parametrize(
    ("name", "marked"),
    [("m.png", True), ("m.png", np.uint8(1)), ("m.tif", np.uint8(255)), ("m.geojson", None)],
)
def test_where_only_tumor_is_marked_the_other_tissue_is_stroma(slide, tmp_path, name, marked):
    expected = np.full((40, 80), GLASS)
    expected[:, :60] = STROMA
    expected[:20, :30] = TUMOR
    if marked:
        Image.fromarray((expected == TUMOR) * marked).save(tmp_path / name)
    else:
        write_annotations(tmp_path / name, ((0, 0, 240, 160), {"name": "Tumor"}))
    mask = read_mask(tmp_path / name, slide)
    assert np.array_equal(mask.values, expected)
    assert measure(mask).whole.ratio == pytest.approx(0.25)


def test_annotations_without_tumor_or_stroma_are_refused(slide, tmp_path):
    with pytest.raises(SlideError, match=r"m\.json: no annotation of class Tumor or Stroma"):
        read_mask(write_annotations(tmp_path / "m.json", ((0, 0, 99, 99), None)), slide)


@pytest.mark.parametrize("factor", [1, 2, 8])
@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("m.png", lambda path, labels: Image.fromarray(labels).save(path)),
        ("m.tif", lambda path, labels: tifffile.imwrite(path, labels, tile=(48, 48), compression="zlib")),
        ("m.tif", lambda path, labels: tifffile.imwrite(path, labels.astype(np.int32), rowsperstrip=7)),
    ],
)
def test_a_label_image_of_any_size_lands_on_the_slide(slide, tmp_path, factor, name, write):
    write(tmp_path / name, LABELS.repeat(factor, 0).repeat(factor, 1))
    assert np.array_equal(read_mask(tmp_path / name, slide).values, LABELS)


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (LABELS * 85, "values must be"),
        (np.where(LABELS == OTHER, 255, LABELS), "values must be"),
        (LABELS.T, "are not the 640 x 320"),
        (np.dstack([LABELS] * 3), "channels"),
    ],
)
@pytest.mark.parametrize("name", ["m.png", "m.tif"])
def test_a_wrong_label_image_is_refused(slide, tmp_path, labels, cause, name):
    Image.fromarray(labels).save(tmp_path / name)
    with pytest.raises(SlideError, match=f"{name}: .*{cause}"):
        read_mask(tmp_path / name, slide)
