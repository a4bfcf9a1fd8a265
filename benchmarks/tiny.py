"""Tiny synthetic slides and a tiny encoder, for runs in which the bookkeeping is all that counts."""

import sys
from pathlib import Path

import numpy as np
import timm
import torch
from safetensors.torch import save_file

from napari_msdamil.slides.writer import write_slide


def tiny_encoder(folder):
    torch.manual_seed(0)
    path = folder / "test_resnet.safetensors"
    save_file(timm.create_model("test_resnet", zero_init_last=False).state_dict(), path)
    return path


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


if __name__ == "__main__":
    tiny_encoder(Path(sys.argv[1])), tiny_cohort(Path(sys.argv[1]), int(sys.argv[2]))
