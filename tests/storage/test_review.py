import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import InputError
from napari_msdamil.storage.cases.folder import CaseFolder
from napari_msdamil.storage.results.entry import unscored_entries
from napari_msdamil.storage.results.result import Result

RESULT = Result(slide="a.svs", fingerprint="f", mpp=0.5, model="first", probabilities={"a": 0.9, "b": 0.1})


@pytest.fixture
def case(tmp_path):
    return CaseFolder(tmp_path).add([Case(tmp_path / "a.svs", "b")])[0]


@pytest.fixture
def say(tmp_path, case):
    """Change a review from a window of its own."""
    return lambda change, reader="": CaseFolder(tmp_path).change_review(case, change, reader)


def labelled(label, **more):
    return lambda review: replace(review, corrected=label, **more)


def entry_in(folder):
    return unscored_entries(CaseFolder(folder))[0]


def test_a_verdict_is_about_one_prediction_and_outlives_the_next(say):
    retrained = replace(RESULT, model="second")
    flipped = replace(RESULT, probabilities={"a": 0.1, "b": 0.9})
    review = say(lambda each: each.with_verdict(RESULT, True))
    assert [review.verdict_on(each) for each in (RESULT, retrained, flipped)] == [True, None, None]
    review = say(lambda each: each.with_verdict(retrained, False))
    assert (review.verdict_on(RESULT), review.verdict_on(retrained), review.label) == (True, False, "b")
    assert say(lambda each: each.with_verdict(RESULT, None)).verdict_on(RESULT) is None


def test_two_windows_of_one_reader_keep_each_other_s_work(say):
    def judge(index):
        say(lambda each: each.with_verdict(replace(RESULT, model=str(index)), True))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(judge, range(20)))
    say(lambda each: each.with_note("necrosis", seen=""))
    review = say(lambda each: each.with_note("folded", seen=""))
    assert (len(review.verdicts), review.note) == (20, "folded\nnecrosis")
    assert review.with_note("fine", seen=review.note).note == "fine"


def test_each_reader_has_their_own_verdict_label_and_note(say, case, tmp_path):
    for reader, label in (("AB", "a"), ("CD", "c")):
        say(
            lambda each, label=label: replace(each.with_verdict(RESULT, True), corrected=label, note=label),
            reader,
        )
    entry = replace(entry_in(tmp_path), result=RESULT)
    assert (entry.verdicts, entry.opinions) == ({"AB": True, "CD": True}, {"AB": "a", "CD": "c"})
    assert (entry.notes, entry.label, entry.is_disputed, entry.settled) == ("AB: a\nCD: c", "a", True, False)
    CaseFolder(tmp_path).set_final_label(case, "c")
    entry = entry_in(tmp_path)
    assert (entry.label, entry.settled, entry.opinions["AB"]) == ("c", True, "a")
    say(labelled(None), "AB")
    assert (entry_in(tmp_path).label, entry_in(tmp_path).is_disputed) == ("c", False)
    say(labelled(None), "CD")
    assert entry_in(tmp_path).label == "b"


def test_a_blind_label_corrects_nothing_and_is_listed_if_it_differs(say, tmp_path):
    say(labelled("a", blind=True), "AB")
    entry = entry_in(tmp_path)
    assert (entry.label, entry.review.corrected, entry.review.blind, entry.is_disputed) == (
        "b",
        "a",
        True,
        True,
    )
    assert CaseFolder(tmp_path).corrected_cases[0].label == "b"


@pytest.mark.parametrize(("change", "message"), [({"format": 99}, "version 99"), ({"cases": 3}, "damaged")])
def test_a_newer_or_damaged_file_is_named_and_left_alone(say, tmp_path, change, message):
    say(labelled("a"))
    (path,) = (tmp_path / "reviews").glob("*.json")
    path.write_text(text := json.dumps(json.loads(path.read_text()) | change) + "\n")
    with pytest.raises(InputError, match=f"{path.name}.*{message}"):
        say(labelled("c"))
    assert path.read_text() == text
