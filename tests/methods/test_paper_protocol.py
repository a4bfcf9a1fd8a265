import copy

import numpy as np
import pytest
import torch
from timm.models import VGG
from torch.nn.functional import cross_entropy

from napari_msdamil import Progress, Settings
from napari_msdamil.core.errors import Cancelled
from napari_msdamil.core.progress import Epoch
from napari_msdamil.encoding.backbones import Backbone, load_backbone
from napari_msdamil.methods.learning import ClassLearning
from napari_msdamil.methods.networks.attention import Predictor
from napari_msdamil.methods.networks.extractors import Tuned
from napari_msdamil.methods.networks.network import Network
from napari_msdamil.methods.protocols import protocol_for
from napari_msdamil.methods.training.bags import Example
from napari_msdamil.methods.training.loop import Training, epoch_steps, new_objective, run_epochs
from napari_msdamil.methods.training.spool import Spool

PAPER = protocol_for(Settings(method="da-mil", preset="paper", epochs=3, precision="fp32").resolved())
LEARNING = ClassLearning(2)


def tiny_vgg():
    torch.manual_seed(0)
    network = VGG([4, "M", 6, "M"], num_classes=0, mlp_ratio=0.001).requires_grad_(False)
    return Backbone("tiny", "hash", network, (0.5, 0.4, 0.3), (0.2, 0.25, 0.3))


def tiny_network():
    extractor = Tuned(tiny_vgg(), 8, None, whole_bags=True)
    return Network([extractor], Predictor(extractor.width, 512, 2))


def slides(regions=60):
    pixels = np.random.default_rng(0).integers(0, 256, (4, regions, 8, 8, 3), np.uint8)
    return [Example(i % 2, f"patient {i}", [[pixels[i]]]) for i in range(4)]


def test_training_matches_a_plain_loop_of_algorithm_1_step_for_step(monkeypatch):
    network, run = tiny_network(), Training("run", PAPER, LEARNING, slides(), [], alpha=0.5)
    network.predictor.w.weight.data *= 20
    f, y = copy.deepcopy(network.extractors[0].network), copy.deepcopy(network.predictor)
    d = new_objective(network, run).adversary.layers
    seen, step = [], torch.optim.SGD.step

    def recording(optimiser):
        gradients = [p.grad for p in optimiser.param_groups[0]["params"]]
        seen.append([each.clone() for each in gradients])
        step(optimiser)

    monkeypatch.setattr(torch.optim.SGD, "step", recording)
    run_epochs(network, run, Progress())

    theta = [[*each.parameters()] for each in (f, y, d)]
    flat = [p for group in theta for p in group]
    velocity, start = [torch.zeros_like(p) for p in flat], [p.detach().clone() for p in flat]
    for m in (1, 2, 3):
        lam = 2 / (1 + np.exp(-10 * 0.5 * m / 3)) - 1
        for (bag,) in epoch_steps(run, m):
            x = (bag.read(0) / 255 - (0.5, 0.4, 0.3)) / (0.2, 0.25, 0.3)
            h = f(torch.tensor(x).float().permute(0, 3, 1, 2))
            reduced = y.reduce(h)
            a = y.w(torch.tanh(y.V(reduced)))[:, 0].softmax(0)
            l_bag = cross_entropy(y.classify(a @ reduced), torch.tensor(bag.example.target))
            each = cross_entropy(d(h), torch.full((60,), int(bag.example.domain[-1])), reduction="none")
            losses = l_bag - lam * ((a.max() - a).detach() * each).mean(), l_bag, lam * each.mean()
            pairs = zip(losses, theta, strict=True)
            gradients = [
                g for loss, group in pairs for g in torch.autograd.grad(loss, group, retain_graph=True)
            ]
            for p, v, gradient, ours in zip(flat, velocity, gradients, seen.pop(0), strict=True):
                torch.testing.assert_close(ours, gradient, atol=1e-5, rtol=1e-3)
                p.data -= 1e-4 * v.mul_(0.9).add_(gradient)
    assert not seen
    for ours, plain, first in zip(network.parameters(), flat, start, strict=False):
        assert (ours - plain).norm() < 0.01 * (plain - first).norm()


def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path):
    whole, stopped, resumed = tiny_network(), tiny_network(), tiny_network()
    run_epochs(whole, Training("run", PAPER, LEARNING, slides(), [], 0.5), Progress())
    run = Training("run", PAPER, LEARNING, slides(), [], 0.5, tmp_path)
    progress = Progress(lambda event: isinstance(event, Epoch) and event.epoch == 2 and progress.cancel())
    with pytest.raises(Cancelled):
        run_epochs(stopped, run, progress)
    steps = []
    resumed.predictor.register_forward_hook(lambda *_: steps.append(1))
    run_epochs(resumed, run, Progress())
    assert len(steps) == 4
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize(
    ("regions", "sizes"), [(9, [36]), (60, [100] * 2), (2999, [100] * 50), (3050, [100] * 30)]
)
def test_the_papers_bags(regions, sizes):
    example = PAPER.augmented(Example(0, "a", [[np.zeros((regions, 2, 2, 3))] * 2]))
    bags = [bag for (bag,) in epoch_steps(Training("run", PAPER, LEARNING, [example], []), 1)]
    assert [len(bag.rows[0]) for bag in bags] == sizes
    assert len(set(np.concatenate([bag.rows[0] for bag in bags]))) == sum(sizes)
    assert all((bag.rows[0] == bag.rows[1]).all() for bag in bags)


def test_quarter_turns():
    turned = PAPER.augmented(Example(0, "a", [[np.array([[[1, 2], [3, 4]]])]])).variants[0][0]
    assert turned[np.arange(4)][:, 0, 0].tolist() == [1, 2, 4, 3]


@pytest.mark.parametrize(
    ("stages", "trained"),
    [
        (1, {"layer4"}),
        (2, {"layer3", "layer4"}),
        (None, {"conv1", "bn1", "layer1", "layer2", "layer3", "layer4"}),
    ],
)
def test_finetune_trains_the_last_stages(tiny_encoder, stages, trained):
    network = Tuned(load_backbone(tiny_encoder, 224), 32, stages, whole_bags=False).network
    assert {name.split(".")[0] for name, p in network.named_parameters() if p.requires_grad} == trained


def test_finetune_on_vgg_trains_its_last_block():
    network = Tuned(tiny_vgg(), 8, 1, whole_bags=True).network
    assert [p.requires_grad for p in network.parameters()] == [False, False, True, True]


def test_features_past_the_memory_budget_read_back_the_same():
    values, spool = np.arange(60, dtype=np.float16).reshape(20, 3), Spool(budget=150)
    in_memory, on_disk = spool.keep(values), spool.keep(values + 1)
    assert in_memory is values and not isinstance(on_disk, np.ndarray)
    assert on_disk[np.array([19, 0])].tolist() == [[58, 59, 60], [1, 2, 3]]
