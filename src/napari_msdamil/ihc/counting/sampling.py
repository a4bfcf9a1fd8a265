"""Counting the tissue that an IHC section shares with its H&E, in a random order of fields."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from napari_msdamil.core.errors import SlideError
from napari_msdamil.core.progress import Progress
from napari_msdamil.ihc.agreement.comparison import Comparison
from napari_msdamil.ihc.counting.fields import FIELD, Fields, Place
from napari_msdamil.ihc.counting.shares import Count
from napari_msdamil.slides.damage import despite_damage

FIRST_FIELDS, GROWTH = 16, 1.5
"""A count is reported after so many fields, and again whenever they have grown by this factor."""
PROBES = (np.indices((5, 5)).transpose(1, 2, 0).reshape(-1, 2) / 4) * FIELD
"""Where in a field to ask whether it lies on the H&E's tissue."""


def fields_of(comparison: Comparison, kind: str) -> Fields:
    if comparison.aligned.he.spacing is None:
        raise SlideError(f"{comparison.aligned.he.path}: counting needs its µm/px.")
    return Fields(comparison.section, comparison.aligned.ihc_spacing, kind)


@despite_damage
def count_marker(comparison: Comparison, fields: Fields, progress: Progress) -> Count:
    """Count every shared field, and emit a `Count` of a growing random sample on the way.

    What has no counterpart on the H&E, such as control tissue, is left out.
    """
    aligned = comparison.aligned

    def on_he(yx: np.ndarray) -> np.ndarray:
        return aligned.he_micrometres(aligned.warp.map_back(fields.pixels_of(yx))).astype(np.float32)

    probes = on_he(np.multiply(fields.places, FIELD)[:, None] + PROBES)
    shared = comparison.shared.at(probes[..., 0], probes[..., 1]).any(axis=1)
    order = np.random.default_rng(comparison.seed).permutation(np.flatnonzero(shared))
    places = [fields.places[index] for index in order]
    count = Count(
        fields, fields.objects([]), np.zeros((0, 2), np.float32), 0, comparison.threshold, comparison.regions
    )
    for done, objects in measured(fields, places, progress):
        mapped = on_he(objects[:, :2])
        kept = comparison.shared.at(*mapped.T)
        objects = np.vstack([count.objects, objects[kept]])
        count = replace(count, objects=objects, on_he=np.vstack([count.on_he, mapped[kept]]), done=done)
        if done < 1:
            progress.emit(count)
    return replace(count, done=1.0)


def measured(fields: Fields, places: list[Place], progress: Progress) -> Iterator[tuple[float, np.ndarray]]:
    """Yield the share of the fields that is done and the new objects, in growing batches."""
    if not places:
        return
    fields.recall(places)
    progress.start("Counting", len(places))
    start = 0
    while start < len(places):
        end = min(max(FIRST_FIELDS, round(GROWTH * start)), len(places))
        for place in places[start:end]:
            fields.objects([place])
            progress.advance()
        yield end / len(places), fields.objects(places[start:end])
        start = end
    fields.store(places)
