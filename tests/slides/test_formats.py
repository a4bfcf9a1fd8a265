import json
import os
import pickle
import shutil
import struct
import tracemalloc
import zlib

import cv2
import imagecodecs
import numpy as np
import pytest
import slide_files as files
import tifffile
from PIL import Image

from napari_msdamil import InputError, open_slide
from napari_msdamil.cohort.inputs import gather
from napari_msdamil.slides.readers.handles import MOST_OPEN
from napari_msdamil.slides.writer import write_slide

SEEDS = np.random.default_rng(0).integers(90, 240, (12, 16, 3), np.uint8)
PIXELS = cv2.resize(SEEDS, (1024, 768), interpolation=cv2.INTER_CUBIC)


def whole(slide):
    return slide.pyramid.read((0, 0), slide.shape, (1, 1))


def error_of(slide, pixels=PIXELS, step=1):
    expected = files.shrunk(pixels, step)
    return cv2.absdiff(slide.pyramid.read((0, 0), expected.shape[:2], (step, step)), expected).mean()


@pytest.mark.parametrize(
    ("pattern", "most"),
    [
        ("dicom/*-ybr-full", 0),
        ("dicom/*-jpeg", 3.5),
        ("*/*.jp2.tiff", 1),
        ("*/*.jpeg.tiff", 4),
        ("*/*.webp.*", 6),
    ],
)
def test_every_copy_of_a_real_slide_has_its_colours(data, pattern, most):
    original = whole(open_slide(data / "formats/aperio/CMU-1-Small-Region.svs"))
    assert error_of(open_slide(next((data / "formats").glob(pattern))), original) <= most


@pytest.mark.parametrize("pattern", ["*/*.jpeg.tiff", "ome-tiff/OS-1*", "ome-tiff/OS-2-vsi*", "wrong*/*"])
def test_real_jpeg_tiles_equal_tifffiles(data, pattern):
    path = next((data / "formats").glob(pattern))
    np.testing.assert_array_equal(whole(open_slide(path)), tifffile.imread(path))


