"""ECDEDL's methods, with imported masks in which the top half of the tissue is tumor."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from toys import toy_slide

import napari_msdamil as msd
from napari_msdamil.core.progress import Epoch
from napari_msdamil.workflows.sources.pixels import PixelSource
from napari_msdamil.workflows.survey import survey

pytestmark = pytest.mark.usefixtures("toy_masks")

HALVES = np.array([[1, 1, 0], [2, 2, 0]], np.uint8)
NO_TUMOR = msd.Map(np.array([[2, 3, 0], [2, 2, 0]], np.uint8), 224)


@pytest.fixture(scope="module")
def cohort(toy_cohort, tmp_path_factory):
    path = tmp_path_factory.mktemp("mask") / "mask.png"
    Image.fromarray(np.kron(HALVES, np.ones((56, 56), np.uint8))).save(path)
    return [replace(case, mask=path) for case in toy_cohort]


@pytest.fixture(scope="module")
def quick(tiny_encoder):
    return msd.Settings(encoder=tiny_encoder, folds=3, epochs=5, augment=0, normalise=False)


@pytest.fixture(scope="module")
def ensemble(cohort, quick):
    return msd.train(cohort, quick, method="ts-ensemble")


@pytest.fixture(scope="module")
def dotted(tmp_path_factory):
    return toy_slide(tmp_path_factory.mktemp("new") / "new.tiff", 99, dotted=True)


def test_the_ensemble_is_the_mean_of_its_members(ensemble, dotted):
    result = msd.predict(ensemble, dotted, mask=msd.Map(HALVES, 224))
    tumor, stroma = (result.members[view].probabilities["dotted"] for view in ("tumor", "stroma"))
    assert tumor > 0.6 and tumor > stroma
    assert result.probabilities["dotted"] == pytest.approx((tumor + stroma) / 2)
    rows = {
        view: np.isfinite(each.attention[0.91].values).any(axis=1) for view, each in result.members.items()
    }
    assert (rows["tumor"].tolist(), rows["stroma"].tolist()) == ([True, False], [False, True])


def test_without_tumor_the_stroma_member_scores_all_tissue(ensemble, dotted):
    result = msd.predict(ensemble, dotted, mask=NO_TUMOR)
    assert list(result.members) == ["stroma"]
    assert result.probabilities == pytest.approx(result.members["stroma"].probabilities)
    assert np.isfinite(result.attention[0.91].values).sum() == 4
    assert "No tumor was found" in result.notes[0]


def test_the_tumor_method_gives_no_score_without_tumor(cohort, quick, dotted):
    with pytest.raises(msd.InputError, match=r"new\.tiff: no tumor was found"):
        msd.predict(msd.train(cohort, quick, method="tumor", epochs=1), dotted, mask=NO_TUMOR)


@pytest.mark.parametrize("seed", range(5))
def test_no_patch_is_black(dotted, seed):
    random = np.random.default_rng(seed)
    mask = msd.Map(np.where(random.random((8, 12)) < 0.15, 1, 2).astype(np.uint8), 56)
    settings = msd.Settings(method="ts-ms-da-mil").resolved()
    for scales in survey(
        PixelSource(msd.open_slide(dotted)), None, mask, settings, None, msd.Progress()
    ).views.values():
        for patches in scales:
            assert patches[np.arange(len(patches))].any(axis=-1).mean(axis=(1, 2)).min() > 0.08


def test_direct_keeps_to_the_tissue_near_tumor(dotted):
    values = np.full((56, 56), 2, np.uint8)
    values[:7, :7] = 1
    settings = msd.Settings(method="direct", scales=0.5).resolved()
    found = survey(
        PixelSource(msd.open_slide(dotted)), None, msd.Map(values, 8), settings, None, msd.Progress()
    )
    # A 56 µm square in the corner, two strips of 56 x 250 µm and a quarter circle of 250 µm.
    assert found.area == pytest.approx((56**2 + 2 * 56 * 250 + np.pi * 250**2 / 4) / 1e6, rel=0.1)


def test_validation_weights_favour_the_member_that_sees_the_cue(cohort, quick, dotted):
    model = msd.train(cohort, quick, method="ts-ms-da-mil", weights="validation")
    weights = {member.view: member.weight for member in model.members}
    assert weights["tumor"] > weights["stroma"] and sum(weights.values()) == pytest.approx(1)
    assert msd.predict(model, dotted, mask=msd.Map(HALVES, 224)).prediction == "dotted"


def test_the_model_carries_its_segmenter_and_says_when_masks_differ(ensemble, dotted, tmp_path):
    ensemble.save(tmp_path / "model")
    loaded = msd.load_model(tmp_path / "model")
    assert loaded.segmenter.fingerprint == msd.load_segmenter().fingerprint
    result = msd.predict(loaded, dotted)
    np.testing.assert_array_equal(result.mask.values, msd.segment(dotted).values)
    assert any("trained on an imported mask" in note for note in result.notes)


@pytest.mark.parametrize("method", ["ts-ensemble", "ms-da-mil", "patch"])
def test_preset_paper_trains_saves_and_predicts(cohort, tiny_encoder, dotted, tmp_path, method):
    events, options = [], {"preset": "paper", "folds": 2, "epochs": 1, "regions": 3}
    model = msd.train(
        cohort[:4], method=method, encoder=tiny_encoder, progress=msd.Progress(events.append), **options
    )
    model.save(tmp_path / "model")
    result, again = (
        msd.predict(each, dotted, mask=msd.Map(HALVES, 224))
        for each in (model, msd.load_model(tmp_path / "model"))
    )
    assert again.probabilities == pytest.approx(result.probabilities, abs=1e-6)
    assert len({found.cell for found in result.attention.values()}) == 1
    trained = model.members[0].networks[0].extractors[0].network.conv1[0].weight
    assert (trained.cpu() != model.backbone().network.conv1[0].weight).any()
    first_epoch = next(i for i, event in enumerate(events) if isinstance(event, Epoch))
    assert any("Training takes about" in str(event) for event in events[:first_epoch])
