"""`Segmenter`: the network's weights, the examples that taught it, and what it learnt from them."""

import json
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
from napari_msdamil.segmentation.resemblance import Resemblance
from napari_msdamil.slides.slide import Slide

STARTER = Path(__file__).with_name("starter.safetensors")
TOKEN_GROUPS, CELL_FEATURES = (64, 96, 64, 3), 5
"""A token's features are the encoder's first principal components, each member's last map, and its colour.

A cell's own colour and grain serve only the `Correction` of format 2.
"""
TOKEN_FEATURES = sum(TOKEN_GROUPS)
STROKES, LABELS = "strokes", "labels"
FORMAT_1_GROUPS = (64, 128, 256, 3)
FORMAT_1_LAYOUT = "af63c1642bfa845e15d4249f55ed8e2b"
FORMAT_1_NAMES = {"features": "looks", "local_weights": "pulls"}
MOST_BYTES = 2**30


@dataclass(frozen=True, eq=False)
class Painted:
    """What was painted on one slide.

    `strokes` has the row, column and class of each painted cell. `cells` are a sample of the slide's, with
    their `features` and their painted class or 0 in `labels`: enough to learn again without the slide.
    """

    strokes: np.ndarray
    cells: np.ndarray
    features: np.ndarray
    labels: np.ndarray

    @classmethod
    def unlearnt(cls, strokes: np.ndarray) -> "Painted":
        """Return strokes that are kept, but teach nothing until their slide is read."""
        features = np.zeros((0, TOKEN_FEATURES), np.float16)
        return cls(strokes, np.zeros((0, 2), np.int32), features, np.zeros(0, np.uint8))


@dataclass(frozen=True, eq=False)
class Labelled:
    """A slide whose label taught the segmenter. `features` are a sample of the network's tumor there.

    The others are single numbers: that tumor's share of the tissue, and whether the label says there is none.
    """

    features: np.ndarray
    tumor_share: np.ndarray
    no_tumor: np.ndarray


@dataclass(frozen=True, eq=False)
class Segmenter:
    """`painted` goes by `slide_key`, and `labelled` by fingerprint. `no_tumor` are the labels that mean so.

    `fits` has what was learnt from all `LABELS`, from all `STROKES`, and near those on each painted slide.
    Formats 1 and 2 have the arrays of a `correction` instead, by their names in the file.
    `patients` has the `patient_mark` of each labelled slide. It is no part of the fingerprint, and a saved
    model's segmenter lacks it.
    """

    weights: dict[str, np.ndarray] = field(repr=False)
    painted: dict[str, Painted] = field(default_factory=dict, repr=False)
    labelled: dict[str, Labelled] = field(default_factory=dict, repr=False)
    no_tumor: tuple[str, ...] = ()
    fits: dict[str, Resemblance] = field(default_factory=dict, repr=False)
    correction: dict[str, np.ndarray] = field(default_factory=dict, repr=False)
    patients: dict[str, int] = field(default_factory=dict, repr=False)

    @cached_property
    def fingerprint(self) -> str:
        return digest(*(part for pair in sorted(self._arrays().items()) for part in pair))

    @cached_property
    def is_format_1(self) -> bool:
        return _layout(self.weights) == FORMAT_1_LAYOUT

    @cached_property
    def unrefined(self) -> "Segmenter":
        """The same network without what strokes and labels taught."""
        network = Segmenter(self.weights)
        return _starter() if network.fingerprint == _starter().fingerprint else network

    def key_of(self, slide: Slide) -> str:
        """Return the key of the slide's strokes, which may be of format 1, or else the key for a new one."""
        keys = slide_keys(slide) if self.painted else ()
        return next((key for key in keys if key in self.painted), slide_key(slide))

    def strokes(self, slide: Slide) -> Map:
        """Return what was painted on a slide, on the cells of its mask; 0 where nothing was."""
        painted = self.painted.get(self.key_of(slide))
        return painted_map(painted.strokes, slide) if painted else blank_mask(slide)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write one safetensors file. It names slides by their fingerprints only."""
        refuse_existing(path, overwrite=overwrite)
        arrays = {name: np.asarray(each, order="C") for name, each in self._arrays().items()}
        arrays |= {f"patient/{key}": np.array(mark, np.int64) for key, mark in self.patients.items()}
        with atomic_file(path) as draft:
            draft.write_bytes(save(arrays))

    def stored_name(self, part: str, key: str) -> str:
        """Return the name, in the file, of a part of what was painted on a slide."""
        return f"{FORMAT_1_NAMES.get(part, part) if self.is_format_1 else part}/{key}"

    def _arrays(self) -> dict[str, np.ndarray]:
        arrays = self.weights | self.correction
        for key, painted in self.painted.items():
            arrays |= {self.stored_name(part, key): each for part, each in vars(painted).items()}
        for kind, items in (("labelled", self.labelled), ("fit", self.fits)):
            for key, item in items.items():
                arrays |= {f"{kind}.{part}/{key}": each for part, each in vars(item).items()}
        if self.no_tumor:
            arrays["no_tumor/json"] = np.frombuffer(json.dumps(self.no_tumor).encode(), np.uint8)
        return arrays


def slide_key(slide: Slide) -> str:
    """Identifies a slide's content and its µm/px, on which the place of every cell depends."""
    return digest(slide.fingerprint, *map(float, slide.require_spacing()))


