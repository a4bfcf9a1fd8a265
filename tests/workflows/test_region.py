import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from results import CLASSES, outputs_of, small_result
from scipy.special import expit
from toys import toy_slide

import napari_msdamil as msd
from napari_msdamil.core.maps import STROMA, TUMOR, Map
from napari_msdamil.methods.outputs import mean_maps
from napari_msdamil.methods.tasks import Classification
from napari_msdamil.tissues.regions import regions_map
from napari_msdamil.workflows.region import predict_region, scores_from

SHAPES = {
    "square": [(0, 0), (0, 224), (224, 224), (224, 0)],
    "triangle over the glass": [(30, 600), (430, 640), (260, 130)],
    "sliver": [(100, 10), (100, 440), (128, 440), (128, 10)],
}


@pytest.fixture(scope="module")
def slide(tmp_path_factory):
    return msd.open_slide(toy_slide(tmp_path_factory.mktemp("region") / "new.tif", 60, dotted=True))


def assert_same(part, expected):
    assert part.probabilities == pytest.approx(expected.probabilities, abs=1e-4)
    assert list(part.members) == list(expected.members)
    for scale, found in expected.attention.items():
        np.testing.assert_allclose(part.attention[scale].values, found.values, atol=2e-3)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_stored_result_answers_for_a_region_as_the_model_does(toy_model, slide, shape, tmp_path):
    msd.predict(toy_model, slide).save(tmp_path / "r.zarr")
    regions = regions_map([SHAPES[shape]], slide)
    expected = msd.predict(toy_model, slide, regions=regions)
    assert_same(predict_region(msd.load_result(tmp_path / "r.zarr"), regions), expected)


def test_so_does_an_ensemble_of_tumor_and_stroma(toy_cohort, tiny_encoder, slide, tmp_path):
    halves = np.repeat(np.uint8([[TUMOR, STROMA, 0]]), 2, 0).repeat(56, 0).repeat(56, 1)
    Image.fromarray(halves).save(tmp_path / "m.png")
    cases = [replace(case, mask=tmp_path / "m.png") for case in toy_cohort]
    model = msd.train(cases, method="ts-ensemble", encoder=tiny_encoder, folds=2, epochs=1, augment=0)
    mask = Map(halves, 4.0)
    whole = msd.predict(model, slide, mask=mask)
    assert not whole.attends
    np.testing.assert_array_equal(whole.attention[0.91].values, whole.evidence()[0.91].values)
    for corners in ([(0, 0), (0, 440), (200, 440), (200, 0)], [(0, 0), (0, 200), (440, 200), (440, 0)]):
        regions = regions_map([corners], slide)
        assert_same(predict_region(whole, regions), msd.predict(model, slide, regions=regions, mask=mask))


def test_so_do_the_paper_s_bags_of_concentric_patches(toy_cohort, tiny_encoder, slide):
    settings = {"finetune": 1, "folds": 2, "epochs": 1, "alpha": 0.1, "regions": 2}
    model = msd.train(toy_cohort, encoder=tiny_encoder, **settings)
    regions = regions_map([SHAPES["triangle over the glass"]], slide)
    assert_same(
        predict_region(msd.predict(model, slide), regions), msd.predict(model, slide, regions=regions)
    )


def test_a_region_pools_its_own_patches_alone(slide):
    result = small_result(slide)
    assert result.probabilities[CLASSES[0]] == pytest.approx(expit((-8 + 3 + 24 + 1) / 16))
    right = predict_region(result, regions_map([[(0, 224), (0, 448), (224, 448), (224, 224)]], slide))
    assert right.probabilities[CLASSES[0]] == pytest.approx(expit((3 + 24 + 1) / 12))
    with pytest.raises(msd.InputError, match="too little"):
        predict_region(result, regions_map([[(300, 0), (300, 99), (400, 99)]], slide))
    with pytest.raises(msd.InputError, match="Predict the slide first"):
        predict_region(msd.Result.of(slide), regions_map([SHAPES["square"]], slide))


def test_evidence_is_the_calibrated_answer_for_one_patch_whatever_its_attention(slide):
    outputs = outputs_of({0.5: [[9, -9, np.nan]]}, {0.5: [[4, -1, 0]]}, temperature=2)
    result = scores_from(msd.Result.of(slide), Classification(CLASSES), {"whole": outputs})
    np.testing.assert_allclose(result.evidence()[0.5].values, [[2, -0.5, np.nan]], atol=1e-6)
    np.testing.assert_allclose(result.evidence(CLASSES[1])[0.5].values, [[-2, 0.5, np.nan]], atol=1e-6)
    second = predict_region(result, regions_map([[(0, 112), (0, 224), (112, 224), (112, 112)]], slide))
    assert second.probabilities[CLASSES[0]] == pytest.approx(expit(-0.5))
    with pytest.raises(msd.InputError, match="no class 'x'"):
        result.evidence("x")


@pytest.mark.parametrize("pooling", ["attention", "mean"])
def test_an_ensemble_s_heatmap_fills_in_while_one_member_has_seen_nothing(pooling):
    seen, unseen = (outputs_of({0.5: [[0, 0]]}, {0.5: [[1, 1]]}, pooling=pooling) for _ in range(2))
    seen.values[0][:, 1] = unseen.values[0][:] = np.nan
    so_far = mean_maps([seen.heat(0), unseen.heat(0)], of_attention=seen.attends)
    np.testing.assert_allclose(so_far[0.5].values, [[0 if seen.attends else 1, np.nan]], atol=1e-6)


def test_a_patch_that_favours_none_of_three_classes_has_no_evidence(slide):
    outputs = outputs_of({0.5: [[0]]}, {0.5: [[0]]})
    outputs.values[0] = np.full((1, 1, 4), 5, np.float32)
    result = scores_from(msd.Result.of(slide), Classification(["a", "b", "c"]), {"whole": outputs})
    assert result.evidence("b")[0.5].values[0, 0] == pytest.approx(0, abs=1e-6)


def test_evidence_regions_and_exports_need_no_torch(slide, tmp_path):
    small_result(slide).save(tmp_path / "r.zarr")
    script = (
        "import sys, napari_msdamil as msd; r = msd.load_result('r.zarr'); r.evidence();"
        "msd.predict_region(r, msd.regions_map([[(0, 0), (0, 200), (200, 0)]], r.open_slide()));"
        "assert msd.export('r.zarr', 'out').folders; print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "False\n"
