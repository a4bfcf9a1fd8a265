from collections import Counter

import numpy as np
import pytest
from PIL import Image
from skimage.color import rgb2hed

from napari_msdamil.core.errors import InputError
from napari_msdamil.core.maps import GLASS, STROMA, TUMOR
from napari_msdamil.demo.cohort import make_cohort
from napari_msdamil.slides.slide import open_slide
from napari_msdamil.tissues.detection import find_tissue


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return make_cohort(tmp_path_factory.mktemp("synthetic"), patients=6)


def test_sites_do_not_predict_the_label_and_some_patients_have_two_slides(cases):
    assert set(
        Counter((site, label) for site, label, _ in {(c.site, c.label, c.patient) for c in cases}).values()
    ) == {1}
    assert len({(case.site, case.label) for case in cases}) == 6
    assert sorted(Counter(case.patient for case in cases).values()) == [1, 1, 1, 1, 2, 2]


def test_the_truth_matches_the_label_and_the_pixels(cases):
    for case in cases:
        truth, slide = np.asarray(Image.open(case.mask)), open_slide(case.slide)
        assert (truth == TUMOR).any() == (case.label == "carcinoma")
        assert (find_tissue(slide).values == (truth[2::4, 2::4] != GLASS)).mean() > 0.95
        if case.label == "carcinoma":
            red = slide.read((0, 0), truth.shape, 2.0)[..., 0]
            assert red[truth == TUMOR].mean() < red[truth == STROMA].mean() - 20


def test_dab_covers_the_tumor_s_cytoplasm(cases):
    for case in (case for case in cases if case.ihc):
        section = open_slide(case.ihc["IHC"])
        pixels = section.read((0, 0), tuple(int(side / 8) for side in section.extent), 8.0)
        brown = (rgb2hed(pixels)[..., 2] > 0.03).sum() * 8**2
        tumor = (np.asarray(Image.open(case.mask)) == TUMOR).sum() * 2**2
        assert 0.5 * tumor <= brown <= tumor + 3000  # nuclei, up to half of a nest, stay blue


def test_a_second_call_keeps_the_files_and_other_folders_are_refused(cases, tmp_path):
    written = cases[0].slide.stat().st_mtime_ns
    assert make_cohort(cases[0].slide.parent, patients=6) == cases
    assert cases[0].slide.stat().st_mtime_ns == written
    (tmp_path / "mine.txt").write_text("mine")
    with pytest.raises(InputError, match="other files"):
        make_cohort(tmp_path)
