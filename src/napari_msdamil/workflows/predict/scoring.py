"""`Scoring`: a slide's patches on their way through a model's members."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from napari_msdamil.core.progress import Progress
from napari_msdamil.encoding.features import Batch, Order, downwards
from napari_msdamil.methods.ensemble import Member
from napari_msdamil.methods.fine import detail_shape
from napari_msdamil.methods.outputs import Outputs
from napari_msdamil.methods.protocols import protocol_for
from napari_msdamil.workflows.sources.base import Survey
from napari_msdamil.workflows.tools import Tools

Rows = Mapping[tuple[str, int], np.ndarray]
"""Some patches, by their view and the index of their scale."""


class Scoring:
    """`outputs` has each view's, with NaN for a patch that has not been scored yet."""

    def __init__(self, members: Sequence[Member], surveyed: Survey, tools: Tools, classes: int) -> None:
        self._members = {member.view: member for member in members}
        self._surveyed = surveyed
        self._tools = tools
        self._classes = classes
        self._protocol = protocol_for(tools.settings)
        for network in (network for member in members for network in member.networks):
            network.move_to(self._protocol.scoring_device())
        self.outputs = {member.view: self._unscored(member) for member in members}

    @property
    def all_rows(self) -> Rows:
        return {
            (view, scale): np.arange(len(grid))
            for view, own in self.outputs.items()
            for scale, grid in enumerate(own.grids)
        }

    def batches(self, wanted: Rows, progress: Progress, order: Order | None = None) -> Iterator[Batch]:
        """Score these patches, and yield each batch once it is in `outputs`."""
        owners = [(self._members[view], scale, rows) for (view, scale), rows in wanted.items()]
        parts = [self._surveyed.views[member.view][scale].take(rows) for member, scale, rows in owners]

        def score(part: int, inputs: np.ndarray) -> torch.Tensor:
            member, scale, _ = owners[part]
            return member.outputs(scale, inputs)

        def refine(batch: Batch, squares: np.ndarray) -> None:
            member, scale, rows = owners[batch.part]
            detail = self.outputs[member.view].detail[scale]
            detail[rows[batch.rows]] = member.detail(scale, squares, self._classes)

        order = order or partial(downwards, parts)
        stream = self._protocol.stream_outputs(parts, score, refine, self._tools.encoder, order, progress)
        for batch, values in stream:
            member, scale, rows = owners[batch.part]
            self.outputs[member.view].values[scale][:, rows[batch.rows]] = values.numpy()
            yield batch

    def _unscored(self, member: Member) -> Outputs:
        surveyed = self._surveyed
        grids = surveyed.grids[member.view]
        columns = 1 + self._classes + member.placed([], [], []).has_penalties
        values = [np.full((len(member.networks), len(grid), columns), np.nan, np.float32) for grid in grids]
        has_detail = self._protocol.encoded_variants() and self._tools.encoder.has_squares
        return replace(
            member.placed(values, grids, surveyed.shares[member.view]),
            tissue=surveyed.seen[member.view],
            detail=[np.full(detail_shape(g, self._classes), np.nan, np.float16) for g in grids if has_detail],
            slivers=surveyed.views[member.view][0].keep is None,
        )