def slide_keys(slide: Slide) -> Iterator[str]:
    """Yield the slide's key, and then the one that it had in format 1."""
    yield slide_key(slide)
    yield digest(slide.former_fingerprint, *map(float, slide.require_spacing()))


def load_segmenter(path: Segmenter | PathLike | None = None) -> Segmenter:
    """Return the segmenter saved at `path`, or the starter, which may be named as "starter"."""
    if path is None or path == "starter":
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
    is_former = network.is_format_1 or any(name.startswith("logits/") for name in arrays)
    width = sum(FORMAT_1_GROUPS) if network.is_format_1 else TOKEN_FEATURES + CELL_FEATURES * is_former
    correction = {}

    def take(name: str, *shape: int) -> np.ndarray:
        """A side of -1 may have any length."""
        own = arrays[name].shape
        if len(own) != len(shape) or any(side not in (-1, its) for side, its in zip(shape, own, strict=True)):
            raise ValueError(f"its array {name} has the wrong shape")
        return arrays[name]

    def keys(part: str) -> list[str]:
        return [name.removeprefix(f"{part}/") for name in arrays if name.startswith(f"{part}/")]

    def painted(key: str) -> Painted:
        strokes = take(f"strokes/{key}", -1, 3).astype(np.int32)
        labels = take(f"labels/{key}", -1).astype(np.uint8)
        highest = labels.max() if len(labels) else TUMOR
        if strokes.min() < 0 or not np.isin([*strokes[:, 2], highest], [TUMOR, STROMA, OTHER]).all():
            raise ValueError("its strokes are out of range")
        for part, rows in {"logits": len(labels), "local_weights": int(np.count_nonzero(labels))}.items():
            if is_former:
                name = network.stored_name(part, key)
                correction[name] = take(name, rows, 3)
        features = take(network.stored_name("features", key), len(labels), width)
        return Painted(strokes, take(f"cells/{key}", len(labels), 2), features, labels)

    def labelled(key: str) -> Labelled:
        facts = (take(f"labelled.{part}/{key}") for part in ("tumor_share", "no_tumor"))
        return Labelled(take(f"labelled.features/{key}", -1, width), *facts)

    def fit(key: str) -> Resemblance:
        columns = width if key in (STROKES, LABELS) else width + 2
        centres = take(f"fit.centres/{key}", -1, columns)
        weights = take(f"fit.weights/{key}", len(centres), 1 if key == LABELS else 3)
        return Resemblance(
            take(f"fit.mean/{key}", columns), take(f"fit.scale/{key}", columns), centres, weights
        )

    if "correction" in arrays:
        correction["correction"] = take("correction", 3, width + 1)
    return Segmenter(
        weights,
        {key: painted(key) for key in keys("strokes")},
        {key: labelled(key) for key in keys("labelled.features")},
        tuple(map(str, json.loads(arrays["no_tumor/json"].tobytes()))) if keys("no_tumor") else (),
        {key: fit(key) for key in keys("fit.centres")},
        correction,
        {key: int(take(f"patient/{key}")) for key in keys("patient")},
    )