WRITERS = {
    "a.svs": files.write_svs,
    "a.scn": files.write_leica,
    "a.bif": files.write_ventana,
    "a.mrxs": files.write_mirax,
    "dicom": lambda path, pixels: files.write_dicom(path, pixels)[0],
    "dicom without a list of frames": lambda path, pixels: files.write_dicom(path, pixels, listed=False)[0],
    "dicom uncompressed": lambda path, pixels: files.write_dicom(path, pixels, raw=True)[0],
    "5.ome.zarr": files.write_zarr,
    "4.ome.zarr": lambda path, pixels: files.write_zarr(path, pixels, version="0.4", axes="tczyx"),
    "channels last.zarr": lambda path, pixels: files.write_zarr(path, pixels, axes="yxc"),
    "16 bit.zarr": lambda path, pixels: files.write_zarr(path, pixels.astype(np.uint16) * 257),
    "wrong extension.JPG": files.write_svs,
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_its_pixels_and_never_its_label(tmp_path, name):
    (folder := tmp_path / "Präparat 病理").mkdir()
    slide = open_slide(WRITERS[name](folder / name, PIXELS))
    assert (slide.shape, slide.spacing) == ((768, 1024), (0.5, 0.5))
    assert max(error_of(slide, step=step) for step in (1, 2, 4, 8)) < 2.5


def test_philips_padding_shifts_no_level_and_a_missing_tile_is_glass(tmp_path):
    pixels = cv2.resize(PIXELS, (1200, 700))
    slide = open_slide(files.write_philips(tmp_path / "a.tiff", pixels))
    assert (slide.source.format, slide.mpp) == ("philips (OpenSlide)", 0.5)
    assert error_of(slide, pixels, step=4) == 0
    pixels[:256, 256:512] = 255
    assert error_of(slide, pixels) == 0


def test_a_label_larger_than_the_scan_is_not_the_slide(tmp_path):
    label = cv2.resize(files.LABEL, (2048, 1536))
    assert error_of(open_slide(files.write_svs(tmp_path / "a.svs", PIXELS, label=label))) < 2.5
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as file:
        file.write(label, photometric="rgb", metadata={"Name": "macro image"})
        file.write(PIXELS, photometric="rgb", metadata={"Name": "scan"})
    assert error_of(open_slide(tmp_path / "a.ome.tif")) == 0


def test_a_label_alone_is_refused(tmp_path):
    *levels, label = files.write_dicom(tmp_path, PIXELS)
    mirax = files.write_mirax(tmp_path / "a.mrxs", PIXELS)
    shutil.rmtree(tmp_path / "a")
    for path in levels:
        path.unlink()
    for path, words in ((label, "no file of its DICOM series"), (mirax, "beside its folder a")):
        with pytest.raises(InputError, match=f"{path.name}.*{words}"):
            open_slide(path)


def test_fluorescence_is_told_from_three_channels_of_brightfield(tmp_path):
    dark, names = np.zeros_like(PIXELS), ["DAPI", "FITC", "Cy5"]
    tifffile.imwrite(
        tmp_path / "a.ome.tif", dark.T, photometric="minisblack", metadata={"Channel": {"Name": names}}
    )
    made = files.write_zarr(tmp_path / "a.zarr", dark, labels=names)
    for path in (
        tmp_path / "a.ome.tif",
        made,
        files.write_mirax(tmp_path / "a.mrxs", dark, kind="FLUORESCENCE"),
    ):
        assert whole(open_slide(path)).max() == 0
        with pytest.raises(InputError, match="not a brightfield"):
            open_slide(path, 0.5).require_spacing()


def test_a_series_is_one_slide_by_its_folder_or_any_file(tmp_path):
    paths = files.write_dicom(tmp_path / "one", PIXELS)
    assert {open_slide(each).path for each in (*paths, tmp_path / "one")} == {paths[0]}
    assert [case.slide for case in gather(paths[::-1])] == [paths[0]]
    (tmp_path / "t.csv").write_text(f"slide,label\none,a\none/{paths[2].name},b\n")
    with pytest.raises(InputError, match="row 3"):
        gather([tmp_path / "t.csv"])


def test_dicom_files_need_no_extension(tmp_path):
    paths = [path.rename(path.with_suffix("")) for path in files.write_dicom(tmp_path, PIXELS)]
    (case,) = gather([tmp_path])
    assert case.slide == paths[0] and error_of(open_slide(case.slide), step=4) < 2.5


def test_a_batch_folder_has_each_slide_once_and_no_result(tmp_path):
    first, second = (files.write_dicom(tmp_path / "flat", PIXELS, series=each)[0] for each in ("1.2", "1.3"))
    image, result = (files.write_zarr(tmp_path / name, PIXELS) for name in ("a.ome.zarr", "result.zarr"))
    facts = json.loads((result / "zarr.json").read_text())
    facts["attributes"]["msdamil"] = {}
    (result / "zarr.json").write_text(json.dumps(facts))
    mirax = files.write_mirax(tmp_path / "m.mrxs", PIXELS)
    assert {case.slide for case in gather([tmp_path])} == {first, second, image, mirax}
    (tmp_path / "t.csv").write_text("slide\na\n")
    assert [case.slide for each in (image, tmp_path / "t.csv") for case in gather([each])] == [image, image]


@pytest.mark.parametrize(
    ("name", "part", "is_full_size"),
    [
        ("dicom", "1.2.3.2.dcm", True),
        ("dicom", "1.2.3.1.dcm", False),
        ("5.ome.zarr", "0/c/1/2/3", True),
        ("a.mrxs", "../a/Data0000.dat", True),
    ],
)
def test_the_key_covers_all_files_and_the_fingerprint_the_image(tmp_path, name, part, is_full_size):
    path = WRITERS[name](tmp_path / name, PIXELS)
    other, before = (tmp_path / name / part).resolve(), open_slide(path)
    fingerprint, key = before.fingerprint, before.key
    os.utime(other, (0, 0))
    assert open_slide(path).fingerprint == fingerprint and open_slide(path).key != key
    key = open_slide(path).key
    content = bytearray(other.read_bytes())
    content[-40] ^= 1
    other.write_bytes(content)
    assert open_slide(path).key != key
    assert (open_slide(path).fingerprint != fingerprint) == is_full_size


def test_an_ome_zarr_never_runs_code_or_leaves_its_folder(tmp_path):
    path = files.write_zarr(tmp_path / "a.zarr", PIXELS, version="0.4")
    facts = json.loads((path / "0/.zarray").read_text())
    (path / "0/.zarray").write_text(json.dumps(facts | {"compressor": {"id": "pickle"}}))
    with pytest.raises(InputError, match="pickle"):
        open_slide(path)
    (path / ".zattrs").write_text((path / ".zattrs").read_text().replace('"path": "0"', '"path": "../b"'))
    with pytest.raises(InputError, match="outside its folder"):
        open_slide(path)


@pytest.mark.parametrize(("name", "most"), [("a.png", 0), ("a.JPG", 2.5), ("a.tif", 0)])
def test_plain_images_take_a_given_mpp(tmp_path, name, most):
    Image.fromarray(PIXELS).save(tmp_path / name)
    slide = open_slide(tmp_path / name, mpp=0.25)
    assert slide.extent == (192, 256) and error_of(slide) <= most


@pytest.mark.parametrize("bits", [8, 12, 16])
def test_the_bits_in_use_of_16_are_found(tmp_path, bits):
    tifffile.imwrite(tmp_path / "a.tif", PIXELS.astype(">u2") << (bits - 8), photometric="rgb", byteorder=">")
    assert error_of(open_slide(tmp_path / "a.tif")) == 0


@pytest.mark.parametrize("name", ["a.tif", "a.png"])
def test_an_icc_profile_is_applied(tmp_path, name, monkeypatch):
    linear = imagecodecs.cms_profile(
        "rgb", whitepoint=[0.3127, 0.329, 1], primaries=[0.64, 0.33, 1, 0.3, 0.6, 1, 0.15, 0.06, 1], gamma=1
    )
    Image.fromarray(PIXELS).save(tmp_path / name, icc_profile=linear)
    srgb = (255 * (1.055 * (PIXELS / 255) ** (1 / 2.4) - 0.055)).round().astype(np.uint8)
    first = whole(open_slide(tmp_path / name))
    assert cv2.absdiff(first, srgb).mean() < 1
    monkeypatch.setattr("napari_msdamil.slides.colour.COLOURS_BEFORE_TABLE", 0)
    np.testing.assert_array_equal(whole(open_slide(tmp_path / name)), first)
    Image.fromarray(PIXELS).save(tmp_path / name, icc_profile=b"not a profile")
    slide = open_slide(tmp_path / name)
    assert error_of(slide) == 0 and "ICC profile" in slide.decoder.problem


@pytest.mark.parametrize("kind", ["transparent", "premultiplied", "missing", "black"])
def test_what_was_not_scanned_is_glass(tmp_path, kind):
    expected, stored, options = PIXELS.copy(), PIXELS.copy(), {"photometric": "rgb", "tile": (256, 256)}
    expected[:256, 256:512], stored[:256, 256:512] = 255, 0
    if kind == "missing":
        stored = iter([tile if tile.any() else None for tile in files.tiles_of(stored, 256)])
        options |= {"shape": PIXELS.shape, "dtype": "uint8", "compression": "zlib"}
    elif kind != "black":
        alpha = stored.any(axis=-1) * np.uint8(255)
        stored = np.dstack([PIXELS if kind == "transparent" else stored, alpha])
        options["extrasamples"] = ["unassalpha" if kind == "transparent" else "assocalpha"]
    tifffile.imwrite(tmp_path / "a.tif", stored, **options)
    assert error_of(open_slide(tmp_path / "a.tif"), expected) == 0


def test_the_black_part_of_a_jpeg_tile_is_glass_and_pigment_is_not(tmp_path):
    stored = PIXELS.copy()
    stored[:, 901:] = stored[600:612, 100:112] = 0
    stored[300:340, 300:340] = (30, 18, 12)
    slide = open_slide(write_slide(tmp_path / "a.tif", stored, 0.5))
    for step in (1, 4):
        found = slide.pyramid.read((0, 0), (768 // step, 1024 // step), (step, step))
        assert (found[:, 904 // step :] == 255).all() and found[:, 880 // step :].min() > 48
        assert found[320 // step, 320 // step].max() < 50 and found[606 // step, 106 // step].max() < 50


def claiming(path, **tags):
    tifffile.imwrite(path, PIXELS, photometric="rgb", compression="zlib", **tags.pop("layout"))
    with tifffile.TiffFile(path, mode="r+") as file:
        for name, value in tags.items():
            file.pages[0].tags[name].overwrite(value, dtype=4)


def claiming_png(path):
    content = bytearray(imagecodecs.png_encode(PIXELS))
    content[16:24] = struct.pack(">II", 60_000, 60_000)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    path.write_bytes(content)


def claiming_jpeg(path):
    path.write_bytes(
        files.jpeg(PIXELS).replace(struct.pack(">BHH", 8, 768, 1024), b"\x08\xf0\x00\xf0\x00", 1)
    )


TILED, LARGE = {"tile": (16, 16)}, {"ImageWidth": 90_000, "ImageLength": 90_000}


@pytest.mark.parametrize(
    ("write", "words"),
    [
        (
            lambda p: claiming(p, layout=TILED, ImageWidth=900_000, ImageLength=900_000),
            "810,000,000,000 pixels",
        ),
        (lambda p: claiming(p, layout=TILED, ImageWidth=2**31), "the limit is"),
        (lambda p: claiming(p, layout=TILED, TileWidth=2**20, TileLength=2**20), "in one tile"),
        (lambda p: claiming(p, layout=TILED, **LARGE), "31,640,625 tiles"),
        (lambda p: claiming(p, layout=TILED, ImageWidth=9000), "does not fit"),
        (lambda p: claiming(p, layout={"rowsperstrip": 768}, RowsPerStrip=90_000, **LARGE), "or strip"),
        (claiming_png, "3,600,000,000 pixels"),
        (claiming_jpeg, "3,774,873,600 pixels"),
    ],
)
def test_a_header_past_a_limit_is_refused_without_allocating(tmp_path, caplog, write, words):
    write(tmp_path / "big.tif")
    caplog.clear()
    tracemalloc.start()
    with pytest.raises(InputError, match=f"big.tif.*{words}"):
        open_slide(tmp_path / "big.tif")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**23 and not caplog.records


def test_any_number_of_slides_can_be_open_and_sent_to_a_worker(tmp_path):
    psutil = pytest.importorskip("psutil")
    path, before = write_slide(tmp_path / "a.tif", PIXELS[:64, :64], 0.5), len(psutil.Process().open_files())
    slides = [open_slide(path, 0.25) for _ in range(3 * MOST_OPEN)]
    assert max(error_of(slide, PIXELS[:64, :64]) for slide in slides) < 2.5
    assert len(psutil.Process().open_files()) <= before + MOST_OPEN
    assert pickle.loads(pickle.dumps(slides[0])).key == slides[0].key
    write_slide(path, PIXELS, 0.5)
    with pytest.raises(InputError, match="has changed since it was opened"):
        slides[0].thumbnail(8)
