"""What a table means by its columns of survival times and events."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.columns import among, bare
from napari_msdamil.cohort.names import folded, patient_key
from napari_msdamil.cohort.values import DIFFERS, EVENTS, is_missing, number, read_event, read_label
from napari_msdamil.core.errors import InputError

DEATH_TIMES = ("days_to_death", "death_days_to")
FOLLOW_UP_TIMES = ("days_to_last_follow_up", "days_to_follow_up", "last_contact_days_to")
"""The GDC's and TCGA's names. Only the dead have the first kind of time."""
NO_EVENT = re.compile(
    r"(?<!un)(?<!not)(?<!non)censor(?:ship|ed)|cnsr|^(?:is)?(?:alive|living|survived)$|free$"
)
"""In such a column, yes or 1 means no event. MCAT and SurvPath write censorship, and CDISC writes CNSR."""
EITHER_WAY = re.compile(r"(?<!un)(?<!not)(?<!non)censor|^cens|cens$")
"""Under censor or cens, some tables mark the censored with 1 and others the event."""
ABOUT_EVENTS = re.compile(r"died|dead|death|deceased|status|event")
NUMBERS, ANSWERS = ("1", "0"), ("yes", "no", "y", "n", "true", "false")
MOST_GAP, LEAST_P = 0.1, 0.01
"""Missing times follow the event if their shares differ by more than this, and by more than chance."""


def may_mark_censoring(header: str) -> bool:
    return bool(NO_EVENT.search(bare(header)) or EITHER_WAY.search(bare(header)))


def may_have_events(cases: Sequence[Case]) -> bool:
    """Whether the cases have events, or a column whose name suggests them."""
    headers = set().union(*(case.columns for case in cases))
    return any(case.event is not None for case in cases) or any(
        may_mark_censoring(each) or ABOUT_EVENTS.search(bare(each)) for each in headers
    )


def event_in(header: str, text: str) -> bool | None:
    """Return whether a cell stands for the event. Words such as dead mean the same under any header.

    A header may explain its own numbers, as in status (1 = alive).
    """
    event = read_event(text)
    value = folded(read_label(text) or "")
    if value not in NUMBERS + ANSWERS:
        return event
    is_reversed = may_mark_censoring(header)
    for code, word in re.findall(r"\b([01]) ?[=:] ?([a-z]+)", folded(header)) if value in NUMBERS else ():
        if word not in ANSWERS and word in EVENTS:
            return EVENTS[word] == (code == value)
    if is_reversed and value in NUMBERS and not NO_EVENT.search(bare(header)):
        raise ValueError(
            "and tables differ in what that means. Rename the column: to event if 1 is the event, or to "
            "censored if 1 is censored"
        )
    return event != is_reversed


def with_follow_up(case: Case) -> Case:
    """Give a patient who has no time of death, because they are alive, that of their last follow-up."""
    header = case.roles.get("label", "")
    if case.corrected or not among(DEATH_TIMES, [header]) or not is_missing(case.columns.get(header, "")):
        return case
    cells = (case.columns[each] for each in among(FOLLOW_UP_TIMES, case.columns))
    return replace(case, label=latest(DIFFERS.join(cells)) if case.event is False else None)


def latest(times: str) -> str | None:
    """Return the longest of the times in a cell that was merged from several rows."""
    known = {time: text for text in times.split(DIFFERS) if (time := number(text)) is not None}
    return read_label(known[max(known)]) if known else None


def meaning(cases: Sequence[Case], role: str) -> str:
    """Return, to follow the name of a field's column, how its values were taken."""
    cells = [(case, case.columns.get(case.roles.get(role, ""), "")) for case in cases if case.roles.get(role)]
    if role == "label":
        filled = (case for case, text in cells if case.label and is_missing(text) and case.event is False)
        has_follow_up = any(among(DEATH_TIMES, [case.roles[role]]) for case in filled)
        return " (for the living, the last follow-up)" * has_follow_up
    if role != "event":
        return ""
    parts = [
        f"{' or '.join(values)} is {name}"
        for event, name in ((True, "the event"), (False, "censored"))
        if (values := sorted({read_label(text) or "" for case, text in cells if case.event is event}))
    ]
    return f" ({', '.join(parts)})" if parts else ""


def refuse_informative_gaps(cases: Sequence[Case]) -> None:
    """Raise if leaving out the patients who lack a time or an event would bias the model."""
    from scipy.stats import fisher_exact

    patients = {(patient_key(case), case.event, case.label is not None) for case in cases}
    counts = Counter((event, has_time) for _, event, has_time in patients)
    if counts[None, True] and counts[True, True] and not counts[False, True] + counts[False, False]:
        raise InputError(
            f"No patient is censored, and {counts[None, True]:,} have a time but no event, so the model "
            "would learn from the events alone. Write 0 in the event's column for each patient who had none."
        )
    lacking = [counts[event, False] for event in (True, False)]
    having = [counts[event, True] for event in (True, False)]
    totals = [one + other for one, other in zip(lacking, having, strict=True)]
    if not (all(totals) and any(having)):
        return
    gap = abs(lacking[0] / totals[0] - lacking[1] / totals[1])
    if not all(having) or (gap > MOST_GAP and fisher_exact([lacking, having]).pvalue < LEAST_P):
        raise InputError(
            f"The time is missing for {lacking[0]:,} of {totals[0]:,} patients with the event, and for "
            f"{lacking[1]:,} of {totals[1]:,} who are censored. Leaving them out would bias the model. "
            "Give each a time: that of the event, or else that of the last follow-up."
        )
