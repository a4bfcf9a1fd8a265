"""Removed tissue and ink reach no model, and neither does the hole that they leave."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from toys import toy_pixels

import napari_msdamil as msd
from napari_msdamil.slides.writer import write_slide
from napari_msdamil.tissues import mask
from napari_msdamil.tissues.detection import INK
from napari_msdamil.workflows.survey import survey_case

SPOT = np.s_[300:380, 470:560]
CELLS = np.s_[18:25, 28:36]


def twins(folder):
    """Two slides that differ only within one spot."""
    pixels = toy_pixels(5)
    plain = write_slide(folder / "plain.tiff", pixels, 0.5, compression="zlib")
    pixels[SPOT] = toy_pixels(6, dotted=True)[:80, :90]
    return plain, write_slide(folder / "spotted.tiff", pixels, 0.5, compression="zlib")


def erase(path):
    tissue = msd.tissue(path)
    tissue.values[CELLS] = False
    msd.correct_tissue(path, tissue)


def test_an_erased_spot_changes_no_answer(toy_cohort, tiny_encoder, tmp_path):
    model = msd.train(toy_cohort, encoder=tiny_encoder, folds=2, augment=0, precision="fp32")
    paths = twins(tmp_path)
    plain, spotted = (msd.predict(model, each).probabilities["dotted"] for each in paths)
    assert spotted > plain + 0.01
    for path in paths:
        erase(path)
    plain, spotted = (msd.predict(model, each) for each in paths)
    assert spotted.scores == pytest.approx(plain.scores, abs=1e-5)
    assert np.isnan(spotted.attention[0.5].values[:4, :4]).sum() == 1
    assert "Patches that show ink or removed tissue were left out." in spotted.notes


@pytest.mark.parametrize("kind", ["erased", "ink"])
def test_no_patch_of_any_view_shows_it(kind, tmp_path, monkeypatch):
    pixels = toy_pixels(7)
    cv2.rectangle(pixels, (470, 300), (560, 380), (0, 255, 0), -1)
    path = write_slide(tmp_path / "marked.tiff", pixels, 0.5, compression="zlib")
    contents = np.ones((56, 84), np.uint8)
    contents[:, 56:] = 0
    contents[CELLS] = INK if kind == "ink" else 1
    monkeypatch.setattr(mask, "_contents", lambda slide: contents)
    monkeypatch.setattr("napari_msdamil.tissues.patches.other_lab", lambda pixels, random: pixels)
    if kind == "erased":
        erase(path)

    def shows_green(**options):
        settings = msd.Settings(normalise=False, **options).resolved()
        scales = survey_case(settings, msd.Case(path), msd.Progress()).views["whole"]
        views = [replace(each, variant=variant) for each in scales for variant in range(6)]
        return any((each[np.arange(len(each))][..., 0] < 60).any() for each in views)

    assert shows_green(clean_patches=False)
    assert not shows_green()
