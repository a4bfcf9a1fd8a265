import json

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_msdamil.core.errors import SlideError
from napari_msdamil.core.maps import Map
from napari_msdamil.slides.slide import open_slide
from napari_msdamil.slides.writer import write_slide
from napari_msdamil.tissues.regions import draw, read_regions, regions_map


@pytest.fixture
def slide(tmp_path):
    """160 µm high and 320 µm wide: 20 x 40 cells."""
    return open_slide(write_slide(tmp_path / "s.tif", np.full((320, 640, 3), 200, np.uint8), 0.5))


def feature(geometry, name=None):
    properties = {"classification": {"name": name}} if name else None
    return {"type": "Feature", "geometry": geometry.__geo_interface__, "properties": properties}


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.integers(0, 2**32), st.integers(3, 12))
def test_a_cell_is_drawn_exactly_when_its_middle_is_inside(seed, corners):
    rng = np.random.default_rng(seed)
    polygon = shapely.Polygon(rng.uniform(-40, 140, (corners, 2)))
    target = Map(np.zeros((20, 30), bool), 3.0, (5.0, -7.0))
    draw(target, polygon, True)
    y, x = target.centres()
    assert np.array_equal(target.values, shapely.contains_xy(polygon, y[:, None], x))


@pytest.mark.parametrize(
    "wrap",
    [
        lambda each: each,
        lambda each: each["geometry"],
        lambda each: [each, feature(shapely.Point(5, 5))],
        lambda each: {"type": "FeatureCollection", "features": [each]},
    ],
)
def test_geojson_is_x_y_in_level_0_pixels_and_keeps_its_holes(slide, tmp_path, wrap):
    ring = shapely.box(160, 32, 480, 160) - shapely.box(320, 64, 352, 96)
    (tmp_path / "r.geojson").write_text(json.dumps(wrap(feature(ring))))
    expected = np.zeros((20, 40), bool)
    expected[2:10, 10:30] = True
    expected[4:6, 20:22] = False
    assert np.array_equal(read_regions(tmp_path / "r.geojson", slide).values, expected)


def test_ignored_annotations_are_cut_out(slide, tmp_path):
    features = [feature(shapely.box(0, 0, 32, 32), "Ignore*"), feature(shapely.box(0, 0, 64, 64), "Tumor")]
    (tmp_path / "r.geojson").write_text(json.dumps(features))
    assert read_regions(tmp_path / "r.geojson", slide).values.sum() == 16 - 4


def test_overlapping_polygons_are_united(slide):
    square = np.array([(0, 0), (0, 32), (32, 32), (32, 0)])
    assert regions_map([square, square + 16, square[:2]], slide).values.sum() == 16 + 16 - 4


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "cannot be read as GeoJSON"),
        ('{"type": "Blob"}', "cannot be read as GeoJSON"),
        ("[3]", "cannot be read as GeoJSON"),
        ("[]", "none of its regions"),
        (shapely.to_geojson(shapely.box(9000, 9000, 9900, 9900)), "none of its regions"),
        ('{"type": "Polygon", "coordinates": [[[0, 0], [1e999, 0], [5, 5], [0, 0]]]}', "coordinates"),
    ],
)
def test_bad_regions_name_the_file_and_the_cause(slide, tmp_path, text, cause):
    (tmp_path / "r.geojson").write_text(text)
    with pytest.raises(SlideError, match=f"r.geojson: .*{cause}"):
        read_regions(tmp_path / "r.geojson", slide)
