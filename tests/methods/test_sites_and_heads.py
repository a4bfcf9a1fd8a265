"""Synthetic cohorts in which each site has a tint of its own, which is stronger than the class's mark."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from napari_msdamil import Progress, Settings
from napari_msdamil.methods.heads import choice
from napari_msdamil.methods.heads.inner import InnerFolds
from napari_msdamil.methods.learning import ClassLearning, NumberLearning, SurvivalLearning
from napari_msdamil.methods.training.bags import Example, spread_bag
from napari_msdamil.methods.training.job import TrainingJob
from napari_msdamil.storage.models.facts import trained_text

WIDTH = 32
STAINS = np.random.default_rng(9).normal(0, 0.6, (8, WIDTH - 4))


def cohort(seed, sites, size, scales=1):
    """Each site has one class. Features 0 to 3 hold the class's mark, and all the others the site's tint."""
    random = np.random.default_rng(seed)
    examples = []
    for site in range(sites):
        tint = np.append(np.zeros(4), random.normal(size=len(STAINS)) @ STAINS)
        for patient in range(size):
            features = random.normal(size=(scales, 12, WIDTH)) + tint + random.normal(0, 0.3, WIDTH)
            features[..., :4] += 0.6 * (site % 2)
            variants = [[*features.astype(np.float32)]]
            examples.append(Example(site % 2, f"{site}", variants, f"{site} {patient}", site=f"{site}"))
    return examples


def fitted(examples, learning=None, **options):
    settings = Settings(**{"scales": 0.5, "domain": "site"} | options).resolved()
    job = TrainingJob("fold", learning or ClassLearning(2), examples, [])
    return choice.fit_heads(job, settings, Progress()).networks


def at_new_sites(head, scales=1):
    others = cohort(1, 100, 2, scales)
    odds = [np.diff(head.score(spread_bag(each, 0, 99)).logits()[0]).item() for each in others]
    return roc_auc_score([each.target for each in others], odds)


def test_the_ridge_chooses_to_hide_the_site_which_helps_at_new_ones():
    (hiding,), (plain,) = (fitted(cohort(0, 16, 8), head="ridge", alpha=alpha) for alpha in (None, 0))
    assert hiding.alpha > 0
    assert at_new_sites(hiding) > 0.85 > at_new_sites(plain) + 0.1


def test_the_networks_adversary_tells_sites_apart_only_within_a_class():
    """With one site in each class it has nothing to find, so it must leave the features alone."""
    examples = [replace(each, site="") for each in cohort(0, 2, 8)]
    (hiding,), (plain,) = (fitted(examples, head="network", alpha=alpha, epochs=1) for alpha in (1, 0))
    torch.testing.assert_close(hiding.state_dict(), plain.state_dict(), atol=1e-5, rtol=0)


def test_the_networks_adversary_helps_at_new_sites():
    (hiding,), (plain,) = (fitted(cohort(0, 24, 8), head="network", alpha=each, epochs=4) for each in (1, 0))
    assert at_new_sites(hiding) > at_new_sites(plain) + 0.02


def test_the_network_runs_both_stages_and_repeats_itself():
    examples = [replace(each, site="") for each in cohort(0, 40, 1, scales=2)]
    events = []
    settings = Settings(head="network", epochs=1).resolved()
    job = TrainingJob("fold", ClassLearning(2), examples, [])
    first, again = (choice.fit_heads(job, settings, Progress(events.append)) for _ in range(2))
    runs = list(dict.fromkeys(each.run.partition("network, ")[2] for each in events if hasattr(each, "run")))
    assert runs == ["stage 1 at 0.5 µm/px", "stage 1 at 1 µm/px", "stage 2"]
    np.testing.assert_array_equal(first.unseen, again.unseen)


@pytest.mark.parametrize("name", ["ridge", "network"])
@pytest.mark.parametrize("task", ["regression", "survival"])
def test_a_number_and_survival_are_learnt_with_the_site_hidden(name, task):
    random = np.random.default_rng(2)

    def labelled(examples):
        values = random.normal(size=len(examples))
        for each, value in zip(examples, values, strict=True):
            each.variants[0][0][:, 0] += 2 * value
        targets = values if task == "regression" else [(np.exp(-value), 1.0) for value in values]
        return [replace(each, target=target) for each, target in zip(examples, targets, strict=True)], values

    learning = NumberLearning(2, 0.0, 1.0) if task == "regression" else SurvivalLearning(2)
    (head,) = fitted(labelled(cohort(0, 12, 10))[0], learning, head=name, alpha=1, epochs=3)
    others, values = labelled(cohort(1, 40, 2))
    odds = [np.diff(head.score(spread_bag(each, 0, 99)).logits()[0]).item() for each in others]
    assert np.corrcoef(odds, values)[0, 1] > 0.7


@pytest.mark.parametrize(
    ("sites", "size", "whole"), [(2, 10, False), (4, 5, True), (9, 3, True), (20, 1, True)]
)
def test_inner_folds_keep_sites_whole_if_the_rest_can_be_learnt_from(sites, size, whole):
    inner = InnerFolds(
        "fold", [spread_bag(each, 0, 99) for each in cohort(0, sites, size)], ClassLearning(2), 0
    )
    assert (
        len({(bag.example.site, part) for bag, part in zip(inner.bags, inner.parts, strict=True)}) == sites
    ) == whole
    assert all(set(inner.targets[rows]) == {0, 1} and not rows.all() for rows in inner.training)


def test_auto_keeps_the_ridge_for_a_small_cohort_and_tries_the_network_on_a_large_one(monkeypatch):
    """The classes differ in the spread of their patches, which no linear head can see."""
    random = np.random.default_rng(3)
    slides = [random.normal(0, 1 + at % 2, (12, WIDTH)).astype(np.float32) for at in range(60)]
    examples = [Example(at % 2, f"{at}", [[each - each.mean(axis=0)]]) for at, each in enumerate(slides)]
    options = {"method": "attention-mil", "epochs": 3}
    assert [each.name for each in fitted(examples, **options)] == ["ridge"]
    monkeypatch.setattr(choice, "FEWEST_FOR_NETWORK", 60)
    assert "network" in [each.name for each in fitted(examples, **options)]


def test_for_survival_auto_counts_events_and_the_ridge_hides_the_site_less(monkeypatch):
    monkeypatch.setattr(choice, "FEWEST_FOR_NETWORK", 30)
    times = np.random.default_rng(4).exponential(size=60)
    examples = [replace(each, target=(times[at], at % 3 == 0)) for at, each in enumerate(cohort(0, 6, 10))]
    monkeypatch.setattr(choice.NetworkHead, "fit", lambda *_: pytest.fail("20 events are too few"))
    (head,) = fitted(examples, SurvivalLearning(2), epochs=1)
    assert (head.name, head.alpha) == ("ridge", 3)


def test_the_summary_says_what_ran():
    settings = Settings(domain="site")
    assert trained_text(settings, [["ridge"]] * 2, [30, 3]) == (
        "Head: ridge. The adversary hides the site, with α 3 or 30."
    )
    assert trained_text(settings, [["ridge", "network"], ["ridge"]], [30, 1, 30]) == (
        "Head: ridge and network averaged in 1 of 2 folds, ridge in 1 of 2 folds. "
        "The adversary hides the site, with α 30 (ridge) and 1 (network)."
    )
    assert trained_text(settings, [["network"]], [0]) == "Head: network. The adversary is off."
