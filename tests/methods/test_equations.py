"""The paper's equations, against values worked out by hand or in plain NumPy."""

import numpy as np
import pytest
import torch

from napari_msdamil.methods.calibration import fit_temperature
from napari_msdamil.methods.ensemble import performance_weights
from napari_msdamil.methods.learning import ClassLearning
from napari_msdamil.methods.networks.adversary import DomainPredictor, beta, lambda_at
from napari_msdamil.methods.networks.attention import Predictor
from napari_msdamil.methods.networks.network import Network
from napari_msdamil.methods.outputs import Outputs
from napari_msdamil.methods.pooling import POOLINGS
from napari_msdamil.methods.pooling.attention import attention
from napari_msdamil.methods.pooling.base import combine
from napari_msdamil.methods.training.bags import Bag, Example
from napari_msdamil.methods.training.objective import Objective

TWO_CLASSES = ClassLearning(2)
TWO_BAGS = torch.tensor([[1, 1, 1, 0, 0], [0, 0, 0, 1, 1]]).bool()


def outputs(weights, probabilities):
    return torch.tensor([[a, p, 1 - p] for a, p in zip(weights, probabilities, strict=True)]).double().log()


def pooled(pooling, scales, in_bags=False):
    values = [each.numpy()[None] for each in scales]
    facts = {"temperatures": [1.0], "weight": 1.0, "pooling": pooling, "in_bags": in_bags}
    return Outputs(grids=[], values=values, **facts).probabilities()


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum(axis=-1, keepdims=True)


def test_attention_is_a_softmax_of_w_tanh_v_h():
    predictor = Predictor(2, None, 2)
    predictor.V.weight.data = torch.tensor([[1.0, 0], [0, 2]])
    predictor.w.weight.data = torch.tensor([[1.0, -1]])
    h = torch.tensor([[0.0, 0], [1, 0], [0, 0.5], [1, 0], [0, 0]])
    # tanh 1 = 0.76159, whose exponential is 2.14169 and that of its negative 0.46692.
    expected = [[0.27712, 0.59349, 0.12939, 0, 0], [0, 0, 0, 0.68170, 0.31830]]
    np.testing.assert_allclose(attention(predictor(h), TWO_BAGS).detach(), expected, atol=1e-5)


def test_beta_is_the_gap_to_the_bags_largest_weight():
    weights = torch.tensor([[0.5, 0.3, 0.2, 0, 0], [0, 0, 0, 0.2, 0.8]])
    assert beta(weights, TWO_BAGS).tolist() == pytest.approx([0, 0.2, 0.3, 0.6, 0])


def test_the_slide_score_is_the_normalised_geometric_mean():
    # sqrt(0.9 * 0.5) / (sqrt(0.9 * 0.5) + sqrt(0.1 * 0.5)) = 3 / 4
    logits = torch.tensor([[0.9, 0.1], [0.5, 0.5]]).log() + torch.tensor([[3.0], [-1]])
    assert pooled("log-mean", [torch.nn.functional.pad(logits, (1, 0))]) == pytest.approx([0.75, 0.25])


@pytest.mark.parametrize(("pooling", "value"), [("log-mean", 0.75), ("mean", 0.7), ("attention", 0.838610)])
def test_pooling_over_two_scales(pooling, value):
    # Attention is 3/4 and 1/4, so the odds are 9 ** 0.75 = 5.19615.
    scales = [outputs([3], [0.9]), outputs([1], [0.5])]
    assert pooled(pooling, scales)[0] == pytest.approx(value, abs=1e-6)


def test_bags_of_100_dilute_a_focus_and_the_whole_slide_does_not():
    slide = [outputs([1e12] + [1] * 199, [0.9] + [0.5] * 199)]
    assert pooled("attention", slide)[0] == pytest.approx(0.9)
    assert pooled("attention", slide, in_bags=True)[0] == pytest.approx(0.75)


def test_the_three_gradients_of_algorithm_1():
    """Each is compared with finite differences of L_bag, L_d and L'_d, written out in NumPy."""
    torch.manual_seed(1)
    network = Network([torch.nn.Linear(3, 4)], Predictor(4, 5, 2))
    adversary, lam, label, domain = DomainPredictor(4, 6, 3), 0.7, 1, 2
    network.predictor.w.weight.data *= 90
    x = np.random.default_rng(0).normal(size=(6, 3)).astype(np.float32)
    bag = Bag(Example(label, "own", [[x]]), 0, [np.arange(6)])
    objective = Objective(POOLINGS["attention"], TWO_CLASSES, adversary, {"own": domain}, lam=lam)
    objective.losses(network, [bag], [x], np.ones(1))[1].backward()
    groups = {"f": network.extractors[0], "y": network.predictor, "d": adversary}
    values = {g: [p.detach().double().numpy() for p in m.parameters()] for g, m in groups.items()}

    def forward():
        (wf, bf), (w1, b1, v, w, w2, b2), (d1, c1, d2, c2) = values.values()
        h = x @ wf.T + bf
        reduced = np.maximum(h @ w1.T + b1, 0)
        a = softmax(np.tanh(reduced @ v.T) @ w[0])
        bag = -np.log(softmax(w2 @ (a @ reduced) + b2)[label])
        return a, bag, -np.log(softmax(np.maximum(h @ d1.T + c1, 0) @ d2.T + c2)[:, domain])

    betas = forward()[0].max() - forward()[0]
    assert betas.max() > 0.2
    objectives = {
        "y": lambda a, bag, d: bag,
        "d": lambda a, bag, d: lam * d.mean(),
        "f": lambda a, bag, d: bag - lam * (betas * d).mean(),
    }
    for group, module in groups.items():
        for array, parameter in zip(values[group], module.parameters(), strict=True):
            for index in np.ndindex(array.shape):
                before = objectives[group](*forward())
                array[index] += 1e-7
                slope = (objectives[group](*forward()) - before) / 1e-7
                array[index] -= 1e-7
                assert float(parameter.grad[index]) == pytest.approx(slope, abs=2e-5)


def test_the_ensemble_is_a_weighted_mean():
    weights = performance_weights([0.9, 0.6], classes=2)
    assert weights == pytest.approx([0.8, 0.2])
    assert combine([np.array([1.0, 0]), np.array([0.5, 0.5])], weights) == pytest.approx([0.9, 0.1])


def test_calibration_recovers_a_known_temperature():
    random = np.random.default_rng(0)
    odds = random.normal(0, 2, 5000)
    labels = (random.random(5000) < 1 / (1 + np.exp(-odds))).astype(int)
    assert fit_temperature(TWO_CLASSES, np.column_stack([0 * odds, 3 * odds]), labels) == pytest.approx(
        3, rel=0.07
    )


@pytest.mark.parametrize(
    ("epoch", "alpha", "value"), [(1, 1, 0.462117), (10, 1, 0.999909), (10, 0.001, 0.005)]
)
def test_lambda(epoch, alpha, value):
    assert lambda_at(epoch, 10, alpha) == pytest.approx(value, abs=1e-6)
