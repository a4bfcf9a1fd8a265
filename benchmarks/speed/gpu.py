"""Throughput and memory on a CUDA GPU, with random weights and a generated slide."""

import os
from pathlib import Path
from time import perf_counter

import numpy as np
import openslide
import timm
import torch
from torchvision.transforms.functional import normalize, to_tensor

import napari_msdamil as msd
from benchmarks.generated import generated_slide, random_weights
from benchmarks.measures import empty_cache
from napari_msdamil.encoding.backbones import load_backbone
from napari_msdamil.methods.learning import ClassLearning
from napari_msdamil.methods.protocols import protocol_for
from napari_msdamil.methods.training.bags import Example
from napari_msdamil.methods.training.loop import Training, run_epochs

SIDE = 40_000


class OpenSlidePatches(torch.utils.data.Dataset):
    """The usual way: each of a DataLoader's workers opens the slide, and reads and normalises patches."""

    def __init__(self, path):
        self.path, self.slide = path, None

    def __len__(self):
        return (SIDE // 224) ** 2

    def __getitem__(self, index):
        self.slide = self.slide or openslide.OpenSlide(self.path)
        row, column = divmod(index, SIDE // 224)
        patch = self.slide.read_region((column * 224, row * 224), 0, (224, 224)).convert("RGB")
        return normalize(to_tensor(patch), [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])


def plain_loop(path):
    network, patches = timm.create_model("resnet50", num_classes=0).cuda().eval(), OpenSlidePatches(path)
    loader = torch.utils.data.DataLoader(patches, 128, num_workers=os.cpu_count(), pin_memory=True)
    with torch.inference_mode():
        network(torch.zeros(128, 3, 224, 224, device="cuda"))
        began = perf_counter()
        count = sum(len(network(batch.cuda(non_blocking=True)).cpu()) for batch in loader)
    return count / (perf_counter() - began)


def throughput(work):
    """The clock runs from opening the file to the last feature in the cache, tissue detection included."""
    encoder, case = random_weights("resnet50", work), msd.Case(generated_slide(work / "slide.tiff", SIDE))
    plain = plain_loop(case.slide)
    print(f"OpenSlide with a DataLoader: {plain:.0f}/s", flush=True)
    msd.embed([generated_slide(work / "small.tiff", 4096)], encoder=encoder, scales=0.5)
    for _ in range(3):
        case.slide.touch()
        began = perf_counter()
        count = msd.embed([case], encoder=encoder, scales=0.5)[0]
        rate = count / (perf_counter() - began)
        print(f"Slide to features: {count} patches, {rate:.0f}/s, {rate / plain:.1f}x", flush=True)
    for title in ("first", "next"):
        case.slide.touch()
        began = perf_counter()
        msd.segment(case.slide, mpp=0.5)
        print(f"Segmenting, {title} time: {perf_counter() - began:.1f} s", flush=True)


def paper_bag(work, precision, limit):
    """Train VGG16 on bags of 100, with the allocator held to `limit` GB."""
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    torch.cuda.set_per_process_memory_fraction(min(1.0, limit * 1e9 / torch.cuda.mem_get_info()[1]))
    settings = msd.Settings(method="da-mil", preset="paper", epochs=1, precision=precision).resolved()
    protocol = protocol_for(settings)
    network = protocol.new_network(load_backbone(str(work / "vgg16.safetensors"), 224), 1, 2).cuda()
    pixels = np.random.default_rng(0).integers(0, 256, (1000, 224, 224, 3), np.uint8)
    run = Training(
        "run",
        protocol,
        ClassLearning(2),
        [Example(i % 2, str(i), [[pixels]]) for i in range(4)],
        [],
        alpha=0.001,
    )
    for _ in range(2):
        began = perf_counter()
        run_epochs(network, run, msd.Progress())
    each, peak = (perf_counter() - began) / 40 * 1e3, torch.cuda.max_memory_reserved() / 1e9
    print(f"Preset paper, {precision}, limit {limit} GB: {each:.0f} ms a bag, peak {peak:.1f} GB", flush=True)


def main(work: Path):
    work.mkdir(parents=True, exist_ok=True)
    print(torch.cuda.get_device_name(), f"{os.cpu_count()} cores, torch {torch.__version__}")
    with empty_cache():
        throughput(work)
        random_weights("vgg16", work)
        for precision, limit in (("auto", 80), ("auto", 7), ("fp32", 7)):
            paper_bag(work, precision, limit)
