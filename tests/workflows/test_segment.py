import json

import numpy as np
import pytest
from PIL import Image
from safetensors import safe_open

from napari_msdamil.core.errors import Cancelled, InputError
from napari_msdamil.core.maps import GLASS, OTHER, STROMA, TUMOR, Map
from napari_msdamil.core.progress import Progress
from napari_msdamil.segmentation import inference, masks
from napari_msdamil.segmentation.reading import STEP, Reader
from napari_msdamil.segmentation.segmenter import STARTER, Segmenter, load_segmenter
from napari_msdamil.slides.slide import open_slide
from napari_msdamil.slides.writer import write_slide
from napari_msdamil.workflows.segment.slide import segment
from napari_msdamil.workflows.segment.strokes import refine


@pytest.fixture(scope="module")
def breast(data, tmp_path_factory):
    """108 x 108 cells."""
    path = tmp_path_factory.mktemp("breast") / "1019.png"
    Image.open(data / "tumor_stroma/breast/images/1019.jpg").crop((560, 0, 1424, 864)).save(path)
    return open_slide(path, 0.5)


@pytest.fixture
def fresh_cache(tmp_path, monkeypatch):
    return lambda: monkeypatch.setenv("MSDAMIL_CACHE", str(tmp_path / "fresh"))


def on_pixels(mask, slide):
    return mask.resample(Map(np.empty(slide.shape, bool), slide.mpp)).values


def iou(found, truth):
    return (found & truth).sum() / (found | truth).sum()


def against(mask, label):
    """Return strokes that give `label` to the first 8 x 8 cells that all have another class."""
    opposite = np.lib.stride_tricks.sliding_window_view(
        mask.values == (TUMOR if label == STROMA else STROMA), (8, 8)
    )
    top, left = np.argwhere(opposite.all(axis=(2, 3)))[0]
    strokes = np.zeros_like(mask.values)
    strokes[top : top + 8, left : left + 8] = label
    return Map(strokes, mask.cell)


def held_out(source):
    with safe_open(STARTER, "numpy") as file:
        return json.loads(file.metadata()["held_out"])[source]


@pytest.mark.parametrize(
    ("name", "kind", "least", "most"),
    [
        pytest.param("k02", 0, 0.93, 1, id="tumor"),
        pytest.param("k02", 3, 0, 0.03, id="lymphocytes"),
        pytest.param("k03", 5, 0, 0.05, id="mucosa"),
        pytest.param("k03", 4, 0, 0.05, id="debris"),
    ],
)
def test_the_share_called_tumor_in_colon_it_was_not_trained_on(data, tmp_path, name, kind, least, most):
    """A few tiles of each kind. The benchmark scores all of them."""
    assert name in held_out("tissue_classes")
    grid = np.asarray(Image.open(data / f"tissue_classes/{name}.classes.png"))
    top = np.flatnonzero((grid == kind).all(axis=1))[0] * 150 * 0.495
    pixels = open_slide(data / f"tissue_classes/{name}.tiff").read((top, 0), (384, 384), 0.5)
    mask = segment(write_slide(tmp_path / "tiles.tif", pixels, 0.5))
    assert least <= (mask.values == TUMOR).mean() <= most


def test_the_starter_on_lung_it_was_not_trained_on(data):
    pairs = []
    for name in held_out("lung"):
        slide = open_slide(data / f"tumor_stroma/lung/images/{name}.png", 1.0)
        truth = np.asarray(Image.open(data / f"tumor_stroma/lung/masks/{name}.png"))
        pairs.append([on_pixels(segment(slide), slide)[truth < 2], truth[truth < 2]])
    called, truth = np.hstack(pairs)
    assert iou(called == TUMOR, truth == 0) >= 0.83
    assert iou(called == STROMA, truth == 1) >= 0.85


@pytest.mark.xfail(strict=True, reason="IoU 0.51: the starter misses thin cords of tumor")
def test_the_starter_on_breast_it_was_not_trained_on(data):
    slide = open_slide(data / "tumor_stroma/breast/images/1015.jpg", 0.5)
    truth = np.asarray(Image.open(data / "tumor_stroma/breast/masks/1015.png"))
    assert iou(on_pixels(segment(slide), slide) == TUMOR, truth) >= 0.65


