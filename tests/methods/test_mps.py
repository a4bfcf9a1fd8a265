"""Apple's GPU, imitated on the CPU."""

import threading

import torch
from torch import nn

import napari_msdamil as msd
from napari_msdamil.encoding.backbones import Backbone
from napari_msdamil.methods.networks.extractors import Tuned
from napari_msdamil.methods.networks.network import Network


class OnMps(torch.Tensor):
    is_mps = True


def test_batch_norm_gets_no_channels_last_input_on_mps():
    network = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    tuned = Tuned(Backbone("toy", "toy", network, (0.5,) * 3, (0.5,) * 3), 8, None, whole_bags=False)
    contiguous = []
    tuned.network[1].register_forward_hook(lambda _, inputs, __: contiguous.append(inputs[0].is_contiguous()))
    pixels = torch.arange(2 * 8 * 8 * 3).reshape(2, 8, 8, 3).to(torch.uint8)
    assert torch.allclose(tuned(pixels), tuned(pixels.as_subclass(OnMps)), atol=1e-6)
    assert contiguous == [False, True]


def test_training_holds_the_lock_whenever_it_computes(toy_cohort, tiny_encoder, monkeypatch):
    lock = threading.RLock()
    for module in ("training.loop", "training.stages", "protocols.papers", "networks.network"):
        monkeypatch.setattr(f"napari_msdamil.methods.{module}.device_lock", lambda device: lock)
    held = set()

    def watch(owner, name):
        plain = getattr(owner, name)

        def watched(*arguments, **options):
            held.add((name, lock._is_owned()))
            return plain(*arguments, **options)

        monkeypatch.setattr(owner, name, watched)

    for owner, name in ((Network, "extract"), (Network, "to"), (torch.Tensor, "backward")):
        watch(owner, name)
    msd.train(toy_cohort[:6], encoder=tiny_encoder, finetune=1, folds=3, epochs=1, regions=2)
    assert held == {("extract", True), ("to", True), ("backward", True)}
