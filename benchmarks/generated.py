"""Inputs for the benchmarks: slides of any size, tiny cohorts and random weights."""

import subprocess
import sys

import cv2
import imagecodecs
import numpy as np
import tifffile

from benchmarks import SHARED
from napari_msdamil.slides.writer import write_slide

TILE = 256


def generated_slide(path, side, seed=0, *, quality=80, tissue=1.0):
    """Write a JPEG pyramid at 0.5 µm/px, with one tile of pink noise repeated over its top share `tissue`."""
    noise = np.random.default_rng(seed).normal((200, 140, 190), 30, (64, 64, 3)).clip(0, 255)
    pink, glass = (
        imagecodecs.jpeg8_encode(cv2.resize(each.astype(np.uint8), (TILE, TILE)), level=quality)
        for each in (noise, np.full_like(noise, 244))
    )
    options = {"tile": (TILE, TILE), "dtype": "uint8", "compression": "jpeg", "metadata": None}
    with tifffile.TiffWriter(path, bigtiff=True) as writer:
        for down in (1, 4, 16):
            count = -(-(side // down) // TILE)
            writer.write(
                (pink if row < tissue * count else glass for row in range(count) for _ in range(count)),
                shape=(side // down, side // down, 3),
                photometric="ycbcr",
                subfiletype=int(down > 1),
                resolution=(20_000 / down,) * 2,
                resolutionunit="centimeter",
                **options,
            )
    return path


def colon_slide(path, side, **options):
    """Write a square slide of which 16% is colon fields, unless it exists. The options are the tool's."""
    if not path.with_suffix(".truth.npy").exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        words = [f"--{name}={value}" for name, value in {"side": side, **options}.items()]
        tool = SHARED / "tools" / "make_large_slide.py"
        subprocess.run([sys.executable, tool, path, *words], check=True, stdout=subprocess.DEVNULL)
    return path


def random_weights(name, folder, **options):
    import timm
    import torch
    from safetensors.torch import save_file

    torch.manual_seed(0)
    path = folder / f"{name}.safetensors"
    save_file(timm.create_model(name, num_classes=0, **options).state_dict(), path)
    return str(path)


def tiny_encoder(folder):
    """Write an encoder for runs in which the bookkeeping is all that counts."""
    return random_weights("test_resnet", folder, zero_init_last=False)


def tiny_cohort(folder, count):
    """Write slides of one patch each, pink or purple by their label, and return their table."""
    (folder / "slides").mkdir(parents=True)
    rows = ["slide,label,patient"]
    for index in range(count):
        label, colour = [("pink", (228, 160, 200)), ("purple", (170, 110, 190))][index % 2]
        grain = np.random.default_rng(index).normal(0, 10, (56, 56, 1)).repeat(4, 0).repeat(4, 1)
        write_slide(folder / "slides" / f"{index}.tiff", (grain + colour).clip(0, 255).astype(np.uint8), 0.5)
        rows.append(f"slides/{index}.tiff,{label},p{index}")
    (folder / "cohort.csv").write_text("\n".join(rows))
    return folder / "cohort.csv"
