"""Training one fold's networks, and scoring its test patients."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from napari_msdamil.cohort.names import patient_key
from napari_msdamil.cohort.splits import Fold
from napari_msdamil.core.errors import InputError
from napari_msdamil.core.memory import release_freed_memory
from napari_msdamil.core.progress import Progress
from napari_msdamil.methods.ensemble import Member, performance_weights
from napari_msdamil.methods.familiarity import Gaussian, fit_gaussians
from napari_msdamil.methods.outputs import Outputs
from napari_msdamil.methods.protocols.base import Protocol
from napari_msdamil.methods.tasks import Task
from napari_msdamil.methods.training.bags import Example, spread_bag
from napari_msdamil.methods.training.job import Trained, TrainingJob
from napari_msdamil.storage.results.result import Result
from napari_msdamil.workflows.answer import answer, flagged
from napari_msdamil.workflows.train.dataset import Dataset, domain_of
from napari_msdamil.workflows.train.mistakes import worst


@dataclass(frozen=True, eq=False)
class FoldOutcome:
    """A fold's members, its task with any cut-off, and the results of its test slides by their index.

    `unseen` has each case's probabilities from fits without it, which chose the cut-off. Test cases have NaN.
    """

    members: list[Member]
    task: Task
    unseen: np.ndarray
    results: dict[int, Result]


@dataclass(frozen=True, eq=False)
class FoldJob:
    """One fold's work. `checkpoints` is where a slow protocol keeps its state.

    `sites` has each case's group, which inner folds keep whole. If all are "", they split patients.
    """

    name: str
    dataset: Dataset
    fold: Fold
    protocol: Protocol
    checkpoints: Path | None
    sites: Sequence[str]

    def run(self, progress: Progress) -> FoldOutcome:
        """Only the worst errors keep their maps."""
        trained = self._trained(progress)
        members = self._members(trained)
        unseen = self._unseen(members, trained, progress)
        task = self.dataset.task.tuned(self.dataset.cases, unseen)
        gaussians = gaussians_of(self.dataset, [*self.fold.train, *self.fold.validation])
        score = partial(self._score, members, task, gaussians)
        results = {
            index: score(index, progress).without_maps()
            for index in self.fold.test.tolist()
            if any(member.view in self.dataset.slides[index].inputs for member in members)
        }
        results |= {index: score(index, progress) for index in worst(self.dataset.cases, results)}
        for network in (network for member in members for network in member.networks):
            network.zero_grad()
            network.move_to(torch.device("cpu"))
        return FoldOutcome(members, task, unseen, results)

    def _unseen(self, members: list[Member], trained: dict[str, Trained], progress: Progress) -> np.ndarray:
        """A protocol that gives no such probabilities has left its validation slides out of the fit."""
        task = self.dataset.task
        sums = np.zeros((len(self.dataset.cases), len(task.outputs)))
        for member in members if task.has_cutoff else ():
            known = [*self.fold.train, *self.fold.validation]
            if (unseen := trained[member.view].unseen) is None:
                known = self.fold.validation.tolist()
            rows = [index for index in known if member.view in self.dataset.slides[index].inputs]
            for at, index in enumerate(rows):
                own = self._outputs(member, index, progress).probabilities() if unseen is None else unseen[at]
                sums[index] += member.weight * own
        totals = sums.sum(axis=1, keepdims=True)
        return sums / np.where(totals > 0, totals, np.nan)

    def _score(
        self,
        members: list[Member],
        task: Task,
        gaussians: dict[str, Gaussian],
        index: int,
        progress: Progress,
    ) -> Result:
        slide = self.dataset.slides[index]
        outputs = {
            each.view: self._outputs(each, index, progress) for each in members if each.view in slide.inputs
        }
        result = answer(replace(slide.blank, out_of_fold=True), task, members, outputs)
        release_freed_memory()
        return flagged(result, gaussians, slide.signature)

    def _outputs(self, member: Member, index: int, progress: Progress) -> Outputs:
        slide = self.dataset.slides[index]
        (example,) = self._examples([index], member.view)
        bag = spread_bag(example, 0, self.protocol.settings.regions)
        networks = [self.protocol.bag_outputs(network, bag, progress) for network in member.networks]
        values = [np.stack(scale) for scale in zip(*networks, strict=True)]
        return member.placed(values, slide.grids[member.view], slide.shares[member.view][0])

    def _trained(self, progress: Progress) -> dict[str, Trained]:
        settings = self.protocol.settings
        learning = self.dataset.task.learning
        trained = {}
        for view, share in progress.parts(self.name, settings.recipe.views):
            train = self._examples(self.fold.train, view)
            if learning.can_learn(np.array([each.target for each in train])):
                name = self.name if view == "whole" else f"{self.name}, {view}"
                validation = self._examples(self.fold.validation, view)
                job = TrainingJob(name, learning, train, validation, self.checkpoints)
                trained[view] = self.protocol.train(job, self.dataset.tools.backbone, share)
        if not trained:
            views = ", and some none with ".join(settings.recipe.views)
            raise InputError(
                f"In {self.name}, some class has no training slide with {views}. "
                "Add patients, correct the masks, or use a method that sees all tissue."
            )
        return trained

    def _members(self, trained: dict[str, Trained]) -> list[Member]:
        weights = [1 / len(trained)] * len(trained)
        if self.protocol.settings.weights == "validation":
            weights = performance_weights(
                [each.accuracy for each in trained.values()], len(self.dataset.task.outputs)
            )
        pairs = zip(trained.items(), weights, strict=True)
        return [Member(view, weight, [each.networks], self.protocol) for (view, each), weight in pairs]

    def _examples(self, indices: Sequence[int] | np.ndarray, view: str) -> list[Example]:
        data = self.dataset
        return [
            Example(
                data.task.target(case),
                domain_of(case, self.protocol.settings),
                slide.inputs[view],
                patient_key(case),
                slide.shares[view],
                site,
            )
            for case, slide, site in ((data.cases[i], data.slides[i], self.sites[i]) for i in indices)
            if view in slide.inputs
        ]


def gaussians_of(dataset: Dataset, indices: Sequence[int]) -> dict[str, Gaussian]:
    indices = sorted(indices, key=lambda i: dataset.slides[i].blank.fingerprint)
    return fit_gaussians(
        [dataset.slides[i].signature for i in indices], [patient_key(dataset.cases[i]) for i in indices]
    )
