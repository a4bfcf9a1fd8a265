import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import InputError
from napari_msdamil.storage.cases.folder import CaseFolder
from napari_msdamil.storage.results.result import Result

RESULT = Result(slide="a.svs", fingerprint="../f", mpp=0.5, model="first", probabilities={"a": 0.9, "b": 0.1})
CASE = Case("a.svs", fingerprint=RESULT.fingerprint)


def change_review(folder, label, change):
    return CaseFolder(folder).change_review(replace(CASE, label=label), change)


def test_a_verdict_is_about_one_prediction_and_outlives_the_next(tmp_path):
    retrained = replace(RESULT, model="second")
    flipped = replace(RESULT, probabilities={"a": 0.1, "b": 0.9})
    review = change_review(tmp_path, "b", lambda each: each.with_verdict(RESULT, True))
    assert [review.verdict_on(each) for each in (RESULT, retrained, flipped)] == [True, None, None]
    change_review(tmp_path, "a", lambda each: each.with_verdict(retrained, False))
    review = CaseFolder(tmp_path).reviews["../f"]
    assert (review.verdict_on(RESULT), review.verdict_on(retrained), review.label) == (True, False, "b")
    assert review.with_verdict(RESULT, None).verdict_on(RESULT) is None


def test_two_windows_keep_each_other_s_work(tmp_path):
    def judge(index):
        result = replace(RESULT, model=str(index))
        change_review(tmp_path, None, lambda each: each.with_verdict(result, True))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(judge, range(20)))
    change_review(tmp_path, None, lambda each: each.with_note("necrosis", seen=""))
    change_review(tmp_path, None, lambda each: each.with_note("folded", seen=""))
    review = CaseFolder(tmp_path).review(CASE)
    assert (len(review.verdicts), review.note) == (20, "folded\nnecrosis")
    assert review.with_note("fine", seen=review.note).note == "fine"


@pytest.mark.parametrize(("change", "message"), [({"format": 99}, "version 99"), ({"note": 3}, "damaged")])
def test_a_newer_or_damaged_review_is_refused_and_left_alone(tmp_path, change, message):
    change_review(tmp_path, "a", lambda each: each)
    (path,) = (tmp_path / "reviews").glob("*.json")
    path.write_text(text := json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match=message):
        change_review(tmp_path, "a", lambda each: replace(each, note="new"))
    assert path.read_text() == text
