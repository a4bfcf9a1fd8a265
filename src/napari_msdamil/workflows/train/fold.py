"""Training one fold's networks, and scoring its test patients."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from napari_msdamil.cohort.names import patient_key
from napari_msdamil.cohort.splits import Fold
from napari_msdamil.core.errors import InputError
from napari_msdamil.core.progress import Progress
from napari_msdamil.methods.ensemble import Member, performance_weights
from napari_msdamil.methods.familiarity import Spread, fit_spreads
from napari_msdamil.methods.settings import Settings
from napari_msdamil.methods.training.bags import Example, spread_bag
from napari_msdamil.methods.training.loop import Run
from napari_msdamil.methods.training.scoring import bag_outputs
from napari_msdamil.methods.training.stages import train_network
from napari_msdamil.storage.results.result import Result
from napari_msdamil.workflows.predict.answer import answer
from napari_msdamil.workflows.train.dataset import Dataset, domain_of
from napari_msdamil.workflows.train.mistakes import slim, worst

Trained = tuple[list[Member], dict[int, Result]]


@dataclass(frozen=True, eq=False)
class FoldJob:
    """One fold's work. `checkpoints` is where training on pixels keeps its state."""

    name: str
    dataset: Dataset
    fold: Fold
    settings: Settings
    checkpoints: Path | None

    def run(self, progress: Progress) -> Trained:
        """Return the fold's members, and the results of its test slides. Only the worst errors keep maps."""
        members = self._members(progress)
        spreads = spreads_of(self.dataset, [*self.fold.train, *self.fold.validation])
        views, entries = {member.view for member in members}, self.dataset.entries
        results = {
            index: slim(self._score(index, members, spreads, progress))
            for index in self.fold.test.tolist()
            if views & entries[index].inputs.keys()
        }
        for index in worst(self.dataset.cases, results):
            results[index] = self._score(index, members, spreads, progress)
        for member in members:
            member.networks[0].cpu().zero_grad()
        return members, results

    def _score(
        self, index: int, members: list[Member], spreads: dict[str, Spread], progress: Progress
    ) -> Result:
        entry, outputs = self.dataset.entries[index], {}
        for member in members:
            for example in self._examples([index], member.view):
                bag = spread_bag(example, 0, self.settings.regions)
                outputs[member.view] = [
                    torch.stack([each]) for each in bag_outputs(member.networks[0], bag, progress)
                ]
        blank = replace(entry.blank, out_of_fold=True)
        return answer(blank, self.dataset.classes, members, outputs, entry.grids, (spreads, entry.signature))

    def _members(self, progress: Progress) -> list[Member]:
        dataset, settings, trained = self.dataset, self.settings, {}
        source = (
            dataset.tools.backbone if settings.reads_pixels else len(dataset.entries[0].signature["tissue"])
        )
        for view, share in progress.parts(self.name, settings.recipe.views):
            train, validation = (
                self._examples(part, view) for part in (self.fold.train, self.fold.validation)
            )
            if len({each.label for each in train}) == len(dataset.classes):
                name = self.name if view == "whole" else f"{self.name}, {view}"
                run = Run(name, train, validation, checkpoints=self.checkpoints)
                trained[view] = train_network(run, settings, source, len(dataset.classes), share)
        if not trained:
            views = ", and some none with ".join(settings.recipe.views)
            raise InputError(
                f"In {self.name}, some class has no training slide with {views}. "
                "Add patients, correct the masks, or use a method that sees all tissue."
            )
        weights = [1 / len(trained)] * len(trained)
        if settings.weights == "validation":
            weights = performance_weights([each.accuracy for each in trained.values()], len(dataset.classes))
        pairs = zip(trained.items(), weights, strict=True)
        return [Member(view, weight, [each.network], [each.alpha]) for (view, each), weight in pairs]

    def _examples(self, indices: Sequence[int] | np.ndarray, view: str) -> list[Example]:
        data = self.dataset
        return [
            Example(data.classes.index(case.label or ""), domain_of(case, self.settings), entry.inputs[view])
            for case, entry in ((data.cases[i], data.entries[i]) for i in indices)
            if view in entry.inputs
        ]


def spreads_of(dataset: Dataset, indices: Sequence[int]) -> dict[str, Spread]:
    indices = sorted(indices, key=lambda i: dataset.entries[i].key)
    return fit_spreads(
        [dataset.entries[i].signature for i in indices], [patient_key(dataset.cases[i]) for i in indices]
    )
