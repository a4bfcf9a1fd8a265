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
TOKEN_GROUPS, CELL_FEATURES = (64, 96, 64, 3), 5
"""A token's features are the encoder's first principal components, each member's last map, and its colour.

A cell has those of its token, and then its own colour and grain, so that strokes can move fine edges.
"""
TOKEN_FEATURES = sum(TOKEN_GROUPS)
FEATURES = TOKEN_FEATURES + CELL_FEATURES
FORMAT_1_GROUPS = (64, 128, 256, 3)
FORMAT_1_LAYOUT = "af63c1642bfa845e15d4249f55ed8e2b"
FORMAT_1_NAMES = {"features": "looks", "local_weights": "pulls"}
MOST_BYTES = 2**30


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

    @classmethod
    def unlearnt(cls, strokes: np.ndarray) -> "Lesson":
        """Return strokes that are kept, but teach nothing until their slide is read."""
        cells = np.zeros((0, 2), np.int32)
        features = np.zeros((0, FEATURES), np.float16)
        return cls(strokes, cells, features, np.zeros((0, 3), np.float32), np.zeros(0, np.uint8))


@dataclass(frozen=True, eq=False)
class Segmenter:
    """`correction` maps a cell's features and a 1 to what is added to its tumor, stroma and other logits."""

    weights: dict[str, np.ndarray] = field(repr=False)
    correction: np.ndarray | None = field(default=None, repr=False)
    lessons: dict[str, Lesson] = field(default_factory=dict, repr=False)

    @cached_property
    def fingerprint(self) -> str:
        return digest(*(part for pair in sorted(self._arrays().items()) for part in pair))

    @cached_property
    def is_format_1(self) -> bool:
        return _layout(self.weights) == FORMAT_1_LAYOUT

    @cached_property
    def unrefined(self) -> "Segmenter":
        """The same network without strokes."""
        network = Segmenter(self.weights)
        return _starter() if network.fingerprint == _starter().fingerprint else network

    @property
    def learnt(self) -> dict[str, Lesson]:
        """The lessons that teach, in a fixed order."""
        return {key: lesson for key, lesson in sorted(self.lessons.items()) if len(lesson.labels)}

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

    def stored_name(self, part: str, key: str) -> str:
        """Return the name, in the file, of a part of a lesson."""
        return f"{FORMAT_1_NAMES.get(part, part) if self.is_format_1 else part}/{key}"

    def _arrays(self) -> dict[str, np.ndarray]:
        learnt = {} if self.correction is None else {"correction": self.correction}
        for key, lesson in self.lessons.items():
            learnt |= {self.stored_name(part, key): each for part, each in vars(lesson).items()}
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


def _layout(weights: dict[str, np.ndarray]) -> str:
    """Tells networks apart by the names and shapes of their weights."""
    return digest(sorted((name, values.shape) for name, values in weights.items()))


def _assemble(arrays: dict[str, np.ndarray]) -> Segmenter:
    weights = {name: values for name, values in arrays.items() if "/" not in name and name != "correction"}
    network = Segmenter(weights)
    if not network.is_format_1 and _layout(weights) != _layout(_starter().weights):
        raise ValueError("its weights are not those of a network that this version knows")
    if not all(np.isfinite(values).all() for values in arrays.values()):
        raise ValueError("some of its values are not numbers")
    width = sum(FORMAT_1_GROUPS) if network.is_format_1 else FEATURES

    def take(name: str, *shape: int) -> np.ndarray:
        if arrays[name].shape != shape:
            raise ValueError(f"its array {name} has the wrong shape")
        return arrays[name]

    def lesson(key: str) -> Lesson:
        strokes = take(f"strokes/{key}", len(arrays[f"strokes/{key}"]), 3).astype(np.int32)
        labels = take(f"labels/{key}", arrays[f"labels/{key}"].size).astype(np.uint8)
        highest = labels.max() if len(labels) else TUMOR
        if strokes.min() < 0 or not np.isin([*strokes[:, 2], highest], [TUMOR, STROMA, OTHER]).all():
            raise ValueError("its strokes are out of range")
        return Lesson(
            strokes,
            take(f"cells/{key}", len(labels), 2),
            take(network.stored_name("features", key), len(labels), width),
            take(f"logits/{key}", len(labels), 3),
            labels,
            take(network.stored_name("local_weights", key), int(np.count_nonzero(labels)), 3),
        )

    return Segmenter(
        weights,
        take("correction", 3, width + 1) if "correction" in arrays else None,
        {key: lesson(key) for part, _, key in (name.partition("/") for name in arrays) if part == "strokes"},
    )
