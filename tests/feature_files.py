"""Files of generated features, in the layouts of TRIDENT, CLAM and STAMP."""

import h5py
import numpy as np


def lattice(side=224, step=None, length=896, start=(0, 0)):
    """The (x, y) corners of patches over a square slide."""
    steps = np.arange(0, length - side + 1, step or side)
    return np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2) + start


def vectors_at(corners, seed, *, dotted, width=16):
    """Noise, in which the patches of a dotted slide's top-left quarter stand out."""
    vectors = np.random.default_rng(seed).normal(size=(len(corners), width)).astype(np.float32) / 4
    vectors[(corners < 336).all(axis=1), :4] += 3 * dotted
    return vectors


def write_trident(path, corners, vectors, *, side=224, pixels=224, power=20, encoder="uni_v1"):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file.create_dataset("features", data=vectors).attrs["encoder"] = encoder
        stated = {"patch_size": pixels, "patch_size_level0": side, "target_magnification": power}
        file.create_dataset("coords", data=corners).attrs.update(stated)
    return path


def write_plain(path, stated=None, **datasets):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file.update(datasets)
        file.attrs.update(stated or {})
    return path
