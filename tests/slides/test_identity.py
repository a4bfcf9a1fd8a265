import os

import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image, PngImagePlugin
from slide_files import write_dicom, write_svs
from toys import toy_pixels

from napari_msdamil.slides import identity
from napari_msdamil.slides.slide import open_slide


def fingerprint(path):
    return open_slide(path).fingerprint


def test_small_biopsies_in_uncompressed_files_of_one_size_differ(tmp_path):
    slides = []
    for shade in (120, 160, 200):
        pixels = np.full((2500, 2500, 3), 244, np.uint8)
        pixels[1215:1225, 1000:1100] = shade
        tifffile.imwrite(path := tmp_path / f"{shade}.tif", pixels, photometric="rgb")
        os.utime(path, (0, 0))
        slides.append(open_slide(path))
    assert len({slide.former_fingerprint for slide in slides}) == 1
    assert len({slide.fingerprint for slide in slides}) == len({slide.key for slide in slides}) == 3


@pytest.mark.parametrize("small_bytes", [identity.SMALL_BYTES, 1000], ids=["whole", "sampled"])
def test_a_header_and_a_label_do_not_count_but_a_few_pixels_do(tmp_path, monkeypatch, small_bytes):
    monkeypatch.setattr(identity, "SMALL_BYTES", small_bytes)
    pixels = toy_pixels(0)
    named = write_svs(tmp_path / "named.svs", pixels, "MPP = 0.5|Patient = A. Name")
    blanked = write_svs(tmp_path / "blanked.svs", pixels, "MPP = 0.5", label=pixels[:96, :128])
    pixels[800:804, 1300:1304] = 0
    marked = write_svs(tmp_path / "marked.svs", pixels, "MPP = 0.5")
    assert fingerprint(named) == fingerprint(blanked) != fingerprint(marked)


def test_nor_does_the_header_of_a_dicom_slide_or_a_png(tmp_path):
    pixels = toy_pixels(0)[:300, :300]
    for name, image in (("a", pixels), ("b", pixels[::-1])):
        write_dicom(tmp_path / name, image)
        Image.fromarray(image).save(tmp_path / f"{name}.png")
    before = [fingerprint(tmp_path / name) for name in ("a", "a.png", "b", "b.png")]
    for path in (tmp_path / "a").iterdir():
        (file := pydicom.dcmread(path)).PatientName = "Anonymous^Anonymous"
        file.save_as(path)
    (text := PngImagePlugin.PngInfo()).add_text("Author", "someone")
    Image.fromarray(pixels).save(tmp_path / "a.png", pnginfo=text, compress_level=1)
    assert [fingerprint(tmp_path / name) for name in ("a", "a.png")] == before[:2]
    assert len(set(before)) == 4
