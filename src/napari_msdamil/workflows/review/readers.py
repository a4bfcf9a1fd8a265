"""How well the readers of a study agree, with each other and with a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from napari_msdamil.cohort.names import folded, patient_key
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.progress import Progress
from napari_msdamil.evaluation.metrics.kappa import kappa
from napari_msdamil.storage.layout import is_study
from napari_msdamil.storage.results.entry import VERDICTS, Entry, unscored_entries
from napari_msdamil.storage.results.folder import ResultsFolder
from napari_msdamil.storage.results.review import UNNAMED
from napari_msdamil.storage.study import open_study

MODEL = "the model"
PAIR_COLUMNS = ["reader", "other", "slides", "patients", "blind", "agreed", "kappa", "low", "high"]
NO_PAIRS = "No slide has been labelled by two readers, or by a reader and the model."


@dataclass(frozen=True, eq=False)
class ReaderComparison:
    """`pairs` has Cohen's kappa, with its 95% interval, for each two readers and for each with the model.

    Of the `slides` that both have labelled, `blind` were read blind and on `agreed` they gave the same label.
    `disputed` are the cases on which readers differ, those that are not settled first.
    """

    pairs: pd.DataFrame
    disputed: list[Entry]
    readers: list[str]
    notes: list[str]

    def table(self) -> pd.DataFrame:
        """Return `pairs` as text."""
        rows = [
            (
                f"{each['reader']} and {each['other']}",
                *(f"{each[name]:,}" for name in ("slides", "blind", "agreed")),
                _with_interval(each["kappa"], each["low"], each["high"]),
            )
            for each in self.pairs.to_dict("records")
        ]
        return pd.DataFrame(
            rows, columns=["Between", "Slides", "Read blind", "Agreed", "Kappa (95% interval)"]
        )

    def disagreements(self) -> pd.DataFrame:
        """Return a row for each of `disputed`: its given label, each reader's, and any final one."""
        rows = [
            (
                *(each.case.name, each.case.label),
                *(_said(each, reader) for reader in self.readers),
                each.label if each.settled else None,
            )
            for each in self.disputed
        ]
        names = [reader or UNNAMED for reader in self.readers]
        return pd.DataFrame(rows, columns=["slide", "label", *names, "final label"])

    def summary(self) -> str:
        parts = [self.table().to_string(index=False) if len(self.pairs) else NO_PAIRS, *self.notes]
        if self.disputed:
            parts.append("Disagreements:\n" + self.disagreements().fillna("").to_string(index=False))
        return "\n\n".join(parts)


def compare_readers(
    study: PathLike, model: str | None = None, *, progress: Progress | None = None
) -> ReaderComparison:
    """Return Cohen's kappa between the readers and against a model, and the cases on which readers differ.

    Args:
        study: A study, or a folder of results.
        model: The name of one of the study's models; by default the newest.
        progress: Is told how far the work is, and can cancel it.
    """
    if not is_study(study):
        return compared(ResultsFolder(study).entries(progress))
    opened = open_study(study)
    name = model or next(reversed(opened.result_names), None)
    return compared(opened.results(name).entries(progress) if name else unscored_entries(opened))


def compared(entries: Sequence[Entry]) -> ReaderComparison:
    read = [each for each in entries if each.reviews]
    readers = sorted({review.reviewer for each in read for review in each.reviews})
    labels = {
        reader: {at: each.opinions[reader] for at, each in enumerate(read) if reader in each.opinions}
        for reader in readers
    }
    results = {at: result for at, each in enumerate(read) if (result := each.result) and result.task.classes}
    answers = {at: str(result.prediction) for at, result in results.items() if not result.trained_on}
    rows = [_pair(read, one, labels[one], other, labels[other]) for one, other in combinations(readers, 2)]
    rows += [_pair(read, reader, labels[reader], None, answers) for reader in readers]
    notes = []
    if seen := len(results) - len(answers):
        notes.append(f"Left out of the model's rows, as it was trained on their patients: {seen:,} slides.")
    if any(row["blind"] < row["slides"] for row in rows if row):
        notes.append("Readers who see the model or each other tend to agree more than those who read blind.")
    disputed = sorted((each for each in read if each.is_disputed), key=lambda each: each.settled)
    return ReaderComparison(pd.DataFrame(filter(None, rows), columns=PAIR_COLUMNS), disputed, readers, notes)


def _pair(
    read: Sequence[Entry], one: str, first: Mapping[int, str], other: str | None, second: Mapping[int, str]
) -> dict[str, Any] | None:
    """`other` is None for the model."""
    if not (both := sorted(first.keys() & second.keys())):
        return None
    labels = np.array([(folded(first[at]), folded(second[at])) for at in both])
    patients = [patient_key(read[at].case) for at in both]
    humans = [one] if other is None else [one, other]
    value, low, high = kappa(labels[:, 0], labels[:, 1], patients)
    return {
        "reader": one or UNNAMED,
        "other": MODEL if other is None else other or UNNAMED,
        "slides": len(both),
        "patients": len(set(patients)),
        "blind": sum(all(read[at].review_by(each).blind for each in humans) for at in both),
        "agreed": int((labels[:, 0] == labels[:, 1]).sum()),
        "kappa": value,
        "low": low,
        "high": high,
    }


def _with_interval(value: float, low: float, high: float) -> str:
    return "not defined" if np.isnan(value) else f"{value:.2f} ({low:.2f} to {high:.2f})"


def _said(entry: Entry, reader: str) -> str | None:
    """With more than two classes, or with a number, a verdict may imply no label."""
    return entry.opinions.get(reader) or VERDICTS[entry.verdicts.get(reader)]
