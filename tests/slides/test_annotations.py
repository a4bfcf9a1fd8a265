import gzip
import json
import math
import re
import zipfile

import numpy as np
import pytest

from napari_msdamil import InputError, Progress, open_slide, read_mask, read_regions
from napari_msdamil.slides.annotations import files
from napari_msdamil.slides.writer import write_slide


@pytest.fixture(scope="module")
def slide(tmp_path_factory):
    path = tmp_path_factory.mktemp("slide") / "a.tif"
    return open_slide(write_slide(path, np.full((400, 800, 3), 240, np.uint8), 1))


@pytest.fixture
def area(slide, tmp_path):
    """The µm² of a file's regions, and what was said of it."""

    def read(content):
        (tmp_path / "r").write_bytes(content.encode() if isinstance(content, str) else content)
        notes = []
        regions = read_regions(tmp_path / "r", slide, Progress(lambda note: notes.append(note.text)))
        return regions.values.sum() * regions.cell**2, "".join(notes)

    return read


def box(left, top, side):
    return [[left, top], [left + side, top], [left + side, top + side], [left, top + side]]


def geojson(*outlines):
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Polygon", "coordinates": [ring]},
            "properties": {"classification": {"name": name}},
        }
        for name, ring in outlines
    ]
    return json.dumps(features)


def imagescope(*layers):
    def region(kind, negative, corners):
        points = "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in corners)
        return f'<Region Type="{kind}" NegativeROA="{negative}"><Vertices>{points}</Vertices></Region>'

    inside = (
        f'<Annotation Name="Tumor"><Regions>{"".join(region(*each) for each in layer)}</Regions></Annotation>'
        for layer in layers
    )
    return f"<Annotations>{''.join(inside)}</Annotations>"


def asap(*outlines):
    def outline(kind, group, corners):
        points = [f'<Coordinate Order="{n}" X="{x},0" Y="{y}"/>' for n, (x, y) in enumerate(corners)]
        shuffled = f"<Coordinates>{''.join(points[::2] + points[1::2])}</Coordinates>"
        return f'<Annotation Type="{kind}" PartOfGroup="{group}">{shuffled}</Annotation>'

    inside = "".join(outline(*each) for each in outlines)
    return f"<ASAP_Annotations><Annotations>{inside}</Annotations></ASAP_Annotations>"


OUTER, HOLE, ISLAND = box(400, 40, 320), box(480, 80, 160), box(520, 120, 40)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            imagescope([(0, 1, HOLE), (1, 0, OUTER), (0, 0, ISLAND), (4, 0, box(0, 0, 80))]),
            320**2 - 160**2 + 40**2,
        ),
        (imagescope([(0, 0, HOLE)], [(0, 0, OUTER), (0, 1, HOLE)]), 320**2),
        (imagescope([(2, 0, OUTER[::2])]), pytest.approx(math.pi * 160**2, rel=0.02)),
        (imagescope([(0, 1, HOLE)]), 400 * 800 - 160**2),
        (
            asap(("Spline", "_0", OUTER), ("Polygon", "_2", HOLE), ("PointSet", "_0", box(0, 0, 80))),
            320**2 - 160**2,
        ),
        (geojson(("Ignore*", HOLE), ("", box(1, 1, 1))), 400 * 800 - 160**2),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_area_of_each_programs_regions(area, text, expected, encoding):
    assert area(text.encode(encoding))[0] == expected


def test_packed_files_are_read_within_the_limit(area, tmp_path, monkeypatch):
    text = geojson(("Tumor", HOLE))
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.geojson", text)
        archive.writestr("__MACOSX/._a.geojson", "junk")
    packed = [gzip.compress(text.encode()), (tmp_path / "a.zip").read_bytes()]
    assert [area(each) for each in packed] == [(160**2, "")] * 2
    monkeypatch.setattr(files, "MOST_BYTES", 100)
    for each in packed:
        with pytest.raises(InputError, match="larger than"):
            area(each)


def test_stray_clicks_and_outlines_off_the_slide_are_counted(area):
    strays = [[[5, 5]], [[5, 5], [5, 5]], [[5, 5], [9, 9], [5, 5]], []]
    covered, said = area(geojson(("", HOLE), ("", box(40, 440, 80)), *(("", each) for each in strays)))
    assert covered == 160**2 and "stray clicks: 4; off a.tif: 1" in said
    with pytest.raises(InputError, match="none of its regions"):
        area(geojson(("Ignore*", box(9000, 0, 80))))


def test_entities_are_never_expanded(area):
    with pytest.raises(InputError, match="entities"):
        area(
            '<!DOCTYPE Annotations [<!ENTITY a "Tumor">]>'
            + imagescope([(0, 0, HOLE)]).replace("Tumor", "&a;")
        )


def test_xml_gives_a_mask_too(slide, tmp_path):
    (tmp_path / "a.xml").write_text(imagescope([(0, 0, OUTER), (0, 1, HOLE)]))
    mask = read_mask(tmp_path / "a.xml", slide)
    assert (mask.values == 1).sum() * mask.cell**2 == 320**2 - 160**2


def test_a_real_imagescope_file_has_the_areas_that_it_states(data, slide):
    path = data / "annotations/TCGA-EJ-5518-01Z-00-DX1.xml"
    stated = list(map(float, re.findall(r' Area="([\d.]+)"', path.read_text())))
    assert [each.polygon.area for each in files.read_annotations(path, slide)] == pytest.approx(
        stated, rel=0.01
    )


def test_an_imported_mask_counts_what_it_leaves_out(slide, tmp_path):
    path = tmp_path / "mask.geojson"
    path.write_text(geojson(("Tumor", box(40, 40, 80)), ("Tumor", [[5, 5]]), ("Tumor", box(40, 440, 80))))
    notes = []
    mask = read_mask(path, slide, Progress(lambda note: notes.append(note.text)))
    assert (mask.values == 1).sum() * mask.cell**2 == 80**2
    assert "stray clicks: 1; off a.tif: 1" in "".join(notes)
