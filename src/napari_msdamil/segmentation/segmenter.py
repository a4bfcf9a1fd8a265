"""`Segmenter`: the network's weights, what the user painted and the correction learnt from it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import PathLike, atomic_file, refuse_existing
from napari_msdamil.core.keys import digest
from napari_msdamil.core.maps import OTHER, STROMA, TUMOR, Map
from napari_msdamil.segmentation.masks import blank_mask, painted_map
from napari_msdamil.slides.slide import Slide

STARTER = Path(__file__).with_name("starter.safetensors")
FEATURE_GROUPS = (64, 128, 256, 3)
"""A cell's features are the channels of the network's three stages, then its optical density."""
FEATURES = sum(FEATURE_GROUPS)
MOST_BYTES = 2**30
STORED_AS = {"features": "looks", "local_weights": "pulls"}


@dataclass(frozen=True, eq=False)
class Lesson:
    """What was painted on one slide.

    `strokes` has the row, column and class of each painted cell. `cells` are a sample of the slide's, with
    their `features`, the network's `logits` and their painted class or 0 in `labels`: enough to learn again
    without the slide. `local_weights` is what each painted one adds to the logits of like cells nearby.
    """

    strokes: np.ndarray
    cells: np.ndarray
    features: np.ndarray
    logits: np.ndarray
    labels: np.ndarray
    local_weights: np.ndarray = field(default_factory=lambda: np.zeros((0, 3), np.float32))


@dataclass(frozen=True, eq=False)
class Segmenter:
    """`correction` maps a cell's features and a 1 to what is added to its tumor, stroma and other logits."""

    weights: dict[str, np.ndarray] = field(repr=False)
    correction: np.ndarray | None = field(default=None, repr=False)
    lessons: dict[str, Lesson] = field(default_factory=dict, repr=False)

    @cached_property
    def fingerprint(self) -> str:
        return digest(*(part for pair in sorted(self._arrays().items()) for part in pair))

    def key_of(self, slide: Slide) -> str:
        """Return the key of the slide's lesson, which may be of format 1, or else the key for a new one."""
        keys = slide_keys(slide) if self.lessons else ()
        return next((key for key in keys if key in self.lessons), slide_key(slide))

    def strokes(self, slide: Slide) -> Map:
        """Return what was painted on a slide, on the cells of its mask; 0 where nothing was."""
        lesson = self.lessons.get(self.key_of(slide))
        return painted_map(lesson.strokes, slide) if lesson else blank_mask(slide)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write one safetensors file. It names slides by their fingerprints only."""
        refuse_existing(path, overwrite=overwrite)
        arrays = {name: np.asarray(each, order="C") for name, each in self._arrays().items()}
        with atomic_file(path) as draft:
            draft.write_bytes(save(arrays))

    def _arrays(self) -> dict[str, np.ndarray]:
        learnt = {} if self.correction is None else {"correction": self.correction}
        for key, lesson in self.lessons.items():
            learnt |= {f"{STORED_AS.get(part, part)}/{key}": each for part, each in vars(lesson).items()}
        return self.weights | learnt


def slide_key(slide: Slide) -> str:
    """Identifies a slide's content and its µm/px, on which the place of every cell depends."""
    return digest(slide.fingerprint, *map(float, slide.require_spacing()))


def slide_keys(slide: Slide) -> Iterator[str]:
    """Yield the slide's key, and then the one that it had in format 1."""
    yield slide_key(slide)
    yield digest(slide.former_fingerprint, *map(float, slide.require_spacing()))


def load_segmenter(path: Segmenter | PathLike | None = None) -> Segmenter:
    """Return the segmenter saved at `path`, or the starter. A loaded one is returned as it is."""
    if path is None:
        return _starter()
    if isinstance(path, Segmenter):
        return path
    if not Path(path).is_file():
        raise InputError(f"{path}: there is no such segmenter file.")
    try:
        if Path(path).stat().st_size > MOST_BYTES:
            raise ValueError(f"it is larger than {MOST_BYTES >> 30} GB")
        return _assemble(load_file(path))
    except KeyError as error:
        raise InputError(f"{path} is not a segmenter: it has no array {error}.") from error
    except (SafetensorError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a segmenter, or is damaged: {error}.") from error


@cache
def _starter() -> Segmenter:
    return Segmenter(load_file(STARTER))


def _assemble(arrays: dict[str, np.ndarray]) -> Segmenter:
    def take(name: str, *shape: int) -> np.ndarray:
        if arrays[name].shape != shape or not np.isfinite(arrays[name]).all():
            raise ValueError(f"its array {name} has the wrong shape or values")
        return arrays[name]

    def lesson(key: str) -> Lesson:
        strokes = take(f"strokes/{key}", len(arrays[f"strokes/{key}"]), 3).astype(np.int32)
        labels = arrays[f"labels/{key}"].astype(np.uint8)
        if strokes.min() < 0 or not np.isin([*strokes[:, 2], labels.max()], [TUMOR, STROMA, OTHER]).all():
            raise ValueError("its strokes are out of range")
        widths = {"cells": 2, "looks": FEATURES, "logits": 3}
        cells, features, logits = (
            take(f"{part}/{key}", len(labels), width) for part, width in widths.items()
        )
        return Lesson(strokes, cells, features, logits, labels, take(f"pulls/{key}", (labels > 0).sum(), 3))

    return Segmenter(
        {name: take(name, *like.shape) for name, like in _starter().weights.items()},
        take("correction", 3, FEATURES + 1) if "correction" in arrays else None,
        {key: lesson(key) for part, _, key in (name.partition("/") for name in arrays) if part == "strokes"},
    )
