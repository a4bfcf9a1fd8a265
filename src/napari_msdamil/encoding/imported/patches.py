"""The patches of a file of features: where they lie on the slide, and their vectors."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from napari_msdamil.core.errors import SlideError
from napari_msdamil.core.keys import digest, random_from
from napari_msdamil.encoding.encoder import Encoder
from napari_msdamil.encoding.imported.files import FeatureFile
from napari_msdamil.slides.readers.source import Pair
from napari_msdamil.slides.slide import Slide
from napari_msdamil.tissues.patches import Patches
from napari_msdamil.tissues.scattered import Scattered, scattered

USUAL_PIXELS = 256
LEAST_SIDE, MOST_UM = 8, 1e5
"""In µm. A smaller patch is a mistake, and would give a map of billions of cells. No slide is longer."""


@dataclass(frozen=True, eq=False)
class ImportedPatches(Patches):
    """The patches whose features are these `rows` of a file."""

    file: FeatureFile
    rows: np.ndarray = field(repr=False)

    @property
    def path(self) -> Path:
        return self.file.path

    @cached_property
    def key(self) -> str:
        return digest(self.file.path, self.file.fingerprint, self.rows)

    def take(self, indices: np.ndarray) -> Self:
        return replace(self, grid=self.grid.take(indices), rows=self.rows[indices])

    def sample(self, count: int) -> np.ndarray:
        """The same patches are drawn whether or not the slide is here."""
        return np.sort(random_from(self.file.fingerprint).permutation(len(self))[:count])

    def __getitem__(self, indices: np.ndarray) -> np.ndarray:
        raise SlideError(f"{self.path}: imported features have no pixels.")


class ImportedEncoder(Encoder):
    """Every feature is already stored, in the user's files."""

    def __init__(self) -> None:
        self.device = torch.device("cpu")
        self.batch = 1

    def stored(self, patches: Any) -> tuple[np.ndarray, np.ndarray]:
        return np.ones(len(patches), bool), patches.file.vectors[patches.rows]

    def as_it_is(self, pixels: np.ndarray) -> np.ndarray:
        return np.empty((len(pixels), 0), np.float16)


def why_unplaced(file: FeatureFile, spacing: Pair | None) -> str | None:
    """Return why a file's patches can have no map on a slide of this µm/px."""
    if file.corners is None:
        return f"{file.path.name} does not state where its patches lie"
    if file.side is None:
        return (
            f"{file.path.name} does not state its patches' size. Keep CLAM's folder patches beside "
            "h5_files, or give the side in the slide's pixels (--patch-side)"
        )
    if not file.in_um and not spacing:
        return "the slide's µm/px is not known. Give it as mpp (--mpp, or the mpp column)"
    return None


def placed(file: FeatureFile, spacing: Pair | None, slide: Slide | None) -> Scattered:
    """Return the patches in µm from the slide's corner or, without the slide, from the file's own origin."""
    assert file.corners is not None and file.side is not None, "why_unplaced says so"
    corners = file.corners
    side = file.side
    if spacing and file.in_um:  # STAMP rounds a side up to whole pixels
        side = math.ceil(side / spacing[1] - 1e-6) * spacing[1]
    elif spacing:
        corners = corners * spacing
        side *= spacing[1]
    reach = np.multiply(slide.canvas.shape, spacing) if slide and spacing else MOST_UM
    is_inside = side >= LEAST_SIDE and corners.min() > -side and (corners.max(axis=0) < reach).all()
    if not is_inside or (slide and file.slide_shape not in (None, slide.canvas.shape)):
        where = slide.path if slide else "a slide"
        raise SlideError(f"{file.path}: its patches do not fit {where}. Is it that slide's file?")
    if slide and spacing:
        corners = corners - np.multiply(file.origin.corner(slide), spacing)
    size = file.kind.pixels or round(file.side)
    return scattered(corners, side, file.kind.scale or round(side / size, 3), size)
