"""Training again on the folds of an earlier model, so that a change comes from the corrections alone."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.roles import NO_COLUMN
from napari_msdamil.cohort.splits import TRAIN, owners


def with_earlier_folds(cases: Sequence[Case], records: Sequence[Mapping[str, Any] | None]) -> list[Case]:
    """Give each case the split in which its patient was. `records` has each case's item of `Model.training`.

    A new patient keeps the table's split if that is one of them. Otherwise they join the smallest fold, or
    the training set of a fixed split.
    """
    patients = owners(cases)
    splits = {
        patient: record.get("split") or str(record["fold"] + 1)
        for patient, record in zip(patients, records, strict=True)
        if record and ("split" in record or record["probabilities"])  # a slide that only adapted it had none
    }
    sizes = Counter(splits.values())
    if len(sizes) < 2:
        return list(cases)
    for patient, case in sorted(zip(patients, cases, strict=True), key=lambda pair: pair[0]):
        if patient not in splits and case.label is not None:
            smallest = TRAIN if TRAIN in sizes else min(sorted(sizes), key=sizes.__getitem__)
            splits[patient] = case.split if case.split and case.split in sizes else smallest
            sizes[splits[patient]] += 1
    return [
        replace(case, split=splits.get(patient), roles={**case.roles, "split": NO_COLUMN})
        for patient, case in zip(patients, cases, strict=True)
    ]
