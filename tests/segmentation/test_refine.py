import numpy as np
import pytest

from napari_msdamil.core.maps import OTHER, STROMA, TUMOR
from napari_msdamil.segmentation.refine import fit_correction

KINDS = 6


def classes_after(network_says, painted):
    """Return the class of each kind of synthetic tissue, after strokes that are given as {kind: class}."""
    rng = np.random.default_rng(0)
    kind = np.r_[np.repeat(list(painted), 50), np.repeat(range(KINDS), 100)]
    labels = np.r_[np.repeat(list(painted.values()), 50), np.zeros(100 * KINDS, int)]
    looks = np.hstack([network_says, rng.normal(size=(KINDS, 509))])
    features = looks[kind] + rng.normal(0, 0.6, (len(kind), 512))  # within a kind, a cosine near 0.65
    correction = fit_correction(features, labels, (np.eye(3), np.zeros(3)))
    return list((looks[:, :3] + looks @ correction[:, :-1].T + correction[:, -1]).argmax(axis=1) + TUMOR)


@pytest.mark.parametrize("painted", [{0: STROMA}, {0: STROMA, 3: TUMOR}, {0: STROMA, 3: OTHER}])
def test_strokes_on_errors_change_only_tissue_that_looks_like_them(painted):
    before = [TUMOR] * 3 + [STROMA] * 3
    after = classes_after(4 * np.eye(3)[np.subtract(before, TUMOR)], painted)
    assert after == [painted.get(kind, was) for kind, was in enumerate(before)]


def test_a_class_that_is_favoured_throughout_gives_way_in_unpainted_tissue_too():
    all_tumor = np.array([[9, 0, 0]] * 3 + [[2, 0, 0]] * 3)
    assert classes_after(all_tumor, {0: TUMOR, 3: STROMA}) == [TUMOR] * 3 + [STROMA] * 3