def test_blocks_leave_no_seams_and_the_focus_only_sets_their_order(breast, monkeypatch, fresh_cache):
    whole = segment(breast).values
    fresh_cache()
    monkeypatch.setattr(inference, "BLOCK", STEP)
    events = []
    pieced = segment(breast, focus=lambda: (150, 300, 250, 400), progress=Progress(events.append)).values
    blocks = [each for each in events if isinstance(each, masks.Block)]
    assert len(blocks) == 9
    assert blocks[0].window == np.s_[42:84, 84:108]
    assert np.array_equal(pieced, whole)


def test_strokes_on_a_mask_that_was_shown_need_no_network(breast, monkeypatch, fresh_cache):
    fresh_cache()
    before = segment(breast, focus=lambda: None)
    monkeypatch.delattr(Reader, "_block")
    after = segment(breast, segmenter=refine([(breast, against(before, STROMA))]))
    assert (after.values == STROMA).sum() > (before.values == STROMA).sum() + 64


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


@pytest.mark.parametrize("label", [TUMOR, STROMA, OTHER])
def test_strokes_spread_to_their_surroundings_but_not_to_everything(breast, label):
    before = segment(breast)
    strokes = against(before, label)
    after, off = segment(breast, segmenter=refine([(breast, strokes)])).values, strokes.values == 0
    assert (after[~off] == label).all()
    assert ((after == label) & (before.values != label) & off).sum() > 64
    assert (after == before.values).mean() > 0.8


@pytest.mark.parametrize(("label", "least"), [(TUMOR, 0.52), (STROMA, 0.3)])
def test_strokes_of_one_class_on_errors_do_not_take_over_the_other(data, label, least):
    """The IoU starts at 0.51. False tumor lies at the cords' edges, so stroma there costs some true tumor."""
    slide = open_slide(data / "tumor_stroma/breast/images/1015.jpg", 0.5)
    truth = np.asarray(Image.open(data / "tumor_stroma/breast/masks/1015.png"))
    before = on_pixels(segment(slide), slide) == TUMOR
    strokes = label * ((before != truth) & (truth == (label == TUMOR))).astype(np.uint8)
    strokes[np.arange(len(strokes)) % 400 > 24] = 0
    refined = refine([(slide, Map(strokes, 0.5))])
    after = on_pixels(segment(slide, segmenter=refined), slide) == TUMOR
    assert iou(after, truth) > least


def test_strokes_act_the_same_whatever_the_blocks(breast, monkeypatch, fresh_cache):
    refined = refine([(breast, against(segment(breast), STROMA))])
    whole = segment(breast, segmenter=refined).values
    fresh_cache()
    monkeypatch.setattr(inference, "BLOCK", STEP)
    same = segment(breast, segmenter=refined).values == whole
    assert same.mean() > 0.995
    assert same[:, [35, 36, 71, 72]].mean() > 0.99


def test_strokes_repair_a_network_that_calls_everything_tumor(data, breast):
    starter = load_segmenter()
    bias = starter.weights["resnet.head.bias"] + [0, 24, 0, 0]
    broken = Segmenter(starter.weights | {"resnet.head.bias": bias})
    truth = np.asarray(Image.open(data / "tumor_stroma/breast/masks/1019.png"))[4:864:8, 564:1424:8]
    strokes = np.zeros(truth.shape, np.uint8)
    strokes[20::40] = np.where(truth, TUMOR, STROMA)[20::40]
    refined, off = refine([(breast, Map(strokes, 4.0))], segmenter=broken), strokes == 0
    assert iou(segment(breast, segmenter=broken).values == TUMOR, truth) < 0.6
    assert iou(segment(breast, segmenter=refined).values[off] == TUMOR, truth[off]) > 0.8


def test_a_saved_segmenter_learns_on_without_its_first_slide(data, breast, tmp_path):
    other = open_slide(data / "tumor_stroma/lung/images/06.png", 1.0)
    first, second = ((slide, against(segment(slide), STROMA)) for slide in (breast, other))
    refine([first]).save(tmp_path / "s.safetensors")
    both = refine([second], segmenter=tmp_path / "s.safetensors")
    assert both.fingerprint == refine([second, first]).fingerprint
    assert np.array_equal(both.strokes(breast).values, first[1].values)
    erased = [(slide, masks.blank_mask(slide)) for slide in (breast, other)]
    assert refine(erased, segmenter=both).fingerprint == load_segmenter().fingerprint


def test_strokes_of_an_unknown_class_are_refused(breast):
    with pytest.raises(InputError, match=r"1019\.png must be 1 \(tumor\)"):
        refine([(breast, Map(np.full((2, 2), 7, np.uint8), 8.0))])
