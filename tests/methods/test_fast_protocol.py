import numpy as np
import pytest
import torch

from napari_msdamil import Progress, Settings
from napari_msdamil.methods.familiarity import fit_spreads, unfamiliar_aspects
from napari_msdamil.methods.networks.adversary import DomainPredictor
from napari_msdamil.methods.networks.extractors import signed_sqrt
from napari_msdamil.methods.protocols import protocol_for
from napari_msdamil.methods.protocols.frozen import generalised_cross_entropy
from napari_msdamil.methods.tasks import Classification
from napari_msdamil.methods.training.bags import Example, spread_bag
from napari_msdamil.methods.training.lean import class_lean
from napari_msdamil.methods.training.loop import Training
from napari_msdamil.methods.training.stages import bag_outputs, train_network


def slides(seed, marked, count=40):
    """Slides of 50 random patches. The first `marked[label]` patches carry their class's mark."""
    features = np.random.default_rng(seed).normal(size=(count, 50, 64)).astype(np.float32)
    for index, slide in enumerate(features):
        slide[: marked[index % 2], index % 2 :: 2] += 1.5
    return features, np.arange(count) % 2


@pytest.mark.parametrize(("marked", "lean"), [((0, 5), [-1, 1]), ((5, 0), [1, -1]), ((10, 10), [0, 0])])
def test_attention_leans_towards_the_class_that_fills_part_of_its_slides(marked, lean):
    features, labels = slides(0, marked)
    assert class_lean(list(features - features.mean(axis=(0, 1))), labels, 2) == pytest.approx(lean, abs=0.1)


@pytest.mark.parametrize("marked", [(0, 3), (3, 0), (10, 10)])
def test_attention_finds_the_marked_patches_of_unseen_slides(marked):
    def examples(seed):
        return [Example(y, f"{i}", [[x]]) for i, (x, y) in enumerate(zip(*slides(seed, marked), strict=True))]

    protocol = protocol_for(Settings(method="da-mil", device="cpu").resolved())
    training = Training("run", protocol, Classification(["a", "b"]), examples(0), examples(1))
    network = train_network(training, lambda: protocol.new_network(None, 64, 1, 2), Progress()).network
    right, found = [], []
    for example in examples(2):
        outputs = bag_outputs(network, protocol, spread_bag(example, 0, 50), Progress())
        right.append(protocol.pooling.pool(outputs, in_bags=False).argmax() == example.target)
        if marked[example.target]:
            found.append(int(outputs[0][:, 0].argmax()) < marked[example.target])
    assert np.mean(right) >= 0.95 and np.mean(found) >= 0.95


def test_confusion_is_the_cross_entropy_from_an_even_guess_and_teaches_only_the_features():
    adversary = DomainPredictor(1, 1, 3, classes=[0, 0, 1])
    for parameter, value in zip(
        adversary.parameters(), ([[1.0]], [0.0], [[1.0], [0], [9]], [0.0] * 3), strict=True
    ):
        parameter.data = torch.tensor(value)
    h = torch.tensor([[np.log(3)]], dtype=torch.float32, requires_grad=True)
    loss = adversary.confusion(h, torch.tensor([0]))
    loss.backward()
    assert loss.item() == pytest.approx(-(np.log(0.75) + np.log(0.25)) / 2)
    assert h.grad.item() == pytest.approx(0.75 - 0.5)
    assert all(parameter.grad is None for parameter in adversary.parameters())


def test_the_instance_loss_is_bounded():
    losses = generalised_cross_entropy(-torch.tensor([1, 0.5, 1e-30]).log())
    assert losses.tolist() == pytest.approx([0, (1 - 0.61557) / 0.7, 1 / 0.7], abs=1e-5)


def test_features_keep_their_sign_under_the_root():
    assert signed_sqrt(np.float16([[4, -9, 0]])).tolist() == [[2, -3, 0]]


def test_few_slides_of_the_same_kind_are_unfamiliar_and_all_of_another():
    random = np.random.default_rng(0)
    mixing = random.normal(size=(8, 200))

    def draw(count, shift=0.0):
        vectors = random.normal(size=(count, 8)) @ mixing + random.normal(shift, 1, (count, 200))
        return [{"tissue": each} for each in vectors]

    spreads = fit_spreads(draw(100), [str(i) for i in range(100)])
    assert sum(bool(unfamiliar_aspects(spreads, each)) for each in draw(400)) <= 20
    assert all(unfamiliar_aspects(spreads, each) == ["tissue"] for each in draw(20, shift=1.5))
