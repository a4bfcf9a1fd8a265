"""On synthetic features: each kind of tissue is a cloud around a random point."""

from dataclasses import replace

import numpy as np
import pytest

from napari_msdamil.core.maps import OTHER, STROMA, TUMOR
from napari_msdamil.segmentation.segmenter import LABELS, TOKEN_FEATURES, Labelled, Painted, load_segmenter
from napari_msdamil.segmentation.teaching import (
    REACH,
    added_logits,
    tempered,
    with_labels_fitted,
    with_strokes,
    without_benign,
    without_labels_of,
)

KINDS = 6
TYPICAL = np.random.default_rng(0).normal(size=(KINDS + 1, TOKEN_FEATURES))
"""The last kind is on no slide that teaches."""
HALF_TUMOR = [TUMOR] * 3 + [STROMA] * 3 + [TUMOR]
HERE = np.zeros((len(TYPICAL), 2))


def cloud(kinds, seed=1):
    return (TYPICAL[kinds] + np.random.default_rng(seed).normal(0, 0.3, (len(kinds), TOKEN_FEATURES))).astype(
        "f2"
    )


def painted(classes, seed=1):
    """Return strokes, given as {kind: class}, at the corner of a slide."""
    kinds = np.r_[np.repeat(list(classes), 50), np.repeat(range(KINDS), 100)]
    labels = np.r_[np.repeat(list(classes.values()), 50), np.zeros(100 * KINDS, int)]
    return Painted(np.array([[0, 0, 1]]), np.zeros((len(kinds), 2)), cloud(kinds, seed), labels)


def classes_after(segmenter, key, cells=HERE, lead=4):
    logits = tempered(lead * np.eye(3)[np.subtract(HALF_TUMOR, TUMOR)])
    return list(
        (logits + added_logits(segmenter, key, cloud(range(len(TYPICAL)), 9), cells)).argmax(1) + TUMOR
    )


@pytest.mark.parametrize("lead", [4, 40])
@pytest.mark.parametrize("strokes", [{0: STROMA}, {0: STROMA, 3: TUMOR}, {0: STROMA, 3: OTHER}, {0: TUMOR}])
def test_strokes_change_only_tissue_that_resembles_them_however_sure_the_network(strokes, lead):
    segmenter = with_strokes(load_segmenter(), {"a": painted(strokes)})
    wanted = [strokes.get(kind, was) for kind, was in enumerate(HALF_TUMOR)]
    assert (
        classes_after(segmenter, "another", lead=lead) == classes_after(segmenter, "a", lead=lead) == wanted
    )


@pytest.mark.parametrize("seed", range(5))
def test_strokes_add_only_to_their_own_classes(seed):
    rng = np.random.default_rng(seed)
    strokes = dict(enumerate(rng.choice([TUMOR, STROMA, OTHER], 2)))
    segmenter = with_strokes(load_segmenter(), {"a": painted(strokes)})
    features = rng.uniform(-1, 2, (500, 1)) * cloud(rng.integers(KINDS, size=500))
    added = added_logits(segmenter, "a", features, rng.uniform(0, REACH, (500, 2)))
    assert added.min() == 0
    assert {*(np.flatnonzero(added.any(axis=0)) + TUMOR)} == {*strokes.values()}


def test_slides_that_disagree_each_get_their_way_near_their_own_strokes():
    slides = {"a": painted({0: OTHER}), "b": painted({0: STROMA}, seed=2)}
    segmenter = with_strokes(load_segmenter(), slides)
    assert [classes_after(segmenter, key)[0] for key in slides] == [OTHER, STROMA]
    assert classes_after(segmenter, "a", HERE + 8 * REACH) == classes_after(segmenter, "another")


def test_strokes_on_a_slide_of_another_stain_do_not_widen_the_others():
    other = painted({3: TUMOR}, seed=2)
    slides = {"a": painted({0: OTHER}), "b": replace(other, features=other.features + 8)}
    segmenter = with_strokes(load_segmenter(), slides)
    added = added_logits(segmenter, "another", cloud(range(len(TYPICAL)), 9), HERE)
    assert added[0, OTHER - TUMOR] > 2 and not added[1:].any()


def taught(tumor_share=0.5, mislabelled=0):
    """Kind 0 is benign, and on all slides. Kind 1 is only on the ten that have tumor."""
    slides = {}
    for index in range(20):
        count = round(100 * tumor_share) * (index < 10)
        facts = 0.3, index >= 10 - mislabelled
        slides[str(index)] = Labelled(cloud([1] * count + [0] * (100 - count), index), *map(np.array, facts))
    return with_labels_fitted(replace(load_segmenter(), labelled=slides, no_tumor=("benign",)))


@pytest.mark.parametrize(("tumor_share", "mislabelled"), [(0.9, 0), (0.05, 0), (0.5, 1)])
def test_labels_take_away_what_is_on_benign_slides_too_and_nothing_else(tumor_share, mislabelled):
    scores = taught(tumor_share, mislabelled).fits[LABELS](cloud([0, 1, KINDS] * 50, 99)).reshape(50, 3)
    assert scores[:, 0].mean() > 1 > scores[:, 1:].max()


def test_forgetting_slides_leaves_no_trace_of_their_labels(tmp_path):
    right, wrong = taught(), taught(mislabelled=2)
    wrong.save(tmp_path / "s.safetensors")
    loaded = load_segmenter(tmp_path / "s.safetensors")
    assert loaded.fingerprint == wrong.fingerprint != right.fingerprint
    assert (
        without_labels_of(loaded, {"8", "9"}).fingerprint == without_labels_of(right, {"8", "9"}).fingerprint
    )
    assert without_labels_of(loaded, loaded.labelled).fingerprint == load_segmenter().fingerprint


def test_a_gland_is_benign_as_a_whole_and_only_tumor_changes():
    classes = np.full((60, 120), TUMOR, np.uint8)
    classes[:, 45:75] = STROMA
    benign = np.zeros((20, 40), np.float32)
    benign[:, :15], benign[:, 25:] = 0.3, -0.6
    benign[10, 7], benign[10, 32] = -1, 0.6
    assert (without_benign(classes, benign) == np.repeat([OTHER, STROMA, TUMOR], [45, 30, 45])).all()
