import numpy as np
import pytest

from napari_msdamil.core.maps import GLASS, OTHER, STROMA, TUMOR, Map
from napari_msdamil.segmentation.measures import NO_BED, NO_FIELD, TOO_LITTLE, Areas, measure, near_tumor


def stroma(millimetres):
    return Map(np.full((250 * millimetres,) * 2, STROMA, np.uint8), 4.0)


def distance(mask, y, x):
    rows, columns = mask.centres()
    return np.hypot(rows[:, None] - y, columns - x)


def test_areas_and_ratio_of_the_slide_and_of_a_region():
    mask = Map(np.array([[TUMOR, STROMA, STROMA, STROMA], [TUMOR, OTHER, GLASS, STROMA]], np.uint8), 500.0)
    assert measure(mask).whole == Areas(0.5, 1.0, 0.25)
    assert measure(mask).whole.ratio == pytest.approx(1 / 3)
    assert measure(mask, Map(np.array([[True, False]]), 1000.0)).whole == Areas(0.5, 0.25, 0.25)


@pytest.mark.parametrize("seed", range(5))
def test_the_areas_are_those_of_the_cells_whatever_the_size(seed):
    rng = np.random.default_rng(seed)
    values = rng.integers(4, size=rng.integers(1, 90, 2), dtype=np.uint8)
    found = measure(Map(values, 4.0))
    assert found.whole == Areas(
        *(round((values == each).sum() * 16e-6, 6) for each in (TUMOR, STROMA, OTHER))
    )


def test_the_bed_holds_the_stroma_between_nests_and_none_beyond_them():
    mask = stroma(7)
    y, x = np.indices(mask.values.shape)
    mask.values[(distance(mask, 3000, 3000) < 2000) & (y % 100 < 50) & (x % 100 < 50)] = TUMOR
    mask.values[1600:1604, 1600:1604] = TUMOR
    found = measure(mask)
    assert found.whole.ratio == pytest.approx(0.25 * np.pi * 4 / 49, abs=0.005)
    assert found.in_bed.ratio == pytest.approx(0.27, abs=0.02)
    assert found.bed.at([3100, 3100, 6408], [3100, 5400, 6408]).tolist() == [True, False, False]


def test_the_field_is_the_richest_in_stroma_of_those_with_tumor_on_all_sides():
    """A scar of 1.6 mm lies in solid tumor. A field on its edge has more stroma, but does not count."""
    mask = stroma(8)
    mask.values[(distance(mask, 4000, 4000) < 3000) & (distance(mask, 3500, 4500) > 800)] = TUMOR
    found = measure(mask)
    assert found.field_ratio == pytest.approx(1 - 0.8**2, abs=0.01)
    assert np.hypot(*np.subtract(found.field, (3500, 4500))) < 250
    assert found.in_bed.ratio == pytest.approx(1 - 0.8**2 / 9, abs=0.01)
    assert found.no_ratio == ""


@pytest.mark.parametrize(
    ("tumor", "reason", "missing"),
    [(np.s_[5, 5], TOO_LITTLE, 3), (np.s_[::25, ::25], NO_BED, 2), (np.s_[:, :200], NO_FIELD, 1)],
)
def test_a_missing_ratio_has_a_reason(tumor, reason, missing):
    mask = stroma(3)
    mask.values[tumor] = TUMOR
    found = measure(mask)
    assert found.no_ratio == reason
    assert [found.whole.ratio, found.in_bed.ratio, found.field_ratio].count(None) == missing


def test_near_tumor_is_a_disc_of_tissue():
    mask = Map(np.full((80, 80), STROMA, np.uint8), 10.0)
    assert not near_tumor(mask).values.any()
    mask.values[40, 30], mask.values[:, 45:] = TUMOR, GLASS
    y, x = np.indices(mask.values.shape)
    assert np.array_equal(near_tumor(mask).values, (np.hypot(y - 40, x - 30) <= 25) & (x < 45))
