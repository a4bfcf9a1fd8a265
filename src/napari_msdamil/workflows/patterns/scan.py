"""One slide's patches at the finest scale, each with its features and its share of the held-out answer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from napari_msdamil.cache.eviction import in_use
from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import InputError, SlideError
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.maps import Map
from napari_msdamil.core.progress import Progress
from napari_msdamil.encoding.features import sampled_features, stream_features
from napari_msdamil.methods.contributions import contributions
from napari_msdamil.methods.outputs import Outputs, tissue_shares
from napari_msdamil.methods.patterns.space import as_float32
from napari_msdamil.slides.damage import despite_damage
from napari_msdamil.slides.slide import Slide
from napari_msdamil.storage.models.model import Model
from napari_msdamil.tissues.grid import Grid
from napari_msdamil.workflows.imported import Folders, with_features
from napari_msdamil.workflows.sources.samples import training_sample
from napari_msdamil.workflows.survey import as_source
from napari_msdamil.workflows.tools import Tools


@dataclass(frozen=True, eq=False)
class Scan:
    """The patches on `grid`, without `ignored` tissue. `tissue` is how much of each is tissue.

    `contributions` is (patches, outputs), and includes each patch's part of the coarser patches over it. With
    the `baselines` each column sums to the log-odds for its output.
    `answered_by` is "new" for a patient that the model never saw, "out-of-fold", or "seen".
    """

    case: Case
    grid: Grid
    tissue: np.ndarray
    contributions: np.ndarray
    baselines: np.ndarray
    ignored: Map | None
    answered_by: str

    @property
    def evidence(self) -> np.ndarray:
        """The log-odds that the slide would get if all its tissue contributed as each patch does."""
        return self.contributions * (self.tissue.sum() / self.tissue)[:, None]


def tools_of(model: Model, device: str) -> Tools:
    if model.settings.trains_encoder:
        raise InputError("Patterns need a model with a frozen encoder: preset fast, without finetune.")
    return Tools(replace(model.settings, device=device), model.backbone(), model.segmenter)


@despite_damage
def scan(
    model: Model, tools: Tools, case: Case, folds: set[int], progress: Progress, *, whole: bool = False
) -> tuple[Scan, np.ndarray]:
    """Return a slide's scan and its features: of the sample that training encoded or, if `whole`, of all."""
    is_unseen = len(folds) == 1 and min(folds) < len(model.folds)
    model = model.fold_models[min(folds)] if is_unseen else model
    surveyed = tools.survey(case, progress)
    surveyed.require_linked_scales()
    most = None if whole else tools.settings.regions
    surveyed = tools.ignoring(surveyed, progress, most)
    if not (members := [member for member in model.members if member.view in surveyed.views]):
        raise SlideError(f"{case.slide}: it has none of the tissue that this model scores.")
    rows = surveyed.clear(surveyed.finest, surveyed.finest.sample(most or len(surveyed.finest)))
    samples = [training_sample(surveyed, member.view, most) for member in members]
    wanted = [(surveyed.finest, rows), *(each for sample in samples for each in sample)]
    encoded = iter(sampled_features(wanted, tools.encoder, progress))
    features = next(encoded)
    outputs = []
    for member, sample in zip(members, samples, strict=True):
        values = [member.outputs(at, as_float32(next(encoded))).numpy() for at in range(len(sample))]
        shares = [own[some] for own, (_, some) in zip(surveyed.shares[member.view], sample, strict=True)]
        outputs.append(member.placed(values, [each.grid.take(some) for each, some in sample], shares))
    grid = surveyed.finest.grid.take(rows)
    found = Scan(
        case,
        grid,
        tissue_shares([grid], surveyed.scored)[0],
        *_contributions(outputs, grid, len(model.classes)),
        surveyed.ignored_map,
        "out-of-fold" if is_unseen else "seen" if folds else "new",
    )
    return found, features


@in_use()
def features(
    model: Model,
    slide: Slide | PathLike,
    *,
    mpp: float | None = None,
    features: Folders | None = None,
    patch_side: float | None = None,
    device: str = "auto",
    progress: Progress | None = None,
) -> dict[float, tuple[np.ndarray, np.ndarray]]:
    """Return, for each scale, the patches' centres as (y, x) in µm, and their frozen encoder's vectors.

    It covers all tissue, also that which the model ignores. Centres are NaN where a file does not state them.

    Args:
        model: Says which encoder, scales and colour normalisation to use.
        slide: An open slide, or its path, or that of its imported features.
        mpp: The µm/px, in place of what the file states.
        features: For a model of imported features, their folder, or one for each scale.
        patch_side: The side of their patches in the slide's pixels, where the files do not state it.
        device: auto, cpu, mps, cuda or cuda:N.
        progress: Hears of the work, and can cancel it.
    """
    progress = progress or Progress()
    model = with_features(model, features, patch_side)
    tools = Tools(replace(model.settings, device=device), model.backbone(), None)
    source = as_source(slide, mpp, tools.settings)
    parts = source.survey(None, tools.settings, progress).views["whole"]
    vectors = {batch.part: each for batch, each in stream_features(parts, tools.encoder, progress)}
    return {
        each.grid.scale: (centres_of(each.grid), as_float32(vectors[at])) for at, each in enumerate(parts)
    }


def centres_of(grid: Grid) -> np.ndarray:
    return grid.centres() if grid.is_placed else np.full((len(grid), 2), np.nan)


def _contributions(members: Sequence[Outputs], grid: Grid, count: int) -> tuple[np.ndarray, np.ndarray]:
    """With two outputs, one's contributions are the other's with the sign turned."""
    if not all(each.scores() for each in members):
        raise InputError(f"Patterns need contributions, and the pooling {members[0].pooling} gives none.")
    columns = [contributions(members, index) for index in range(1 if count == 2 else count)]
    total = np.zeros((len(grid), len(columns)))
    for number, member in enumerate(members):
        for scale, own in enumerate(member.grids):
            total += _shared_out(
                np.column_stack([each.patches[number][scale] for each in columns]), own, grid
            )
    baselines = np.array([each.baseline for each in columns])
    if count == 2:
        total = total * (1, -1)
        baselines = baselines * (1, -1)
    return total.astype(np.float32), baselines


def _shared_out(values: np.ndarray, own: Grid, finest: Grid) -> np.ndarray:
    """Split each patch's values evenly among the finest patches within it, or give them to the nearest."""
    if own.scale == finest.scale and np.array_equal(own.cells, finest.cells, equal_nan=True):
        return values
    gaps, owners = KDTree(own.centres()).query(finest.centres(), p=np.inf)
    inside = gaps <= own.length / 2
    counts = np.bincount(owners[inside], minlength=len(own))
    shared = np.where(inside[:, None], values[owners] / counts[owners, None].clip(1), 0)
    if (empty := counts == 0).any():
        np.add.at(shared, KDTree(finest.centres()).query(own.centres()[empty])[1], values[empty])
    return shared
