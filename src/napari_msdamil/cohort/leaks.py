"""Refusals of cohorts in which a model would be tested on what it was trained on."""

from collections.abc import Callable, Sequence

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.names import look_alike, patient_key
from napari_msdamil.core.errors import InputError, listed


def refuse_unknown_patients(cases: Sequence[Case]) -> None:
    if nameless := [case.name for case in cases if case.label is not None and not case.patient]:
        heading = (
            "Held-out figures need each slide's patient. Fill the column patient, or confirm that each "
            "patient has one slide (--one-slide-per-patient). These slides have no patient:"
        )
        raise InputError(listed(heading, nameless))


def similar_ids_note(cases: Sequence[Case]) -> str | None:
    heading = (
        "These patient IDs differ only in spaces or dashes, so each pair is kept on one side of every "
        "split. If a pair is one person, write the ID in one way:"
    )
    pairs = [f"{one.patient} and {other.patient}" for one, other in look_alike(cases)]
    return listed(heading, pairs) if pairs else None


def refuse_two_sides(cases: Sequence[Case], side: Callable[[Case], str | None], heading: str) -> None:
    """Raise if a patient's slides, or those of two IDs that look alike, differ in their `side`."""
    first = {patient_key(case): case for case in reversed(cases)}
    pairs = [(first[patient_key(case)], case) for case in cases] + look_alike(cases)
    problems = {
        f"patient {' or '.join(dict.fromkeys((one.patient or '', other.patient or '')))}: "
        f"{side(one)} and {side(other)}"
        for one, other in pairs
        if side(one) != side(other)
    }
    if problems:
        raise InputError(listed(heading, sorted(problems)))


def refuse_copies(cases: Sequence[Case], fingerprints: Sequence[str]) -> None:
    """Raise if two files with the same content are given to different patients or labels."""
    first: dict[str, Case] = {}
    problems = []
    for case, fingerprint in zip(cases, fingerprints, strict=True):
        other = first.setdefault(fingerprint, case)
        if (patient_key(other), other.label) != (patient_key(case), case.label):
            problems.append(f"{other.name} and {case.name}")
    if problems:
        heading = "These slides are identical, but have different patients or labels. Keep one of each pair:"
        raise InputError(listed(heading, problems))


def refuse_shared_patients(
    internal: Sequence[Case], external: Sequence[Case], first: str = "the cohort"
) -> None:
    known = {patient_key(case) for case in internal}
    shared = {case.patient for case in external if case.patient and patient_key(case) in known}
    for one, other in look_alike([*internal, *external]):
        if (patient_key(one) in known) != (patient_key(other) in known):
            shared.add(f"{one.patient} and {other.patient}")
    if shared:
        heading = (
            f"These patients are in both {first} and the external cohort. Remove them from one or, "
            "if they are different people, give them different IDs:"
        )
        raise InputError(listed(heading, sorted(shared)))


def refuse_shared_slides(internal: dict[str, Case], external: dict[str, Case]) -> None:
    """Raise if the two cohorts, each by its slides' fingerprints, have a slide in common."""
    if shared := [
        f"{internal[each].name} and {case.name}" for each, case in external.items() if each in internal
    ]:
        heading = "These slides of the cohort and the external cohort are identical. Remove them from one:"
        raise InputError(listed(heading, shared))
