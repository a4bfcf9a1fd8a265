"""Synthetic inputs for the benchmarks: slides of any size, and random weights."""

import cv2
import imagecodecs
import numpy as np
import tifffile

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


def random_weights(name, folder):
    import timm
    from safetensors.torch import save_file

    save_file(timm.create_model(name, num_classes=0).state_dict(), folder / f"{name}.safetensors")
    return str(folder / f"{name}.safetensors")
