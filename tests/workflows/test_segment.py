import json

import numpy as np
import pytest
from PIL import Image
from safetensors import safe_open

from napari_msdamil.core.errors import Cancelled, InputError
from napari_msdamil.core.maps import GLASS, STROMA, TUMOR, Map
from napari_msdamil.core.progress import Progress
from napari_msdamil.segmentation import masks
from napari_msdamil.segmentation.segmenter import STARTER, Segmenter, load_segmenter
from napari_msdamil.slides.slide import open_slide
from napari_msdamil.slides.writer import write_slide
from napari_msdamil.workflows.segment.slide import segment
from napari_msdamil.workflows.segment.strokes import refine


@pytest.fixture
def breast(data):
    return open_slide(data / "tumor_stroma/breast/images/1019.jpg", 0.5)


@pytest.fixture
def fresh_cache(tmp_path, monkeypatch):
    return lambda: monkeypatch.setenv("MSDAMIL_CACHE", str(tmp_path / "fresh"))


def on_pixels(mask, slide):
    return mask.resample(Map(np.empty(slide.shape, bool), slide.mpp)).values


def iou(found, truth):
    return (found & truth).sum() / (found | truth).sum()


def against(mask, label):
    """Return strokes that give `label` to the first 8 x 8 cells that all have the opposite class."""
    opposite = np.lib.stride_tricks.sliding_window_view(mask.values == TUMOR + STROMA - label, (8, 8))
    top, left = np.argwhere(opposite.all(axis=(2, 3)))[0]
    strokes = np.zeros_like(mask.values)
    strokes[top : top + 8, left : left + 8] = label
    return Map(strokes, mask.cell)


def test_the_starter_on_lung_it_was_not_trained_on(data):
    with safe_open(STARTER, "numpy") as file:
        names = json.loads(file.metadata()["held_out"])["lung"]
    pairs = []
    for name in names:
        slide = open_slide(data / f"tumor_stroma/lung/images/{name}.png", 1.0)
        truth = np.asarray(Image.open(data / f"tumor_stroma/lung/masks/{name}.png"))
        pairs.append([on_pixels(segment(slide), slide)[truth < 2], truth[truth < 2]])
    found, truth = np.hstack(pairs)
    assert iou(found == TUMOR, truth == 0) >= 0.78
    assert iou(found == STROMA, truth == 1) >= 0.75


@pytest.mark.xfail(strict=True, reason="IoU 0.46: the starter takes dense lymphocytes for tumor")
def test_the_starter_on_breast_it_was_not_trained_on(data):
    breast = open_slide(data / "tumor_stroma/breast/images/1015.jpg", 0.5)
    truth = np.asarray(Image.open(data / "tumor_stroma/breast/masks/1015.png"))
    assert iou(on_pixels(segment(breast), breast) == TUMOR, truth) >= 0.65


def test_blocks_leave_no_seams_and_the_focus_only_sets_their_order(breast, monkeypatch, fresh_cache):
    monkeypatch.setattr(masks, "BLOCK", 256)
    whole = segment(breast).values
    fresh_cache()
    monkeypatch.setattr(masks, "BLOCK", 64)
    events = []
    pieced = segment(breast, focus=lambda: (350, 650, 450, 750), progress=Progress(events.append)).values
    blocks = [each for each in events if isinstance(each, masks.Block)]
    assert len(blocks) == 9
    assert blocks[0].window == np.s_[64:128, 128:192]
    assert (pieced == whole).mean() > 0.995
    assert (pieced == whole)[:, [63, 64, 127, 128]].mean() > 0.99


def test_glass_stays_glass_and_a_mask_is_computed_once(breast, tmp_path):
    pixels = np.full((1024, 4096, 3), 240, np.uint8)
    pixels[256:768, 512:1024] = breast.read((0, 0), (512, 512), 0.5)
    path, events = write_slide(tmp_path / "s.tif", pixels, 0.5), []
    mask = segment(path, progress=Progress(events.append))
    assert (mask.cell, mask.values.shape, events[-1].total) == (4, (128, 512), 1)
    assert (mask.values[32:96, 64:128] != GLASS).mean() > 0.95
    assert (mask.values != GLASS).sum() < 1.1 * 64 * 64
    stopped = Progress()
    stopped.cancel()
    assert np.array_equal(segment(path, progress=stopped).values, mask.values)
    with pytest.raises(Cancelled):
        segment(path, mpp=0.6, progress=stopped)


@pytest.mark.parametrize("label", [TUMOR, STROMA])
def test_strokes_spread_to_their_surroundings_but_not_to_everything(breast, label):
    before = segment(breast)
    strokes = against(before, label)
    after, off = segment(breast, segmenter=refine([(breast, strokes)])).values, strokes.values == 0
    assert (after[~off] == label).all()
    assert ((after == label) & (before.values != label) & off).sum() > 64
    assert (after == before.values).mean() > 0.8


def test_strokes_act_the_same_whatever_the_blocks(breast, monkeypatch, fresh_cache):
    refined = refine([(breast, against(segment(breast), STROMA))])
    whole = segment(breast, segmenter=refined).values
    fresh_cache()
    monkeypatch.setattr(masks, "BLOCK", 64)
    same = segment(breast, segmenter=refined).values == whole
    assert same.mean() > 0.995
    assert same[:, [63, 64, 127, 128]].mean() > 0.99


def test_strokes_repair_a_network_that_calls_everything_tumor(data, breast):
    starter = load_segmenter()
    broken = Segmenter(starter.weights | {"head.bias": starter.weights["head.bias"] + [0, 12, 0, 0]})
    truth = np.asarray(Image.open(data / "tumor_stroma/breast/masks/1019.png"))[4::8, 4::8]
    strokes = np.zeros(truth.shape, np.uint8)
    strokes[20::40] = np.where(truth, TUMOR, STROMA)[20::40]
    refined, off = refine([(breast, Map(strokes, 4.0))], segmenter=broken), strokes == 0
    assert iou(segment(breast, segmenter=broken).values == TUMOR, truth) < 0.6
    assert iou(segment(breast, segmenter=refined).values[off] == TUMOR, truth[off]) > 0.8


def test_a_saved_segmenter_learns_on_without_its_first_slide(data, breast, tmp_path):
    other = open_slide(data / "tumor_stroma/lung/images/02.png", 1.0)
    first, second = ((slide, against(segment(slide), STROMA)) for slide in (breast, other))
    refine([first]).save(tmp_path / "s.safetensors")
    both = refine([second], segmenter=tmp_path / "s.safetensors")
    assert both.fingerprint == refine([second, first]).fingerprint
    assert np.array_equal(both.strokes(breast).values, first[1].values)
    erased = [(slide, masks.blank_mask(slide)) for slide in (breast, other)]
    assert refine(erased, segmenter=both).fingerprint == load_segmenter().fingerprint


def test_strokes_of_an_unknown_class_are_refused(breast):
    with pytest.raises(InputError, match=r"1019\.jpg must be 1 \(tumor\)"):
        refine([(breast, Map(np.full((2, 2), 7, np.uint8), 8.0))])
