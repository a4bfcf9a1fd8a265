"""The labelled images, their split, and their labels as sets of allowed classes, one bit a class."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import tifffile
from PIL import Image

from napari_msdamil.core.maps import GLASS, OTHER, STROMA, TUMOR

IS_GLASS, IS_TUMOR, IS_STROMA, IS_OTHER = (1 << each for each in (GLASS, TUMOR, STROMA, OTHER))
NOT_TUMOR = IS_GLASS | IS_STROMA | IS_OTHER
UNKNOWN = NOT_TUMOR | IS_TUMOR

TEST = {
    "tissue_classes": ["k02", "k03"],
    "lymph_node": ["10072", "10073", *map(str, range(10692, 10700))],
    "lung": [f"{number:02}" for number in range(2, 66, 4)],
    "breast": ["1015"],
}
"""Never trained on, and never used for a choice. Colon's test slides are report.csv. Oral is one slide."""
VALIDATION = {
    "tissue_classes": ["k06"],
    "lymph_node": [*map(str, range(10686, 10692))],
    "lung": [f"{number:02}" for number in range(5, 66, 4)],
    "breast": ["1019"],
    "colon": [f"c{number:03}" for number in range(0, 300, 5)],
}

NECROSIS = {
    ("breast", "1019"): [
        [(875, 0), (1535, 0), (1535, 360), (1265, 310), (1050, 200)],
        [(860, 365), (1075, 390), (1195, 485), (1440, 510), (1425, 670), (1185, 685), (915, 630), (850, 510)],
    ]
}
"""Rough outlines, as (x, y), within what the publisher calls only "not tumor". They are model-labelled."""
TILE_CLASSES = {
    0: IS_TUMOR,
    1: IS_STROMA,
    2: IS_STROMA,  # with single tumor or immune cells
    3: IS_STROMA,  # lymphocytes
    4: IS_OTHER,  # debris and mucus
    5: IS_OTHER,  # normal mucosa
    6: IS_OTHER,  # fat
}
TILE_SHARES = {0: 0.25, 1: 0.1, 2: 0.1, 3: 0.15, 4: 0.15, 5: 0.18, 6: 0.07}
TILE_SIDE, TILE_MPP = 150, 0.495
COLON_FIELDS = {
    "Adenocarcinoma": (IS_TUMOR, IS_STROMA | IS_GLASS),
    "Normal": (IS_OTHER, NOT_TUMOR),
    "Polyp": (IS_OTHER, NOT_TUMOR),
}
"""What a field's epithelium is, and what lies between it. Fields with any other diagnosis are ignored."""
COLON_MPPS = {1.2: 0.7, 0.5: 0.3}
"""Colon is shown at its real µm/px and, less often, at the one that its files state."""


@dataclass(frozen=True)
class Labelled:
    """An image and each pixel's allowed classes, or a stack of small tiles that all have one class.

    `weight` says how often it is drawn within its source. `stain` is its slide's mean optical density.
    """

    source: str
    slide: str
    pixels: np.ndarray
    allowed: np.ndarray
    mpp: float
    weight: float
    stain: np.ndarray

    @property
    def for_validation(self) -> bool:
        return self.slide in VALIDATION.get(self.source, ())


def training_images(data: Path) -> list[Labelled]:
    folder = data / "tumor_stroma"
    images = [
        *_annotated(
            folder / "lung", "images/*", "masks/{}.png", 1.0, [IS_TUMOR, IS_STROMA, IS_OTHER, IS_GLASS]
        ),
        *_annotated(folder / "breast", "images/*", "masks/{}.png", 0.5, [NOT_TUMOR, IS_TUMOR]),
        *_annotated(folder / "lymph_node", "*.tiff", "{}.mask.png", 1.0, [NOT_TUMOR, IS_TUMOR]),
        *_annotated(folder / "oral", "*.tiff", "{}.mask.png", 0.5, [NOT_TUMOR, IS_TUMOR]),
        *_tissue_classes(data / "tissue_classes"),
        *_colon(data / "colon"),
    ]
    return [each for each in images if each.slide not in TEST.get(each.source, ())]


def _stain(pixels: np.ndarray) -> np.ndarray:
    density = -np.log((pixels[::4, ::4].reshape(-1, 3) + 1.0) / 256)
    return density[density[:, 1] > 0.25].mean(axis=0)


def _annotated(folder: Path, images: str, masks: str, mpp: float, classes: list[int]) -> Iterator[Labelled]:
    for path in sorted(folder.glob(images)):
        mask = np.asarray(Image.open(folder / masks.format(path.stem))).astype(np.uint8)
        pixels = np.asarray(Image.open(path).convert("RGB"))
        allowed = np.array(classes, np.uint8)[mask]
        if outlines := NECROSIS.get((folder.name, path.stem)):
            inside = cv2.fillPoly(np.zeros_like(mask), [np.array(each, np.int32) for each in outlines], 1)
            allowed[(inside > 0) & (allowed == NOT_TUMOR)] = IS_OTHER
        yield Labelled(folder.name, path.stem, pixels, allowed, mpp, mask.size**0.75, _stain(pixels))


def _tissue_classes(folder: Path) -> Iterator[Labelled]:
    paths = sorted(folder.glob("*.tiff"))
    grids = [np.asarray(Image.open(path.with_suffix(".classes.png"))) for path in paths]
    counts = np.array([np.bincount(grid.ravel(), minlength=256) for grid in grids])
    for path, grid, count in zip(paths, grids, counts, strict=True):
        mosaic = tifffile.imread(path)
        tiles = mosaic.reshape(len(grid), TILE_SIDE, -1, TILE_SIDE, 3).swapaxes(1, 2)
        for kind, allowed in TILE_CLASSES.items():
            if count[kind] >= 10:
                weight = TILE_SHARES[kind] * np.sqrt(count[kind]) / np.sqrt(counts[:, kind]).sum()
                stack = tiles[grid == kind]
                yield Labelled(
                    folder.name, path.stem, stack, np.uint8(allowed), TILE_MPP, weight, _stain(mosaic)
                )


def _colon(folder: Path) -> Iterator[Labelled]:
    """Yield the carcinoma fields and the benign fields of the patients in tune.csv."""
    fields = pd.read_csv(folder / "fields.csv")
    fields = fields[fields.diagnosis.isin(COLON_FIELDS)]
    for path in map(Path, pd.read_csv(folder / "tune.csv").slide):
        pixels = tifffile.imread(folder / path)
        epithelium = np.asarray(Image.open(folder / "epithelium" / f"{path.stem}.png"))
        for field in fields[fields.slide == path.stem].itertuples():
            area = np.s_[field.y : field.y + field.height, field.x : field.x + field.width]
            allowed = np.where(epithelium[area], *COLON_FIELDS[field.diagnosis]).astype(np.uint8)
            for mpp, share in COLON_MPPS.items():
                yield Labelled("colon", path.stem, pixels[area], allowed, mpp, share, _stain(pixels[area]))
