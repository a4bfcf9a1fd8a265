"""Whatever made an answer, its contributions and baseline add up to its log-odds."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from results import CLASSES, outputs_of

import napari_msdamil as msd
from napari_msdamil.exports.hot_spots import hot_spots, sum_text
from napari_msdamil.methods.outputs import Outputs, known_values
from napari_msdamil.methods.pooling.readout import Readout
from napari_msdamil.methods.tasks import Classification
from napari_msdamil.tissues.grid import Grid
from napari_msdamil.tissues.scattered import scattered
from napari_msdamil.workflows.region import scores_from

BLANK = msd.Result(slide="slide", fingerprint="", mpp=0.5)
KINDS = ("ridge", "format 2", "attention", "in bags", "log-mean", "mean")


def random_outputs(random, kind, classes, overlapping):
    count, networks = random.integers(1, 260), random.integers(1, 4)
    cells = np.column_stack(np.divmod(random.choice(400, count, replace=False), 20))
    cells[0], shape = (0, 0) if overlapping else cells[0], (20, 20)
    grids = [Grid(scale, 224, 224 * scale, shape, cells) for scale in (0.5, 1.0)]
    if overlapping:
        grids = [scattered(cells * 112.0 * scale, 224 * scale, scale, 224) for scale in (0.5, 1.0)]
    values = [random.normal(0, 2, (networks, count, 1 + classes + (kind == "ridge"))) for _ in grids]
    terms = 3 + (kind == "format 2")
    mixes = random.dirichlet(np.ones(terms), networks)
    size = 30.0 if kind == "format 2" else None
    readouts = [Readout(mix, random.random(terms), random.normal(size=classes), 3.0, size) for mix in mixes]
    is_fast = kind in ("ridge", "format 2")
    return Outputs(
        grids=grids,
        values=values,
        temperatures=random.uniform(0.5, 2, networks).tolist(),
        shifts=random.normal(size=(networks, classes)).tolist(),
        network_weights=random.uniform(0.5, 1, networks).tolist(),
        weight=random.uniform(0.2, 1),
        pooling=kind if "mean" in kind else "attention",
        in_bags=kind == "in bags",
        readouts=readouts if is_fast else (),
        shares=[random.uniform(0.1, 1, count) for _ in grids] if is_fast else (),
    )


@given(
    st.integers(0, 999), st.sampled_from(KINDS), st.integers(2, 4), st.sampled_from(["one", "two", "overlap"])
)
def test_contributions_and_baseline_sum_to_the_log_odds(seed, kind, classes, layout):
    random = np.random.default_rng(seed)
    views = ["tumor", "stroma"][: 1 + (layout == "two")]
    outputs = {view: random_outputs(random, kind, classes, layout == "overlap") for view in views}
    result = scores_from(BLANK, Classification([*"abcd"][:classes]), outputs)
    for name, p in result.probabilities.items():
        total = known_values(result.contribution(name)).sum(dtype=float)
        assert total + result.baseline(name) == pytest.approx(np.log(p / (1 - p)), abs=1e-4)
        assert classes > 2 or result.baseline(name) == 0
    assert sum(result.shares.values()) == pytest.approx(1, abs=1e-5)


def test_one_networks_contribution_is_its_weight_times_its_evidence():
    outputs = outputs_of({0.5: np.log([[1, 3]])}, {0.5: [[2, -4]]})
    result = scores_from(BLANK, Classification(CLASSES), {"whole": outputs})
    np.testing.assert_allclose(result.contribution(CLASSES[0])[0.5].values, [[0.5, -3]], atol=1e-6)
    np.testing.assert_allclose(result.contribution()[0.5].values, [[-0.5, 3]], atol=1e-6)


def test_the_attention_of_a_head_is_its_whole_weight_with_the_plain_mean():
    outputs = outputs_of({0.5: [[0, 50]]}, {0.5: [[1, 1]]})
    readout = Readout([0.5, 0.5], [1, 0], [0, 0], None)
    values = [np.pad(outputs.values[0], [(0, 0), (0, 0), (0, 1)])]
    outputs = replace(outputs, values=values, readouts=[readout], shares=[np.ones(2)])
    result = scores_from(BLANK, Classification(CLASSES), {"whole": outputs})
    np.testing.assert_allclose(result.weights[0.5].values, [[0.25, 0.75]], atol=1e-6)
    np.testing.assert_allclose(np.exp(result.attention[0.5].values), [[0.25, 0.75]], atol=1e-6)


def test_hot_spots_show_both_sides_of_an_even_answer():
    """Twenty patches speak strongly against, and eighty weakly for."""
    odds = np.where(np.arange(100) < 20, -4.0, 1.01).reshape(10, 10)
    outputs = outputs_of({0.5: np.zeros((10, 10))}, {0.5: odds})
    result = scores_from(BLANK, Classification(["carcinoma", "other"]), {"whole": outputs})
    assert [each.figure for each in hot_spots(result, 12)] == ["0.04 for other"] * 6 + [
        "0.01 for carcinoma"
    ] * 6
    assert sum_text(result) == "In all, 0.81 for carcinoma and 0.8 for other."


def test_a_result_says_why_it_has_no_contributions():
    result = scores_from(BLANK, Classification(CLASSES), {"whole": outputs_of({0.5: [[0]]}, {0.5: [[2]]})})
    with pytest.raises(msd.InputError, match="no scores of patches"):
        replace(result, members={}).contribution()
    with pytest.raises(msd.InputError, match="from other networks than its answer"):
        replace(result, probabilities=dict.fromkeys(CLASSES, 0.5)).baseline()


@pytest.mark.parametrize(
    ("classes", "positive", "mapped"),
    [
        (["carcinoma", "other"], None, "carcinoma"),
        (["Benign", "tumor"], None, "tumor"),
        (["0", "1"], None, "1"),
        (["LUAD", "LUSC"], None, "LUAD"),
        (["LUAD", "LUSC"], "LUSC", "LUSC"),
    ],
)
def test_maps_are_for_one_class_on_every_slide(classes, positive, mapped):
    from napari_msdamil.exports.drawing.views import main_kinds

    for odds in (-3, 3):
        outputs = outputs_of({0.5: [[0]]}, {0.5: [[odds]]})
        result = scores_from(BLANK, Classification(classes, positive=positive), {"whole": outputs})
        assert [each.name for each in main_kinds(result)] == ["", mapped, mapped]
