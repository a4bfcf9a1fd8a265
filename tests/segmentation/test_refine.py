import numpy as np
import pytest
import torch

from napari_msdamil.core.maps import OTHER, STROMA, TUMOR
from napari_msdamil.segmentation.refine import REACH, fit_correction, offset, similarity, tempered
from napari_msdamil.segmentation.segmenter import FEATURES, Lesson

KINDS = 6
TYPICAL = np.random.default_rng(0).normal(size=(KINDS, FEATURES))
HALF_TUMOR = [TUMOR] * 3 + [STROMA] * 3


def sure_of(classes, lead=4):
    return lead * np.eye(3)[np.subtract(classes, TUMOR)]


def lesson(network_says, painted, seed=1):
    """Return strokes, given as {kind: class}, at the corner of a slide with six kinds of synthetic tissue."""
    kind = np.r_[np.repeat(list(painted), 50), np.repeat(range(KINDS), 100)]
    labels = np.r_[np.repeat(list(painted.values()), 50), np.zeros(100 * KINDS, int)]
    noise = np.random.default_rng(seed).normal(
        0, 0.6, (len(kind), FEATURES)
    )  # a cosine near 0.7 within a kind
    return Lesson(
        np.zeros((0, 3)), np.zeros((len(kind), 2)), TYPICAL[kind] + noise, network_says[kind], labels
    )


def classes_after(network_says, painted):
    """Return the class of each kind of tissue on another slide."""
    lessons = [lesson(network_says, painted)]
    correction, _ = fit_correction(lessons)
    logits = tempered(network_says + offset(lessons)) + TYPICAL @ correction[:, :-1].T + correction[:, -1]
    return list(logits.argmax(axis=1) + TUMOR)


@pytest.mark.parametrize("lead", [4, 40])
@pytest.mark.parametrize("painted", [{0: STROMA}, {0: STROMA, 3: TUMOR}, {0: STROMA, 3: OTHER}])
def test_strokes_on_errors_change_only_tissue_that_resembles_them_however_sure_the_network(painted, lead):
    after = classes_after(sure_of(HALF_TUMOR, lead), painted)
    assert after == [painted.get(kind, was) for kind, was in enumerate(HALF_TUMOR)]


def test_strokes_that_agree_with_the_network_change_nothing():
    before = [TUMOR, TUMOR, STROMA, STROMA, OTHER, OTHER]
    assert classes_after(sure_of(before), {0: TUMOR, 2: STROMA}) == before


def test_a_class_that_is_favoured_throughout_gives_way_in_unpainted_tissue_too():
    all_tumor = np.array([[9, 0, 0]] * 3 + [[2, 0, 0]] * 3)
    assert classes_after(all_tumor, {0: TUMOR, 3: STROMA}) == HALF_TUMOR


def test_slides_that_disagree_each_get_their_way_near_their_own_strokes():
    says, wanted = sure_of(HALF_TUMOR), [TUMOR, STROMA]
    lessons = [lesson(says, {0: each}, seed=each) for each in wanted]
    correction, local_weights = fit_correction(lessons)
    everywhere = tempered(says[0] + offset(lessons)) + correction @ np.r_[TYPICAL[0], 1]
    features, cells = torch.tensor(TYPICAL[[0, 0]]), torch.tensor([[0, 0], [0, 8 * REACH]]).double()
    for each, weights, label in zip(lessons, local_weights, wanted, strict=True):
        near, far = similarity(each, features, cells).numpy() @ weights
        assert (everywhere + near).argmax() + TUMOR == label
        assert np.abs(far).max() < 0.01
