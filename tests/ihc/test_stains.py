import cv2
import numpy as np
import pytest
from sections import GLASS, restained, tissue
from skimage.color import rgb_from_hed

import napari_msdamil as msd
from napari_msdamil.ihc.agreement.measures import agree
from napari_msdamil.ihc.stains import dab
from napari_msdamil.slides.writer import write_slide

HEMATOXYLIN, _, DAB = rgb_from_hed
FAST_RED = np.array([0.21, 0.85, 0.48])


def with_granules(dye):
    """Return a counterstain with soft-edged granules of a dye, and their middles."""
    middles = np.random.default_rng(0).random((60, 60)) < 0.03
    amount = cv2.GaussianBlur(middles.astype(float), (3, 3), 0.5) / 0.62
    return (0.2 * HEMATOXYLIN + amount[..., None] * dye).astype(np.float32), middles


def test_carbon_is_not_dab():
    assert dab(with_granules(np.ones(3))[0], 4).max() < 0.15


@pytest.mark.parametrize("dye", [DAB, 2 * DAB + HEMATOXYLIN, 0.4 * DAB + 0.5 * HEMATOXYLIN])
def test_dense_dab_and_dab_on_a_dark_nucleus_are_dab(dye):
    density, middles = with_granules(dye)
    assert dab(density, 4)[middles].min() > 0.35


@pytest.mark.parametrize("dye", [FAST_RED, np.array([0.75, 0.8, 0.5])])
def test_red_and_a_dark_blue_nucleus_are_not_dab(dye):
    density, middles = with_granules(dye)
    assert np.median(dab(density, 4)[middles]) == 0


def test_an_he_and_even_a_sparse_red_chromogen_are_refused(tmp_path):
    he = write_slide(tmp_path / "he.tif", tissue(0), 4.0)
    red = restained(tissue(0), 0)
    red[np.random.default_rng(0).random(red.shape[:2]) < 0.005] = GLASS * 10**-FAST_RED
    for ihc in (he, write_slide(tmp_path / "red.tif", red, 4.0, compression="zlib")):
        with pytest.raises(msd.InputError, match=f"{ihc.name}: its stain is red"):
            msd.compare(he, ihc)


def test_one_positive_nucleus_in_a_few_squares_is_enough_for_a_score():
    rng = np.random.default_rng(0)
    shares = (rng.random((30, 30)) < 0.1) * 50 / 112**2
    assert (
        agree(msd.Map(shares + rng.normal(0, 1e-5, shares.shape), 112), msd.Map(shares, 112)).auc.value == 1
    )
