"""The labelled images, their split, and their labels as sets of allowed classes, one bit a class."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import tifffile
from PIL import Image

from napari_msdamil.core.maps import GLASS, OTHER, STROMA, TUMOR

IS_GLASS, IS_TUMOR, IS_STROMA, IS_OTHER = (1 << each for each in (GLASS, TUMOR, STROMA, OTHER))
NOT_TUMOR = IS_GLASS | IS_STROMA | IS_OTHER
UNKNOWN = NOT_TUMOR | IS_TUMOR

TEST = {"lung": [f"{number:02}" for number in range(2, 66, 4)], "breast": ["1015"]}
VALIDATION = {"lung": [f"{number:02}" for number in range(5, 66, 4)], "breast": ["1019"]}

COLON_FIELDS = {
    "Adenocarcinoma": (IS_TUMOR, IS_STROMA | IS_GLASS),
    "Normal": (IS_OTHER, NOT_TUMOR),
    "Polyp": (IS_OTHER, NOT_TUMOR),
}
"""What a field's epithelium is, and what lies between it. Fields with any other diagnosis are ignored."""


@dataclass(frozen=True)
class Source:
    """A labelled image, and the (top, left, height, width) in which a crop's middle may lie."""

    pixels: np.ndarray
    allowed: np.ndarray
    box: tuple[int, int, int, int]


def lung(data: Path, without: list[str]) -> list[Source]:
    classes = np.array([IS_TUMOR, IS_STROMA, IS_OTHER, IS_GLASS], np.uint8)
    return _annotated(data / "tumor_stroma" / "lung", classes, without)


def breast(data: Path, without: list[str]) -> list[Source]:
    return _annotated(data / "tumor_stroma" / "breast", np.array([NOT_TUMOR, IS_TUMOR], np.uint8), without)


def _annotated(folder: Path, classes: np.ndarray, without: list[str]) -> list[Source]:
    sources = []
    for path in sorted((folder / "images").iterdir()):
        if path.stem not in without:
            mask = np.asarray(Image.open(folder / "masks" / f"{path.stem}.png")).astype(np.uint8)
            pixels = np.asarray(Image.open(path).convert("RGB"))
            sources.append(Source(pixels, classes[mask], (0, 0, *mask.shape)))
    return sources


def colon(data: Path) -> tuple[list[Source], list[Source]]:
    """Return the carcinoma fields and the benign fields of the patients in tune.csv, each on its slide."""
    folder = data / "colon"
    every_field = pd.read_csv(folder / "fields.csv")
    carcinoma, benign = [], []
    for path in map(Path, pd.read_csv(folder / "tune.csv").slide):
        pixels = tifffile.imread(folder / path)
        epithelium = np.asarray(Image.open(folder / "epithelium" / f"{path.stem}.png"))
        allowed = np.full(epithelium.shape, IS_GLASS, np.uint8)
        for field in every_field[every_field.slide == path.stem].itertuples():
            area = np.s_[field.y : field.y + field.height, field.x : field.x + field.width]
            allowed[area] = np.where(epithelium[area], *COLON_FIELDS.get(field.diagnosis, (UNKNOWN, UNKNOWN)))
            if field.diagnosis in COLON_FIELDS:
                source = Source(pixels, allowed, (field.y, field.x, field.height, field.width))
                (carcinoma if field.diagnosis == "Adenocarcinoma" else benign).append(source)
    return carcinoma, benign
