"""Training each fold's networks, scoring its test patients, and joining the folds into a model."""

import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from napari_msdamil.cohort.names import patient_key
from napari_msdamil.cohort.splits import Fold
from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import cache_folder
from napari_msdamil.core.keys import digest
from napari_msdamil.core.progress import Progress
from napari_msdamil.evaluation.confounding import site_warning
from napari_msdamil.evaluation.summary import held_out
from napari_msdamil.methods.bags import Example, spread_bag
from napari_msdamil.methods.ensemble import Member, performance_weights
from napari_msdamil.methods.familiarity import Spread, fit_spreads
from napari_msdamil.methods.loop import Run
from napari_msdamil.methods.scoring import bag_outputs
from napari_msdamil.methods.settings import Settings
from napari_msdamil.methods.stages import train_network
from napari_msdamil.storage.model import Model
from napari_msdamil.storage.result import Result
from napari_msdamil.workflows.answer import answer
from napari_msdamil.workflows.dataset import Dataset, domain_of


@dataclass(frozen=True, eq=False)
class FoldJob:
    """One fold's work. `checkpoints` is where training on pixels keeps its state."""

    name: str
    dataset: Dataset
    fold: Fold
    settings: Settings
    checkpoints: Path | None

    def run(self, progress: Progress) -> tuple[list[Member], dict[int, Result]]:
        """Return the fold's members, and the results of its test slides."""
        members = self._members(progress)
        spreads = _spreads(self.dataset, [*self.fold.train, *self.fold.validation])
        results = {}
        for index in self.fold.test.tolist():
            entry, outputs = self.dataset.entries[index], {}
            for member in members:
                for example in self._examples([index], member.view):
                    bag = spread_bag(example, 0, self.settings.regions)
                    outputs[member.view] = [
                        torch.stack([each]) for each in bag_outputs(member.networks[0], bag, progress)
                    ]
            if outputs:
                familiar = spreads, entry.signature
                results[index] = answer(
                    entry.blank, self.dataset.classes, members, outputs, entry.grids, familiar
                )
        return members, results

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


def fit(
    dataset: Dataset, folds: Sequence[Fold], settings: Settings, progress: Progress
) -> tuple[Model, dict[int, Result]]:
    """Return the model, and the out-of-fold result of each case that has one, by its index.

    `settings` may differ from the dataset's in whatever does not change its patches, such as the seed.
    """
    settings = settings.resolved()
    checkpoints = _checkpoints(dataset, folds, settings)
    kept: list[Member] = []
    results: dict[int, Result] = {}
    for number, share in progress.parts("Training", range(len(folds))):
        members, scored = FoldJob(f"fold {number + 1}", dataset, folds[number], settings, checkpoints).run(
            share
        )
        kept += members if settings.ensemble or not kept else []
        results |= scored
    if checkpoints:
        shutil.rmtree(checkpoints, ignore_errors=True)
    return _model(dataset, _joined(kept), results, settings), results


def _joined(members: list[Member]) -> list[Member]:
    """Merge the folds' members of each view."""
    total, joined = sum(member.weight for member in members), []
    for view in dict.fromkeys(member.view for member in members):
        own = [member for member in members if member.view == view]
        weight = sum(member.weight for member in own) / total
        joined.append(Member(view, weight, [m.networks[0].cpu() for m in own], [m.alphas[0] for m in own]))
    return joined


def _model(dataset: Dataset, members: list[Member], results: dict[int, Result], settings: Settings) -> Model:
    cases = [*dataset.cases, *(case for case, _ in dataset.failures)]
    probabilities = np.full((len(cases), len(dataset.classes)), np.nan)
    for index, result in results.items():
        probabilities[index] = list(result.probabilities.values())
    absent = set(settings.recipe.views) - {member.view for member in members}
    notes = [
        site_warning(dataset.cases),
        f"Slides without a label, left out: {dataset.unlabelled}." if dataset.unlabelled else None,
        *(f"There is no {view} member, since a class has no slides with {view}." for view in absent),
        "These patients come from the training cohort. To learn how the model does at another hospital, "
        "evaluate it by site or on an external cohort.",
    ]
    backbone, treatments = dataset.tools.backbone, [entry.treatment for entry in dataset.entries]
    return Model(
        classes=dataset.classes,
        members=members,
        settings=settings,
        encoder={"name": backbone.name, "hash": backbone.hash},
        spreads=_spreads(dataset, range(len(dataset.cases))),
        segmenter=dataset.tools.segmenter,
        held_out=held_out(cases, probabilities, dataset.classes, settings.seed, settings.positive),
        notes=[note for note in notes if note],
        treatment={name: dict(Counter(each[name] for each in treatments)) for name in treatments[0]},
        fingerprints=sorted(set(dataset.fingerprints)),
        failures=[why for _, why in dataset.failures],
    )


def _spreads(dataset: Dataset, indices: Sequence[int]) -> dict[str, Spread]:
    indices = sorted(indices, key=lambda i: dataset.entries[i].key)
    return fit_spreads(
        [dataset.entries[i].signature for i in indices], [patient_key(dataset.cases[i]) for i in indices]
    )


def _checkpoints(dataset: Dataset, folds: Sequence[Fold], settings: Settings) -> Path | None:
    """Return a folder named after everything that the run depends on."""
    if not settings.reads_pixels:
        return None
    slides = [
        (entry.key, case.label, domain_of(case, settings))
        for case, entry in zip(dataset.cases, dataset.entries, strict=True)
    ]
    parts = [part for fold in folds for part in (fold.train, fold.validation)]
    key = digest(replace(settings, device="auto"), dataset.tools.backbone.hash, slides, *parts)
    return cache_folder() / "checkpoints" / key
