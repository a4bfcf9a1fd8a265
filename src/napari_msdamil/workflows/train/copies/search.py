"""Patch features name the few slides that each may be a copy of, and the pixels then decide."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress, groupby, starmap
from operator import itemgetter

import numpy as np

from napari_msdamil.cache import arrays as cache
from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.names import patient_key
from napari_msdamil.core.errors import InputError, SlideError, listed
from napari_msdamil.core.keys import digest
from napari_msdamil.core.progress import Progress
from napari_msdamil.encoding.threads import one_blas_thread
from napari_msdamil.workflows.train.copies import pixels

SHORTLIST = 32
CANDIDATES = 5
QUERIES = 16
COPY_DISTANCE = 0.25
"""Without pixels, a copy's patches lie this much nearer to the original's than to one another."""


@dataclass(frozen=True, eq=False)
class Specimen:
    """A case, its slide's fingerprint, and the features of a sample of its patches."""

    case: Case
    fingerprint: str
    features: np.ndarray


Pair = tuple[int, int]
"""The places of two specimens."""


def refuse_near_copies(specimens: Sequence[Specimen], progress: Progress, *, by_pixels: bool) -> None:
    """Raise if two patients have the same tissue. Imported features have to tell that without pixels."""
    with one_blas_thread():
        places = _candidate_pairs(specimens, progress)
    pairs = [(specimens[one], specimens[other]) for one, other in places]
    if by_pixels and pairs:
        compare = partial(_by_pixels, specimens, places, progress)
        verdicts = cache.remembered(_key(specimens, places), compare).tolist()
    else:
        verdicts = [_same_features(*pair) for pair in pairs]
    copies = [f"{one.case.name} and {other.case.name}" for one, other in compress(pairs, verdicts)]
    if copies:
        heading = (
            "These slides show the same tissue, saved again or cropped, but have different patients. "
            "Keep one of each pair, or give both the same patient:"
        )
        raise InputError(listed(heading, copies))


def _candidate_pairs(specimens: Sequence[Specimen], progress: Progress) -> list[Pair]:
    """Return pairs of each slide and those of other patients that come nearest to holding its patches."""
    patients = np.array([patient_key(each.case) for each in specimens])
    means = np.array([each.features.mean(axis=0, dtype=np.float32) for each in specimens])
    means -= means.mean(axis=0)
    means /= np.linalg.norm(means, axis=1, keepdims=True) + 1e-12
    pairs = set()
    for at, specimen in enumerate(specimens):
        progress.advance(0)
        nearest = np.argsort(-means @ means[at], kind="stable")
        shortlist = nearest[patients[nearest] != patients[at]][:SHORTLIST].tolist()
        gaps = [_distances(specimen, specimens[other]).min(axis=1).mean() for other in shortlist]
        best = [shortlist[index] for index in np.argsort(gaps, kind="stable")[:CANDIDATES]]
        pairs |= {(min(at, other), max(at, other)) for other in best + shortlist[:1]}
    return sorted(pairs)


def _distances(one: Specimen, other: Specimen) -> np.ndarray:
    """Return the distances from some patches of one to all of the other."""
    queries = one.features[:: -(-len(one.features) // QUERIES)].astype(np.float32)
    theirs = other.features.astype(np.float32, copy=False)
    squares = np.einsum("ij,ij->i", queries, queries)[:, None] + np.einsum("ij,ij->i", theirs, theirs)
    return np.sqrt(np.maximum(squares - 2 * queries @ theirs.T, 0))


def _same_features(*pair: Specimen) -> bool:
    """Whether most patches of the smaller have a near copy in the other."""
    smaller, larger = sorted(pair, key=lambda each: len(each.features))
    if len(smaller.features) < 2:
        return False
    within = np.sort(_distances(smaller, smaller), axis=1)[:, 1]
    return bool(np.median(_distances(smaller, larger).min(axis=1)) < COPY_DISTANCE * np.median(within))


def _by_pixels(specimens: Sequence[Specimen], pairs: Sequence[Pair], progress: Progress) -> np.ndarray:
    """Each slide's verdicts are kept in the cache, so that a cohort that has grown needs few new ones."""
    overviews = pixels.Overviews(lambda at: specimens[at].case.open_slide())

    def verdict(one: int, other: int) -> bool:
        try:
            return overviews.same_tissue(one, other)
        except SlideError:  # only a cluster's workers can read it
            return _same_features(specimens[one], specimens[other])

    def verdicts(own: list[Pair]) -> np.ndarray:
        return cache.remembered(_key(specimens, own), lambda: np.array([*starmap(verdict, own)], np.uint8))

    by_slide = [list(own) for _, own in groupby(pairs, itemgetter(0))]
    return np.concatenate([verdicts(own) for own, _ in progress.parts("Looking for copies", by_slide)])


def _key(specimens: Sequence[Specimen], pairs: Sequence[Pair]) -> str:
    slides = [(specimens[at].fingerprint, specimens[at].case.mpp or 0) for pair in pairs for at in pair]
    return digest("copies", pixels.VERSION, slides)
