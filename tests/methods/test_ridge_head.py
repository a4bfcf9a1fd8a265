"""The ridge head on synthetic features, in which a class's mark is a shift of every other feature."""

from functools import cache

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from napari_msdamil import Progress, Settings
from napari_msdamil.methods.calibration import patient_weights, recalibration
from napari_msdamil.methods.familiarity import differences, fit_gaussians
from napari_msdamil.methods.heads.inner import InnerFolds
from napari_msdamil.methods.heads.ridge.head import RidgeHead
from napari_msdamil.methods.heads.ridge.moments import moments_of
from napari_msdamil.methods.heads.ridge.regression import RidgeProblem, domain_differences
from napari_msdamil.methods.learning import ClassLearning
from napari_msdamil.methods.pooling.readout import Readout
from napari_msdamil.methods.training.bags import Example, spread_bag

LEARNING = ClassLearning(2)
SETTINGS = Settings(method="da-mil", device="cpu").resolved()


def slide(random, label, marked, patches=50):
    """The first `marked` patches carry the class's mark, and all share a patient's own tint."""
    features = (random.normal(size=(patches, 64)) + random.normal(0, 0.2, 64)).astype(np.float32)
    features[:marked, label::2] += 1.5
    return features


def inner_folds(slides, labels):
    examples = [Example(y, f"{i}", [[x]]) for i, (x, y) in enumerate(zip(slides, labels, strict=True))]
    return InnerFolds("run", [spread_bag(each, 0, 5000) for each in examples], LEARNING, 0)


def train(slides, labels):
    head = RidgeHead(64, 1, 2)
    head.fit(inner_folds(slides, labels), SETTINGS, Progress())
    return head


@cache
def trained(marked, count=40):
    random = np.random.default_rng(0)
    labels = np.arange(count) % 2
    return train([slide(random, y, marked[y]) for y in labels], labels)


def outputs(head, features, shares=None):
    example = Example(0, "", [[features]], shares=None if shares is None else [[shares]])
    return head.score(spread_bag(example, 0, len(features)))


def second(head, features, shares=None):
    return outputs(head, features, shares).probabilities()[1]


@pytest.mark.parametrize("marked", [(0, 3), (3, 0), (10, 10)])
def test_attention_finds_the_marked_patches_of_unseen_slides(marked):
    random = np.random.default_rng(1)
    right, hit = [], []
    for label in [0, 1] * 20:
        scored = outputs(trained(marked), slide(random, label, marked[label]))
        right.append(scored.probabilities().argmax() == label)
        if marked[label]:
            hit.append(scored.values[0][0, :, 0].argmax() < marked[label])
    assert np.mean(right) >= 0.95 and np.mean(hit) >= 0.95


def test_more_benign_tissue_does_not_raise_the_score_and_a_small_focus_does():
    random = np.random.default_rng(2)
    labels = np.arange(60) % 2
    head = train([slide(random, y, y * random.integers(2, 10), 9) for y in labels], labels)
    benign = {n: np.mean([second(head, slide(random, 0, 0, n)) for _ in range(10)]) for n in (300, 10_000)}
    assert benign[10_000] < benign[300] + 0.02 < 0.3
    assert min(second(head, slide(random, 1, 30, 300)) for _ in range(10)) > 0.5


def test_a_patch_counts_by_its_tissue():
    features = slide(np.random.default_rng(3), 1, 3)
    halves = np.repeat([0.5, 1, 0.5], [3, 47, 3])
    whole = second(trained((0, 3)), features)
    assert second(trained((0, 3)), np.vstack([features, features[:3]]), halves) == pytest.approx(whole)
    assert second(trained((0, 3)), features, np.repeat([1e-4, 1], [3, 47])) < 0.5 < whole


def test_one_wild_patch_cannot_take_the_attention_of_a_large_slide():
    features = slide(np.random.default_rng(4), 0, 0, 5000)
    features[0, 1::2] += 100
    weights = np.exp(outputs(trained((0, 3)), features).values[0][0, :, 0])
    assert weights[0] / weights.sum() < 0.01


def test_tissue_that_training_never_showed_draws_less_attention_than_a_focus_with_the_same_evidence():
    head = trained((0, 3))
    random = np.random.default_rng(4)
    focus = slide(random, 1, 5, 200)
    direction = head.extractors[0].weight.numpy()
    noise = random.normal(0, 4, (5, 64))
    outlying = focus.copy()
    outlying[:5] += noise - noise @ direction @ np.linalg.pinv(direction)
    known, unknown = (outputs(head, each).values[0][0, :5] for each in (focus, outlying))
    np.testing.assert_allclose(unknown[:, 1:3], known[:, 1:3], atol=1e-3)
    assert (unknown[:, 0] < known[:, 0] - 5).all()
    assert second(head, outlying) < 0.5 < second(head, focus)


def test_a_small_cohort_is_never_surer_than_its_size_allows():
    obvious = 5 * slide(np.random.default_rng(5), 1, 50)
    assert 0.9 < second(trained((50, 50), count=24), obvious) <= 25 / 26 + 1e-6


