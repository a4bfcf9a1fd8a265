"""Which of QuPath's objects and of CAMELYON's groups are outlines of what."""

import json

import numpy as np
import pytest

import napari_msdamil as msd
from napari_msdamil.slides.writer import write_slide


@pytest.fixture(scope="module")
def slide(tmp_path_factory):
    return msd.open_slide(
        write_slide(tmp_path_factory.mktemp("a") / "a.tif", np.full((512, 512, 3), 240, np.uint8), 1)
    )


def square(start, side):
    return [(start, start), (start + side, start), (start + side, start + side), (start, start + side)]


def thing(kind, name, start, side, **more):
    geometry = {"type": "Polygon", "coordinates": [square(start, side)]} if side else None
    properties = {"objectType": kind, "classification": name and {"name": name}, **more}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def areas(path, slide):
    """The pixels of tumor, and of the regions."""
    maps = msd.read_mask(path, slide), msd.read_regions(path, slide)
    return [round(np.count_nonzero(each.values == 1) * each.cell**2) for each in maps]


def test_detections_are_passed_over_and_children_are_read(slide, tmp_path):
    cells = [thing("cell", "Immune cells", 80, 16), thing("detection", "Tumor", 480, 16)]
    cells += [{"type": "Feature", "id": "PathCellObject", "geometry": cells[1]["geometry"]}]
    tumor = thing(
        "annotation", "Tumor", 0, 400, childObjects=[*cells, thing("annotation", "Ignore*", 160, 80)]
    )
    (path := tmp_path / "a.geojson").write_text(json.dumps(thing("root", None, 0, 0, childObjects=[tumor])))
    assert areas(path, slide) == [400**2 - 80**2] * 2
    path.write_text(json.dumps(cells))
    with pytest.raises(msd.InputError, match="only detections"):
        msd.read_mask(path, slide)


def test_tiles_count_only_if_no_annotation_has_a_class(slide, tmp_path):
    tiles = [thing("tile", "Tumor", 0, 80), thing("tile", "Stroma", 80, 80)]
    (path := tmp_path / "a.geojson").write_text(json.dumps([thing("annotation", None, 0, 400), *tiles]))
    assert areas(path, slide) == [80**2, 400**2]
    path.write_text(json.dumps([thing("annotation", "Tumor", 0, 400), *tiles]))
    assert areas(path, slide) == [400**2, 400**2]


@pytest.mark.parametrize(
    ("outer", "inner", "cut_from_regions"),
    [
        ("_0", "_2", True),
        ("_1", "Exclusion", True),
        ("metastases", "normal", True),
        ("Tumor", "normal", False),
    ],
)
def test_camelyons_groups(slide, tmp_path, outer, inner, cut_from_regions):
    def outline(group, corners):
        points = "".join(f'<Coordinate X="{x}" Y="{y}"/>' for x, y in corners)
        return f'<Annotation Type="Polygon" PartOfGroup="{group}">{points}</Annotation>'

    outlines = outline(outer, square(0, 400)) + outline(inner, square(80, 160))
    (path := tmp_path / "a.xml").write_text(f"<ASAP_Annotations>{outlines}</ASAP_Annotations>")
    assert areas(path, slide) == [400**2 - 160**2, 400**2 - 160**2 * cut_from_regions]
