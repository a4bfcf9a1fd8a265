"""`Fields`: a section in squares of 250 µm, each measured when it is first needed."""

from contextlib import suppress
from itertools import product

import cv2
import numpy as np

from napari_msdamil.cache import arrays
from napari_msdamil.core.errors import InputError, SlideError
from napari_msdamil.core.keys import digest
from napari_msdamil.core.maps import Box
from napari_msdamil.ihc.counting.nuclei import PIXEL, find_nuclei
from napari_msdamil.ihc.section import Section
from napari_msdamil.ihc.stains import absorbance, dab, unscanned
from napari_msdamil.slides.decoder import DamagedTile
from napari_msdamil.slides.readers.source import WHITE, Pair

VERSION = 1
"""Raise it with any change to what a field gives."""
NUCLEAR, AREA = KINDS = "nuclear", "area"
FIELD, MARGIN, LATTICE = 250, 20, 10
"""In µm: a field's side, what is read around it, and the distance between the points that sample an area."""
COARSEST = 1.1
"""In µm/px, which is 10x."""
COLUMNS = ["y", "x", "radius", "dab"]

Place = tuple[int, int]
"""A field's row and column."""


class Fields:
    """A field holds objects, each a row of `COLUMNS` in the IHC's µm.

    They are its nuclei or, for the kind `AREA`, the points of a lattice that fall on tissue.
    `places` has the fields with tissue.
    """

    def __init__(self, section: Section, spacing: Pair, kind: str) -> None:
        path = section.slide.path
        if kind not in KINDS:
            raise InputError(f"The kind of marker must be {NUCLEAR} or {AREA}, not {kind}.")
        if kind == NUCLEAR and max(spacing) > COARSEST:
            raise SlideError(
                f"{path}: at {max(spacing):.2g} µm/px it is too coarse to show nuclei, which needs 10x "
                "(1 µm/px) or finer. Its stained area can still be measured."
            )
        self.section = section
        self.spacing = spacing
        self.kind = kind
        self.places = self._with_tissue()
        self._measured: dict[Place, np.ndarray] = {}

    def pixels_of(self, yx: np.ndarray) -> np.ndarray:
        """Return the level-0 (x, y) of points in µm."""
        return (yx / self.spacing)[..., ::-1] - 0.5

    def objects(self, places: list[Place]) -> np.ndarray:
        for place in places:
            if place not in self._measured:
                self._measured[place] = self._measure(place).astype(np.float32)
        return np.vstack([np.zeros((0, 4), np.float32), *(self._measured[place] for place in places)])

    def within(self, box: Box) -> np.ndarray:
        """Return the objects of the fields that a box touches."""
        top, left, bottom, right = (int(each // FIELD) for each in box)
        touched = set(product(range(top, bottom + 1), range(left, right + 1)))
        with suppress(DamagedTile):  # a count records it, and from then on it reads as glass
            return self.objects(sorted(touched.intersection(self.places)))
        return self.objects([])

    def recall(self, places: list[Place]) -> None:
        """Take these fields from the cache, if they were ever stored together."""
        if (objects := arrays.load(self._key(places))) is not None:
            own = field_numbers(objects[:, :2])
            ends = np.searchsorted(own, field_numbers(np.multiply(sorted(places), FIELD)), side="right")
            self._measured.update(zip(sorted(places), np.split(objects, ends[:-1]), strict=True))

    def store(self, places: list[Place]) -> None:
        if not arrays.entry(key := self._key(places)).exists():
            arrays.store(key, self.objects(sorted(places)))

    def _key(self, places: list[Place]) -> str:
        slide = self.section.slide
        spacing = tuple(map(float, self.spacing))
        return digest("fields", VERSION, slide.key, spacing, self.kind, np.array(sorted(places)))

    def _with_tissue(self) -> list[Place]:
        section = self.section
        edges = [
            (section.box[1 - axis] + np.arange(side + 1) * section.step) * self.spacing[axis]
            for axis, side in enumerate(section.solid.shape)
        ]
        sums = cv2.integral(section.solid.view(np.uint8))

        def spans(own: np.ndarray) -> list[tuple[int, int, int]]:
            fields = np.arange(own[0] // FIELD, -(-own[-1] // FIELD)).astype(int)
            first = (np.searchsorted(own, fields * FIELD, side="right") - 1).clip(0)
            last = np.searchsorted(own, (fields + 1) * FIELD).clip(max=len(own) - 1)
            return list(zip(fields.tolist(), first, last, strict=True))

        return [
            (row, column)
            for (row, top, bottom), (column, left, right) in product(*map(spans, edges))
            if sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
        ]

    def _measure(self, place: Place) -> np.ndarray:
        slide = self.section.slide
        corner = np.multiply(place, FIELD)
        low = np.maximum(corner - MARGIN, 0)
        high = np.minimum(corner + FIELD + MARGIN, np.multiply(slide.shape, self.spacing))
        rows, columns = np.maximum((high - low) // PIXEL, 1).astype(int).tolist()
        start = tuple(low / self.spacing)
        pixels = slide.pyramid.read(start, (rows, columns), tuple(np.divide(PIXEL, self.spacing)))
        if pixels.max(axis=-1).min() == 0:  # the part that a scanner left out is pure black
            pixels[unscanned(pixels)] = WHITE
        density = absorbance(pixels, self.section.glass)
        brown = dab(density, PIXEL)
        found = find_nuclei(density, brown) if self.kind == NUCLEAR else self._points(brown, low)
        found[:, :2] += low
        return found[(found[:, :2] // FIELD == place).all(axis=1)]

    def _points(self, brown: np.ndarray, origin: np.ndarray) -> np.ndarray:
        stride = round(LATTICE / PIXEL)
        lattice = np.s_[stride // 2 :: stride, stride // 2 :: stride]
        yx = (np.indices(brown.shape).transpose(1, 2, 0)[lattice] + 0.5) * PIXEL
        if not yx.size:
            return np.zeros((0, 4))
        tissue = self.section.sample(self.pixels_of(yx + origin), self.section.step, "tissue") >= 0.5
        return np.column_stack([yx[tissue], np.zeros(tissue.sum()), brown[lattice][tissue]])


def field_numbers(yx: np.ndarray) -> np.ndarray:
    """Return a number for the field of each point in µm. It rises along each row, and from row to row."""
    rows, columns = (yx // FIELD).astype(np.int64).T
    return rows << 20 | columns
