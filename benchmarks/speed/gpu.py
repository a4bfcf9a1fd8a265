"""The CUDA tests, and throughput and memory on a GPU, within ten minutes.

It needs no download and no test tissue: the weights are random, and the slide is generated. Each part has a
process and a time limit of its own, so that one which fails does not stop the others.
With `--device cpu --side 1500 --bag 2`, the parts other than the tests run without a GPU, to check this file.
"""

import os
import subprocess
import sys
from pathlib import Path
from time import perf_counter
from unittest import mock

import numpy as np
import openslide
import torch
from torchvision.transforms.functional import normalize, to_tensor

import napari_msdamil as msd
from benchmarks import ROOT
from benchmarks.generated import generated_slide, random_weights
from benchmarks.measures import empty_cache, in_new_process
from napari_msdamil.encoding.backbones import load_backbone
from napari_msdamil.methods.learning import ClassLearning
from napari_msdamil.methods.protocols import protocol_for
from napari_msdamil.methods.training.bags import Example
from napari_msdamil.methods.training.loop import Training, run_epochs
from napari_msdamil.segmentation import tokens

PATCH = 224
PLAIN_SECONDS = 20


class OpenSlidePatches(torch.utils.data.Dataset):
    """The usual way: each of a DataLoader's workers opens the slide, and reads and normalises patches."""

    def __init__(self, path):
        self.path = path
        self.across = openslide.OpenSlide(path).dimensions[0] // PATCH
        self.slide = None

    def __len__(self):
        return self.across**2

    def __getitem__(self, index):
        self.slide = self.slide or openslide.OpenSlide(self.path)
        row, column = divmod(index, self.across)
        patch = self.slide.read_region((column * PATCH, row * PATCH), 0, (PATCH, PATCH)).convert("RGB")
        return normalize(to_tensor(patch), [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])


def plain_rate(slide, encoder, device):
    network = load_backbone(encoder, PATCH).network.to(device)
    loader = torch.utils.data.DataLoader(
        OpenSlidePatches(slide), 128, num_workers=os.cpu_count(), pin_memory=device == "cuda"
    )
    count = 0
    with torch.inference_mode():
        network(torch.zeros(2, 3, PATCH, PATCH, device=device))
        began = perf_counter()
        for batch in loader:
            count += len(network(batch.to(device, non_blocking=True)).cpu())
            if perf_counter() - began > PLAIN_SECONDS:
                break
    return count / (perf_counter() - began)


def features(slide, encoder, device):
    """The clock runs from opening the file to the last feature in the cache, tissue detection included."""
    options = {"encoder": encoder, "scales": 0.5, "device": device}
    msd.embed([generated_slide(Path(slide).with_name("small.tiff"), 1024)], **options)
    began = perf_counter()
    count = msd.embed([slide], **options)[0]
    rate = count / (perf_counter() - began)
    plain = plain_rate(slide, encoder, device)
    return f"{count} patches at {rate:.0f}/s, {rate / plain:.1f} times OpenSlide with a DataLoader"


def segmenting(slide, encoder, device):
    with mock.patch.object(tokens, "starter_backbone", lambda: load_backbone(encoder, tokens.SIDE)):
        began = perf_counter()
        msd.segment(slide, device=device)
    return f"{perf_counter() - began:.1f} s, with loading the networks"


def paper_step(encoder, device, bag, precision, limit):
    """Train VGG16 on bags of `bag` patches, with the allocator held to `limit` GB."""
    if device == "cuda":
        torch.cuda.set_per_process_memory_fraction(min(1.0, limit * 1e9 / torch.cuda.mem_get_info()[1]))
    options = {"epochs": 1, "precision": precision, "device": device}
    protocol = protocol_for(msd.Settings(method="da-mil", preset="paper", **options).resolved())
    network = protocol.new_network(load_backbone(encoder, PATCH), 1, 2).to(device)
    pixels = np.random.default_rng(0).integers(0, 256, (bag, PATCH, PATCH, 3), np.uint8)
    slides = [Example(index % 2, str(index), [[pixels]]) for index in range(4)]
    run = Training("run", protocol, ClassLearning(2), slides, [], alpha=0.001)
    for _ in range(2):
        began = perf_counter()
        run_epochs(network, run, msd.Progress())
    each = (perf_counter() - began) / 4 * 1e3
    return f"{each:.0f} ms a bag, in {torch.cuda.max_memory_reserved() / 1e9:.1f} GB"


def cuda_tests():
    subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "tests/workflows/test_cuda.py"],
        cwd=ROOT,
        check=True,
        timeout=150,
    )


def succeeds(title, part, *arguments, **options):
    try:
        print(f"{title}: {part(*arguments, **options) or 'passed'}", flush=True)
    except subprocess.SubprocessError as error:
        print(f"{title}: {'TOO SLOW' if isinstance(error, subprocess.TimeoutExpired) else 'FAILED'}")
        return False
    return True


def main(device: str = "cuda", side: int = 24_000, bag: int = 100):
    if device == "cuda" and not torch.cuda.is_available():
        sys.exit(f"torch {torch.__version__} finds no CUDA GPU.")
    name = torch.cuda.get_device_name() if device == "cuda" else device
    print(f"{name}, {os.cpu_count()} cores, torch {torch.__version__}", flush=True)
    with empty_cache() as folder:
        slide = generated_slide(folder / "slide.tiff", side)
        vit, resnet, vgg = (
            random_weights(each, folder) for each in ("vit_small_patch14_dinov2", "resnet50", "vgg16")
        )
        parts = {  # the time limits, with that of the tests, sum to nine and a half minutes
            "The default encoder": (100, features, slide, f"dinov2-small-8={vit}", device),
            "ResNet50": (100, features, slide, resnet, device),
            "Segmenting": (100, segmenting, slide, vit, device),
            "Preset paper": (40, paper_step, vgg, device, bag, "auto", 1000),
            "Preset paper in 7 GB": (40, paper_step, vgg, device, bag, "auto", 7),
            "Preset paper in 7 GB, float32": (40, paper_step, vgg, device, bag, "fp32", 7),
        }
        outcomes = [succeeds("CUDA tests", cuda_tests)] if device == "cuda" else []
        for title, (limit, *call) in parts.items():
            outcomes.append(succeeds(title, in_new_process, *call, timeout=limit))
    sys.exit(not all(outcomes))
