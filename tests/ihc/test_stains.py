import cv2
import numpy as np
import pytest
from skimage.color import rgb_from_hed

from napari_msdamil.ihc.stains import dab

HEMATOXYLIN, _, DAB = rgb_from_hed


def with_granules(dye):
    """Return a counterstain with soft-edged granules of a dye, and their middles."""
    middles = np.random.default_rng(0).random((60, 60)) < 0.03
    amount = cv2.GaussianBlur(middles.astype(float), (3, 3), 0.5) / 0.62
    return (0.2 * HEMATOXYLIN + amount[..., None] * dye).astype(np.float32), middles


def test_carbon_is_not_dab():
    assert dab(with_granules(np.ones(3))[0]).max() < 0.15


@pytest.mark.parametrize("dye", [DAB, 2 * DAB + HEMATOXYLIN, 0.4 * DAB + 0.5 * HEMATOXYLIN])
def test_dense_dab_and_dab_on_a_dark_nucleus_are_dab(dye):
    density, middles = with_granules(dye)
    assert dab(density)[middles].min() > 0.35
