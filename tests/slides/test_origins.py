"""A patch and an outline from each program fall on the same tissue, wherever the scan lies in its canvas."""

import json

import h5py
import numpy as np
import openslide
import pytest
import tifffile
from feature_files import write_plain, write_trident
from hypothesis import given, settings
from hypothesis import strategies as st
from slide_files import write_leica

import napari_msdamil as msd
from napari_msdamil.encoding.imported.files import read_features
from napari_msdamil.encoding.imported.patches import placed

SIDE, MPP = 128, 0.5
ONE = np.ones((1, 4), np.float32)
places = st.tuples(st.integers(0, 24), st.integers(0, 40)).map(lambda place: 16 * np.array(place))


def square(x, y):
    return [(x, y), (x + SIDE, y), (x + SIDE, y + SIDE), (x, y + SIDE)]


def feature_files(folder, xy):
    clam = write_plain(folder / "clam.h5", features=ONE, coords=[xy])
    with h5py.File(clam, "a") as file:
        file["coords"].attrs.update(patch_size=SIDE, downsample=(1, 1))
    trident = write_trident(folder / "trident.h5", [xy], ONE, side=SIDE)
    with h5py.File(trident, "a") as file:
        file["coords"].attrs.update(level0_width=20_000, level0_height=20_000)
    stated = {"extractor": "uni", "unit": "um", "tile_size_um": SIDE * MPP}
    return clam, trident, write_plain(folder / "stamp.h5", stated, feats=ONE, coords=[np.multiply(xy, MPP)])


def outline_files(folder, in_canvas, in_scan, scan_shape):
    def corners(tag, xy):
        return "".join(f'<{tag} X="{x}" Y="{y}"/>' for x, y in square(*xy))

    geometry = {"type": "Polygon", "coordinates": [square(*in_scan)]}
    texts = {
        "asap": f'<ASAP_Annotations><Annotation PartOfGroup="Tumor">{corners("Coordinate", in_canvas)}'
        "</Annotation></ASAP_Annotations>",
        "imagescope": f'<Annotations><Annotation Name="Tumor"><Region><Vertices>{corners("Vertex", in_scan)}'
        "</Vertices></Region></Annotation></Annotations>",
        "qupath": json.dumps(
            {"type": "Feature", "geometry": geometry, "properties": {"classification": "Tumor"}}
        ),
    }
    for name, text in texts.items():
        (folder / name).write_text(text)
    for name, shape, (x, y) in (("canvas", (20_000, 20_000), in_canvas), ("scan", scan_shape, in_scan)):
        image = np.zeros(np.array(shape) // 16, np.uint8)
        image[y // 16 : (y + SIDE) // 16, x // 16 : (x + SIDE) // 16] = 1
        tifffile.imwrite(folder / name, image)
    return [folder / name for name in (*texts, "canvas", "scan")]


def box_of(found):
    cells = np.argwhere(found.values == 1)
    return found.origin + np.array([cells.min(axis=0), cells.max(axis=0) + 1]) * found.cell


@settings(max_examples=6, deadline=None, derandomize=True)
@given(places.map(lambda place: 25 * place + 16), places)
def test_every_source_finds_the_same_tissue(tmp_path_factory, corner, tissue):
    folder = tmp_path_factory.mktemp("leica")
    pixels = np.full((512, 768, 3), 240, np.uint8)
    pixels[tissue[0] : tissue[0] + SIDE, tissue[1] : tissue[1] + SIDE] = (150, 60, 140)
    slide = msd.open_slide(write_leica(folder / "a.scn", pixels, MPP, tuple(corner)))
    in_canvas = (corner + tissue)[::-1].tolist()
    with openslide.OpenSlide(slide.path) as theirs:
        assert np.asarray(theirs.read_region(in_canvas, 0, (SIDE, SIDE)))[..., 1].mean() == pytest.approx(
            60, abs=5
        )
    truth = np.array([tissue, tissue + SIDE]) * MPP
    assert slide.read(tuple(truth[0]), (SIDE, SIDE), MPP)[..., 1].mean() == pytest.approx(60, abs=5)
    for path in feature_files(folder, in_canvas):
        drawn = placed(read_features(path), slide.spacing, slide).paint(np.ones(1))
        np.testing.assert_allclose(box_of(drawn), truth, atol=0.01, err_msg=path.name)
    for path in outline_files(folder, in_canvas, tissue[::-1].tolist(), slide.shape):
        for read in (msd.read_regions, msd.read_mask):
            np.testing.assert_allclose(box_of(read(path, slide)), truth, atol=0.01, err_msg=path.name)
    geometry = {"type": "Polygon", "coordinates": [square(*in_canvas)]}
    contour = {"type": "Feature", "geometry": geometry, "properties": {"tissue_id": 0}}
    (path := folder / "trident.geojson").write_text(json.dumps([contour]))
    np.testing.assert_allclose(box_of(msd.read_regions(path, slide)), truth, atol=0.01)
