"""Whether an answer is held out: its networks saw neither its case nor, by today's IDs, its patient."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.names import patient_key
from napari_msdamil.storage.cases.records import Record
from napari_msdamil.storage.results.result import Result

OUT_OF_FOLD = "The model was trained on this patient, so this is the answer of fold {}, which never saw them."
STORED = (
    "The model was trained on this patient. The probabilities are those that fold {} gave in training, "
    "but the maps come from the networks that were kept, which have seen the patient."
)
SEEN = "The model was trained on this patient, so the score says nothing about new patients."
NAMES_FOLD = re.compile(
    "|".join(re.escape(each).replace(r"\{\}", r"(\d+)") for each in (OUT_OF_FOLD, STORED))
)
"""Results of every format say by one of these notes which fold answered."""


class TrainingFolds:
    """How a folder's cases stand to a model, given `Model.training`.

    `items` has the training record of each case that has one, by its key, and `folds` has by `patient_key`
    the folds that held out any of a patient's slides. `unplaced` are the training slides that are no case.
    """

    def __init__(self, training: Mapping[str, Mapping[str, Any]], records: Iterable[Record]) -> None:
        slides = {mark: slide for slide, item in training.items() for mark in marks_of(slide, item)}
        self.items: dict[str, Mapping[str, Any]] = {}
        self.folds: dict[str, set[int]] = defaultdict(set)
        self.unplaced = set(training)
        self._own: dict[str, set[int]] = defaultdict(set)
        for record in records:
            for slide in sorted(slides[mark] for mark in record.identities if mark in slides):
                self.items[record.case.key] = training[slide]
                self._own[record.case.key].add(training[slide]["fold"])
                self.folds[patient_key(record.case)].add(training[slide]["fold"])
                self.unplaced.discard(slide)

    def folds_of(self, case: Case) -> set[int]:
        """With none, the patient is new. With several, every fold has seen them."""
        return self.folds.get(patient_key(case), set()) | self._own.get(case.key, set())

    @cached_property
    def split_patients(self) -> int:
        """How many patients, by today's IDs, were on both sides of a split."""
        return sum(len(folds) > 1 for folds in self.folds.values())

    def checked(self, result: Result, case: Case) -> Result:
        """Return a stored result as it stands now, since patient IDs may have been corrected after it.

        If the folds share patients, the model's own figures are not held out either.
        """
        folds = self.folds_of(case)
        result = replace(result, held_out={}) if self.split_patients else result
        return seen(result) if folds and folds != {fold_of(result)} else result

    def may_have_seen(self, result: Result) -> bool:
        """Whether the slide could be an unplaced one: a file of features cannot be told from an image."""
        return any(len(slide) != len(result.fingerprint) for slide in self.unplaced)


def marks_of(slide: str, item: Mapping[str, Any]) -> list[str]:
    """Return all by which an item of `Model.training` knows its case."""
    return [slide, *item.get("known_as", ())]


def fold_of(result: Result) -> int | None:
    """Return the fold, from 0, that gave an out-of-fold result."""
    named = filter(None, map(NAMES_FOLD.fullmatch, result.notes if result.out_of_fold else ()))
    return next((int(each[1] or each[2]) - 1 for each in named), None)


def seen(result: Result) -> Result:
    """Flag the answer of networks that were trained on the slide's patient."""
    if result.trained_on:
        return result
    notes = [note for note in result.notes if not NAMES_FOLD.fullmatch(note)]
    return replace(result, trained_on=True, out_of_fold=False, notes=[*notes, SEEN])
