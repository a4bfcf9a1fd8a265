"""Preset `paper` against a plain float32 loop of Algorithm 1: VGG16 with random weights, bags of 100."""

import copy
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np
import torch
from torch.nn.functional import cross_entropy

import napari_msdamil as msd
from benchmarks.generated import random_weights
from benchmarks.measures import Stopwatch
from napari_msdamil.encoding.backbones import load_backbone
from napari_msdamil.encoding.device import choose_device
from napari_msdamil.methods.learning import ClassLearning
from napari_msdamil.methods.networks.network import Network
from napari_msdamil.methods.protocols import protocol_for
from napari_msdamil.methods.training.bags import Example
from napari_msdamil.methods.training.loop import Training, new_objective, run_epochs
from napari_msdamil.methods.training.stages import stage_two

DEVICE = choose_device()
BAGS = 1 if DEVICE.type == "cpu" else 30
PIXELS = np.random.default_rng(0).integers(0, 256, (100 * BAGS, 224, 224, 3), np.uint8)


def seconds(work):
    """A GPU runs it twice, since its first step chooses the kernels."""
    for _ in range(1 if DEVICE.type == "cpu" else 2):
        with Stopwatch() as watch:
            work()
    return watch.seconds


def ours(backbone, scales, epochs=1):
    """Return a network, and its training on one slide."""
    protocol = protocol_for(msd.Settings(preset="paper", epochs=epochs).resolved())
    slides = [Example(0, "a", [[PIXELS] * scales])]
    training = Training("run", protocol, ClassLearning(2), slides, [], alpha=0.001)
    return protocol.new_network(backbone, scales, 2).to(DEVICE), training


def plain_steps(network, adversary=None):
    """Without an adversary it is stage 2: the extractors are frozen, and see the bag at each step."""
    parts = [
        copy.deepcopy(each.network).to(memory_format=torch.contiguous_format) for each in network.extractors
    ]
    y = copy.deepcopy(network.predictor)
    trained = torch.nn.ModuleList([*parts, y, adversary] if adversary else [y])
    optimiser = torch.optim.SGD(trained.parameters(), 1e-4, momentum=0.9)
    labels = torch.zeros(100, dtype=torch.long, device=DEVICE)

    def steps():
        for bag in np.split(PIXELS, BAGS):
            x = (torch.from_numpy(bag).to(DEVICE).permute(0, 3, 1, 2).contiguous() / 255 - 0.45) / 0.225
            with torch.set_grad_enabled(bool(adversary)):
                h = torch.cat([f(x) for f in parts])
            reduced = y.reduce(h)
            a = y.w(torch.tanh(y.V(reduced)))[:, 0].softmax(0)
            loss = cross_entropy(y.classify(a @ reduced), labels[0])
            optimiser.zero_grad()
            if adversary:
                each = cross_entropy(adversary(h), labels, reduction="none")
                (0.005 * each.mean()).backward(inputs=[*adversary.parameters()], retain_graph=True)
                loss = loss - 0.005 * ((a.max() - a).detach() * each).mean()
            loss.backward(inputs=[*trained[:2].parameters()])
            optimiser.step()
        return loss.item()

    return seconds(steps) / BAGS


def main():
    with tempfile.TemporaryDirectory() as folder:
        backbone = load_backbone(random_weights("vgg16", Path(folder)), 224)
    network, run = ours(backbone, 1)
    step = seconds(lambda: run_epochs(network, run, msd.Progress())) / BAGS
    plain = plain_steps(network, new_objective(network, run).adversary.layers)
    print(f"Stage 1: {step:.3f} s a step, plain {plain:.3f} s: {plain / step:.1f}x", flush=True)

    network, two = ours(backbone, 2, epochs=10)
    firsts = [Network([each], None) for each in network.extractors]
    times = []
    progress = msd.Progress(lambda event: hasattr(event, "loss") and times.append(perf_counter()))
    whole = seconds(lambda: stage_two(network, firsts, two, progress)) / 10 / BAGS
    step, second = (times[-1] - times[-10]) / 9 / BAGS, plain_steps(network)
    print(f"Stage 2: {step:.4f} s a step, plain {second:.3f} s: {second / step:.0f}x")
    print(f"Stage 2, with filling its cache once in 10 epochs: {second / whole:.0f}x")