def test_three_cases_against_forty_give_a_threshold_between_the_classes():
    random = np.random.default_rng(6)
    labels = np.repeat([0, 1], [40, 3])
    head = train([slide(random, y, 25 * y) for y in labels], labels)
    assert all((second(head, slide(random, y, 25 * y)) > 0.5) == y for y in [0, 1] * 20)


def test_stage_one_is_a_ridge_on_all_patches():
    random = np.random.default_rng(7)
    labels = np.arange(10) % 2
    slides = [slide(random, y, 20) for y in labels]
    inner = inner_folds(slides, labels)
    moments = moments_of(inner.bags, inner.parts, 0, Progress())
    ridge = RidgeProblem.of(inner, moments, np.ones(10, bool)).fit(moments.means, 0.0, 1.0)
    patches = np.concatenate(slides) / np.sqrt(moments.variances)
    reference = (
        Ridge(0.64 * 500).fit(patches, LEARNING.codes(labels).repeat(50, axis=0)).predict(patches) - 0.5
    )
    reference /= np.sqrt(np.square(reference).sum(axis=1).mean())
    np.testing.assert_allclose(np.concatenate(slides) @ ridge.weights + ridge.bias, reference, atol=1e-4)


def test_the_adversary_sees_what_tells_domains_apart_within_a_class():
    labels = np.array([0, 0, 1, 1])
    means = np.column_stack([10.0 * labels, [1, -1, 1, -1]])
    rows = domain_differences(means, LEARNING.codes(labels), np.full(4, 0.25), np.array([*"xyxy"]))
    np.testing.assert_allclose(rows, np.sqrt(0.5) * np.array([[0, 1], [0, -1]]), atol=1e-9)


def test_the_same_tissue_twice_gives_the_same_answer():
    features = slide(np.random.default_rng(8), 1, 2)
    once, *more = (second(trained((0, 3)), np.tile(features, (times, 1))) for times in (1, 2, 100))
    assert 0.05 < once < 0.97 and more == pytest.approx([once, once], abs=1e-6)


def test_the_mean_takes_over_from_attention_by_the_share_of_outliers():
    readout = Readout(mix=[0, 1], fallback_mix=[2, 0], fallback_bias=[0, -1], limit=None)
    rows = np.array([[99.0, 0, 8, 0], [0, 0, 0, 0], [0, 0, 0, 0], [0, 0, 0, 0]])
    logits = []
    for outliers in (0, 1, 4):
        rows[4 - outliers :, 3] = 0.1
        logits.append(readout.scores([rows], [np.ones(4)]).logits[1])
    assert logits == pytest.approx([8, 0.75 * 8 + 0.25 * 3, 2 * 2 - 1])


def test_a_model_of_format_2_reads_a_large_slide_as_it_did():
    readout = Readout(mix=[1, 0, 0], fallback_mix=[0, 0, 1], fallback_bias=[0, -1], limit=None, size=10)
    rows = np.array([[99.0, 0, 4], [0, 0, 0], [0, 0, 0], [0, 0, 0]])
    logits = [readout.scores([rows], [np.full(4, size / 4)]).logits[1] for size in (5, 10, 20, 40, 4000)]
    assert logits == pytest.approx([1, 1, 2, 3, 3])


def test_classes_weigh_alike_and_a_patients_slides_share_one_weight():
    weights = patient_weights(LEARNING, np.array([0, 0, 0, 1]), np.array([*"ppqr"]))
    assert weights == pytest.approx([0.375, 0.375, 0.75, 1.5])


def test_recalibration_recovers_a_known_gain_and_shift():
    random = np.random.default_rng(0)
    odds = random.normal(0, 2, 5000)
    labels = (random.random(5000) < 1 / (1 + np.exp(-odds))).astype(int)
    fitted = recalibration(LEARNING, np.column_stack([0 * odds, 2 * odds + 3]), labels, np.ones(5000))
    assert [fitted.gains[0], np.diff(fitted.bias)[0]] == pytest.approx([0.5, -1.5], rel=0.07)


def test_an_unfamiliar_slide_is_told_why_and_few_familiar_ones_are():
    random = np.random.default_rng(0)
    mixing = random.normal(size=(8, 200))

    def patches(shift=0.0):
        return random.normal(size=(16, 8)) @ mixing + random.normal(shift, 1, (16, 200))

    def signature(**aspects):
        usual = {"patches": patches(), "stain": random.normal(size=(1, 4)), "amount": random.random((1, 1))}
        return usual | aspects

    gaussians = fit_gaussians([signature() for _ in range(60)], [str(i) for i in range(60)])
    assert sum(bool(differences(gaussians, signature(attended=patches()))) for _ in range(200)) <= 6
    for words, aspects in {
        "the tissue is unlike": {"patches": patches(1.5)},
        "it rests on tissue unlike": {"attended": patches(1.5)},
        "the stain is unlike": {"stain": np.full((1, 4), 9.0)},
        "there is far more tissue": {"amount": np.full((1, 1), 2.5)},
        "there is far less tissue": {"amount": np.full((1, 1), -1.5)},
    }.items():
        (reason,) = differences(gaussians, signature(**aspects))
        assert reason.startswith(words)
