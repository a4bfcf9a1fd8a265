import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import InputError
from napari_msdamil.storage.results.cases import record_cases, recorded_cases
from napari_msdamil.storage.results.result import Result, result_path
from napari_msdamil.storage.results.review import change_review, load_review, load_reviews

RESULT = Result(slide="a.svs", fingerprint="../f", mpp=0.5, model="first", probabilities={"a": 0.9, "b": 0.1})


def test_a_verdict_is_about_one_prediction_and_outlives_the_next(tmp_path):
    retrained = replace(RESULT, model="second")
    flipped = replace(RESULT, probabilities={"a": 0.1, "b": 0.9})
    review = change_review(tmp_path, RESULT, "b", lambda each: each.with_verdict(RESULT, True))
    assert [review.verdict_on(each) for each in (RESULT, retrained, flipped)] == [True, None, None]
    change_review(tmp_path, retrained, "a", lambda each: each.with_verdict(retrained, False))
    review = load_reviews(tmp_path)["../f"]
    assert (review.verdict_on(RESULT), review.verdict_on(retrained), review.label) == (True, False, "b")
    assert review.with_verdict(RESULT, None).verdict_on(RESULT) is None


def test_two_windows_keep_each_other_s_work(tmp_path):
    def judge(index):
        result = replace(RESULT, model=str(index))
        change_review(tmp_path, result, None, lambda each: each.with_verdict(result, True))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(judge, range(20)))
    change_review(tmp_path, RESULT, None, lambda each: each.with_note("necrosis", seen=""))
    change_review(tmp_path, RESULT, None, lambda each: each.with_note("folded", seen=""))
    review = load_review(tmp_path, RESULT)
    assert (len(review.verdicts), review.note) == (20, "folded\nnecrosis")
    assert review.with_note("fine", seen=review.note).note == "fine"


@pytest.mark.parametrize(("change", "message"), [({"format": 99}, "version 99"), ({"note": 3}, "damaged")])
def test_a_newer_or_damaged_review_is_refused_and_left_alone(tmp_path, change, message):
    change_review(tmp_path, RESULT, "a", lambda each: each)
    (path,) = (tmp_path / "reviews").glob("*.json")
    path.write_text(text := json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match=message):
        change_review(tmp_path, RESULT, "a", lambda each: replace(each, note="new"))
    assert path.read_text() == text


def test_recorded_cases_come_back_and_a_bare_slide_keeps_its_row(tmp_path):
    slide = tmp_path.resolve() / "ü.svs"
    case = Case(slide, "NA", "007", roi=tmp_path / "roi.json", ihc={"CD20": tmp_path / "cd20.svs"}, name="ü")
    record_cases(tmp_path / "out", [case])
    record_cases(tmp_path / "out", [Case(slide), Case(Path("other.svs"))])
    found = recorded_cases(tmp_path / "out")
    assert len(found) == 2 and found[result_path(tmp_path / "out", slide)] == case
