"""A cohort's patterns on one slide, and its answer as their sum."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from napari_msdamil.cache.eviction import in_use
from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.names import patient_key
from napari_msdamil.core.maps import Map
from napari_msdamil.core.progress import Progress
from napari_msdamil.methods.patterns.space import matching
from napari_msdamil.tissues.grid import Grid
from napari_msdamil.workflows.patterns.find import Patterns
from napari_msdamil.workflows.patterns.index import identified
from napari_msdamil.workflows.patterns.scan import Scan, scan
from napari_msdamil.workflows.patterns.selection import Selection

TERMS = 5
WHOSE = {
    "out-of-fold": "from the networks that never saw this patient",
    "seen": "from networks that were trained on this patient",
    "new": "for a patient that the model never saw",
}


@dataclass(frozen=True, eq=False)
class SlidePatterns:
    """All of a slide's patches, with their `features` and the index of each one's pattern.

    The `map` has each pattern's number, and 0 elsewhere.
    """

    patterns: Patterns
    scan: Scan
    features: np.ndarray
    members: np.ndarray
    map: Map

    def left_out(self, selection: Selection) -> Map:
        """Return the tissue of this slide that is ignored, or would be by a selection."""
        painted = self.scan.grid.add_up(matching(selection.rule, self.features).astype(float))
        earlier = self.scan.ignored is not None and self.scan.ignored.values
        return replace(painted, values=(painted.values > 0) | earlier, span=1)

    @property
    def output(self) -> str:
        """The likeliest class, or else a high number or risk."""
        task = self.patterns.cohort.model.task
        log_odds = self.scan.contributions.sum(axis=0) + self.scan.baselines
        return task.classes[log_odds.argmax()] if task.classes else task.wording.mapped_output

    @property
    def sums(self) -> np.ndarray:
        """Each pattern's contribution to the log-odds for `output`."""
        return np.bincount(self.members, self.scan.contributions[:, self._column], len(self.patterns))

    @property
    def log_odds(self) -> float:
        return float(self.sums.sum() + self.scan.baselines[self._column])

    def terms(self) -> list[tuple[int, str]]:
        """Return the largest terms, such as "+2.1 from solid nests", each with its pattern's number or 0."""
        sums = self.sums
        present = [at for at in np.argsort(-np.abs(sums)).tolist() if at in self.members]
        terms = [(at + 1, sums[at], self.patterns[at].title) for at in present[:TERMS]]
        if rest := present[TERMS:]:
            terms.append((0, sums[rest].sum(), f"{len(rest)} more pattern{'s' * (len(rest) > 1)}"))
        if abs(baseline := self.scan.baselines[self._column]) >= 0.005:
            terms.append((0, baseline, "no tissue (the baseline)"))
        return [(number, f"{_signed(value)} from {title}") for number, value, title in terms]

    def heading(self) -> str:
        return f"Log-odds for {self.output}: {_signed(self.log_odds)}, {WHOSE[self.scan.answered_by]}."

    def square_at(self, point: tuple[float, float]) -> tuple[tuple[float, float], float] | None:
        """Return the middle and side of the patch at (y, x) µm, if one was scored there."""
        grid = self.scan.grid
        gaps = np.abs(grid.centres() - point).max(axis=1)
        y, x = grid.centres()[gaps.argmin()].tolist()
        return ((y, x), grid.length) if grid.is_placed and gaps.min() <= grid.length / 2 else None

    def strongest(self, centre: tuple[float, float], side: float) -> tuple[float, float]:
        """Return the middle of the patch within a square that moved the answer most, or else the square's."""
        centres = self.scan.grid.centres()
        if not len(rows := np.flatnonzero(np.abs(centres - centre).max(axis=1) < side / 2)):
            return centre
        y, x = centres[rows[np.abs(self.scan.contributions[rows]).sum(axis=1).argmax()]].tolist()
        return y, x

    @property
    def _column(self) -> int:
        return self.patterns.cohort.model.classes.index(self.output)


@in_use()
def on_slide(patterns: Patterns, case: Case, progress: Progress | None = None) -> SlidePatterns:
    """Look at all of a slide's tissue, so that the sum is the answer that Predict gives."""
    progress = progress or Progress()
    index = patterns.cohort
    own = identified(index.model, [case], progress.quiet())[0]
    folds = own.get(patient_key(case), set()) | index.folds.get(patient_key(case), set())
    found, features = scan(index.model, index.tools, case, folds, progress, whole=True)
    members = patterns.assign(index.space.coordinates(features))
    return SlidePatterns(patterns, found, features, members, _painted(found.grid, 1 + members))


def _painted(grid: Grid, numbers: np.ndarray) -> Map:
    """Where patches overlap, the nearest counts."""
    covered = grid.add_up(np.ones(len(grid)))
    cells = np.argwhere(covered.values > 0)
    values = np.zeros(covered.values.shape, np.uint8)
    values[*cells.T] = numbers[KDTree(grid.centres()).query((cells + 0.5) * covered.cell + covered.origin)[1]]
    return replace(covered, values=values, span=1)


def _signed(value: float) -> str:
    return f"{value:+.2f}".replace("-", "−")
