"""`Index`: every patch of a cohort in one `Space`, with its slide and its share of that slide's answer."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.names import patient_key
from napari_msdamil.core.errors import Failure, InputError, SlideError, listed
from napari_msdamil.core.keys import digest
from napari_msdamil.core.progress import Progress
from napari_msdamil.methods.patterns.grouping import importances
from napari_msdamil.methods.patterns.space import Space, as_float32
from napari_msdamil.methods.training.spool import Instances, Spool
from napari_msdamil.slides.identity import file_state
from napari_msdamil.storage.cases.training import marks_of
from napari_msdamil.storage.models.model import Model
from napari_msdamil.tissues.grid import Grid
from napari_msdamil.workflows.batch.runner import each_slide
from napari_msdamil.workflows.patterns.scan import Scan, centres_of, scan, tools_of
from napari_msdamil.workflows.survey import open_source
from napari_msdamil.workflows.tools import Tools

SAMPLE = 20_000
"""The most patches that anything is fitted to."""
_LATEST: dict[str, "Index"] = {}
"""The index that was made last, by all that it was made from, so that a second search is quick."""


@dataclass(frozen=True)
class Example:
    """A patch at `scale` µm/px and `side` µm, whose centre is `position`: (y, x) in µm, or NaN if unknown."""

    slide: Path
    scale: float
    position: tuple[float, float]
    side: float
    label: str | None
    patient: str | None
    case: Case = field(repr=False)
    similarity: float | None = None

    @classmethod
    def of(cls, case: Case, patch: Grid, similarity: float | None = None) -> "Example":
        ((y, x),) = centres_of(patch).tolist()
        return cls(case.slide, patch.scale, (y, x), patch.length, case.label, case.patient, case, similarity)


@dataclass(frozen=True, eq=False)
class Index:
    """A row of `coordinates` or `distances` is a patch, slide after slide.

    `folds` are the model's, by `patient_key`.
    Each of the `cases` has one of the `scans` or of the `failures`.
    `sample` are the rows that were fitted to, and `weights` what each stands for.
    """

    model: Model
    tools: Tools
    cases: Sequence[Case]
    scans: list[Scan]
    failures: list[str]
    folds: dict[str, set[int]]
    space: Space
    coordinates: np.ndarray
    distances: np.ndarray
    sample: np.ndarray
    weights: np.ndarray

    @cached_property
    def slides(self) -> np.ndarray:
        """The number of each row's slide."""
        return np.repeat(np.arange(len(self.scans)), [len(each.grid) for each in self.scans])

    @cached_property
    def patients(self) -> np.ndarray:
        """The number of each slide's patient."""
        return np.unique([patient_key(each.case) for each in self.scans], return_inverse=True)[1]

    @cached_property
    def tissue(self) -> np.ndarray:
        return np.concatenate([each.tissue for each in self.scans])

    @cached_property
    def contributions(self) -> np.ndarray:
        return np.concatenate([each.contributions for each in self.scans])

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.sqrt(np.einsum("pd,pd->p", self.coordinates, self.coordinates)) + 1e-12

    def similarities(self, point: np.ndarray) -> np.ndarray:
        """Return each patch's cosine with a point, as seen from the cohort's mean."""
        return self.coordinates @ (point / (np.linalg.norm(point) or 1)).astype(np.float32) / self.lengths

    def best(self, rows: np.ndarray, scores: np.ndarray, count: int, per_patient: int = 1) -> np.ndarray:
        """Return the `count` of the sorted `rows` with the highest scores, and few from one patient."""
        ends = np.searchsorted(self.slides[rows], np.arange(1, len(self.scans)))
        leading = [
            own[np.argpartition(-scores[own], per_patient)[:per_patient]] if len(own) > per_patient else own
            for own in np.split(np.arange(len(rows)), ends)
        ]
        taken: Counter[int] = Counter()
        chosen = []
        for at in sorted(np.concatenate(leading).tolist(), key=lambda at: -scores[at]):
            taken[patient := self.patients[self.slides[rows[at]]]] += 1
            if taken[patient] <= per_patient:
                chosen.append(rows[at])
        return np.array(chosen[:count], int)

    def example(self, row: int, similarity: float | None = None) -> Example:
        number = self.slides[row]
        own = self.scans[number]
        grid = own.grid.take(np.array([row - np.searchsorted(self.slides, number)]))
        return Example.of(own.case, grid, similarity)

    def by_slide(self, values: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
        """Return the sums of the patches' values, (slides, groups)."""
        return np.bincount(self.slides * count + groups, values, len(self.scans) * count).reshape(-1, count)


def index_of(model: Model, cases: Sequence[Case], device: str, progress: Progress) -> Index:
    """Read the cached features of the patches that training sampled. Only a new slide is encoded."""
    tools = tools_of(model, device)
    folds, contents = identified(model, cases, progress)
    key = digest(model.fingerprint, model.held_out, device, cases, contents, folds)
    if (index := _LATEST.get(key)) is None:
        _LATEST.clear()
        index = _built(model, tools, cases, folds, progress)
        if not index.failures:
            _LATEST[key] = index
    return index


def identified(model: Model, cases: Sequence[Case], progress: Progress) -> tuple[dict[str, set[int]], str]:
    """Return the folds that held out any of each patient's slides, and a key of all that the files hold."""
    by_mark = {mark: item for slide, item in model.training.items() for mark in marks_of(slide, item)}
    folds: dict[str, set[int]] = defaultdict(set)
    contents = []
    for case, _ in progress.parts("Opening slides", cases):
        item = by_mark.get(case.identity)
        try:
            source = open_source(case, model.settings)
            item = item or source.look_up(by_mark)
            drawn = [file_state(path) for path in (case.roi, case.mask) if path]
            contents.append((case.key, source.content_key, drawn))
        except (SlideError, OSError):  # scanning reports it
            pass
        if item:
            folds[patient_key(case)].add(item["fold"])
    return dict(folds), digest(contents)


def _built(
    model: Model, tools: Tools, cases: Sequence[Case], folds: dict[str, set[int]], progress: Progress
) -> Index:
    spool = Spool()

    def job(case: Case, share: Progress) -> tuple[Scan, Instances]:
        found, features = scan(model, tools, case, folds.get(patient_key(case), set()), share)
        return found, spool.keep(features)

    outcomes = each_slide("Reading features", cases, job, progress)
    failures = [each.reason for each in outcomes if isinstance(each, Failure)]
    if not (read := [each for each in outcomes if not isinstance(each, Failure)]):
        raise InputError(listed("No slide can be used:", failures))
    scans = [found for found, _ in read]
    sample, weights = _sampled(scans)
    starts = np.cumsum([0, *(len(each.grid) for each in scans)])
    pieces = zip(read, np.split(sample, np.searchsorted(sample, starts[1:-1])), starts, strict=False)
    sampled = [
        (features[rows - start], found.evidence[rows - start]) for (found, features), rows, start in pieces
    ]
    features, evidence = map(np.concatenate, zip(*sampled, strict=True))
    space = Space.fit(features, evidence, weights)
    coordinates = np.empty((starts[-1], space.axes.shape[1]), np.float32)
    distances = np.empty(starts[-1], np.float32)
    for at, _ in progress.parts("Comparing patches", range(len(read))):
        features = as_float32(read[at][1][np.arange(len(scans[at].grid))])
        coordinates[starts[at] : starts[at + 1]] = space.coordinates(features)
        distances[starts[at] : starts[at + 1]] = space.distances(features)
    return Index(model, tools, cases, scans, failures, folds, space, coordinates, distances, sample, weights)


def _sampled(scans: Sequence[Scan]) -> tuple[np.ndarray, np.ndarray]:
    """Return sorted rows, drawn by their importance, and their weights. Each patient has the same area."""
    slides = Counter(patient_key(each.case) for each in scans)
    counts = [slides[patient_key(each.case)] for each in scans]
    pairs = list(zip(scans, counts, strict=True))
    importance = importances(
        np.concatenate([np.abs(each.contributions).sum(axis=1, dtype=float) / n for each, n in pairs]),
        np.concatenate([each.tissue.astype(float) / each.tissue.sum() / n for each, n in pairs]),
    )
    if len(importance) <= SAMPLE:
        return np.arange(len(importance)), importance
    drawn = np.random.default_rng(0).choice(len(importance), SAMPLE, p=importance)
    rows, times = np.unique(drawn, return_counts=True)
    return rows, times / SAMPLE
