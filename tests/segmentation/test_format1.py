"""format1.tar.xz was written by version 0.1.0: a model that holds a segmenter with strokes, and its masks.

The slide is synthetic, and the network's weights are a short repeated pattern, so that the file is small.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import napari_msdamil as msd
from napari_msdamil.core.progress import Note
from napari_msdamil.encoding.device import choose_device, fast_dtype

pytestmark = pytest.mark.usefixtures("toy_masks")


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format1")
    shutil.unpack_archive(Path(__file__).with_name("format1.tar.xz"), folder)
    return folder


@pytest.fixture
def slide(stored):
    return msd.open_slide(stored / "synthetic.jpg", 1.0)


@pytest.fixture
def old(stored):
    return msd.load_segmenter(stored / "model/segmenter.safetensors")


def image(path):
    return np.asarray(Image.open(path))


def assert_as_it_was(mask, path):
    """The masks were made in float32. A narrower type moves some borders."""
    least = 0.999 if fast_dtype(choose_device()).itemsize == 4 else 0.9
    assert (mask.values == image(path)).mean() > least


def test_it_gives_the_masks_that_it_gave(stored, slide, old, tmp_path):
    assert np.array_equal(old.strokes(slide).values, image(stored / "strokes.png"))
    assert_as_it_was(msd.segment(slide, segmenter=old), stored / "mask.png")
    assert_as_it_was(msd.segment(slide, segmenter=old.unrefined), stored / "unrefined.png")
    old.save(tmp_path / "again.safetensors")
    assert (
        msd.load_segmenter(tmp_path / "again.safetensors").fingerprint == "1c8164be8728e56435664cfcb4d08566"
    )


def test_a_model_keeps_its_segmenter(stored, slide, tiny_encoder):
    assert_as_it_was(
        msd.predict(msd.load_model(stored / "model", tiny_encoder), slide).mask, stored / "mask.png"
    )


def test_its_strokes_are_learnt_again_and_none_is_lost_meanwhile(stored, slide, old, tmp_path):
    events = []
    other = msd.open_slide(stored / "synthetic.jpg", 0.5)
    painted = (other, msd.Map(np.array([[1, 2]], np.uint8), 20.0))
    msd.refine([painted], segmenter=old, progress=msd.Progress(events.append)).save(
        tmp_path / "s.safetensors"
    )
    assert any("1 of 2 slides" in each.text for each in events if isinstance(each, Note))
    partly = msd.load_segmenter(tmp_path / "s.safetensors")
    assert np.array_equal(partly.strokes(slide).values, image(stored / "strokes.png"))
    again = (slide, partly.strokes(slide))
    assert msd.refine([again], segmenter=partly).fingerprint == msd.refine([painted, again]).fingerprint
