import json
import shutil

import numpy as np
import pytest
from results import small_result
from toys import toy_slide

from napari_msdamil.core.errors import InputError
from napari_msdamil.core.maps import Map
from napari_msdamil.exports.hot_spots import hot_spots
from napari_msdamil.slides.slide import open_slide
from napari_msdamil.storage.results.result import load_result, load_scores


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("result")
    slide = open_slide(toy_slide(folder / "s.tif", 0))
    result = small_result(slide, mask=Map(np.uint8([[2, 1]]), 224), out_of_fold=True, damaged=3)
    result.save(folder / "r.zarr")
    return result, folder / "r.zarr"


def test_a_result_comes_back_whole_and_its_scores_without_any_array(saved, tmp_path):
    result, folder = saved
    np.testing.assert_array_equal(load_result(folder).evidence()[0.5].values, result.evidence()[0.5].values)
    shutil.copy(folder / "zarr.json", tmp_path)
    scores = load_scores(tmp_path)
    assert (scores.probabilities, scores.out_of_fold, scores.damaged) == (result.probabilities, True, 3)


def test_any_missing_or_changed_chunk_is_an_error(saved, tmp_path):
    folder = shutil.copytree(saved[1], tmp_path / "r.zarr")
    chunks = [each for each in folder.glob("*/c/**/*") if each.is_file()]
    assert len(chunks) == 9
    for chunk in chunks:
        sound = chunk.read_bytes()
        for spoil in (
            chunk.unlink,
            lambda c=chunk, b=sound: c.write_bytes(b[:-5] + bytes([b[-5] ^ 1]) + b[-4:]),
        ):
            spoil()
            with pytest.raises(InputError, match=r"r\.zarr: the result is damaged"):
                load_result(folder)
        chunk.write_bytes(sound)


@pytest.mark.parametrize(
    "change", [{"notes": [1]}, {"mpp": -1}, {"probabilities": {"a": float("nan")}}, {"slide": None}]
)
def test_senseless_facts_are_refused(saved, tmp_path, change):
    facts = json.loads((saved[1] / "zarr.json").read_text())
    facts["attributes"]["msdamil"] |= change
    (tmp_path / "zarr.json").write_text(json.dumps(facts))
    with pytest.raises(InputError, match="damaged"):
        load_scores(tmp_path)


def test_hot_spots_come_in_order_and_never_overlap(saved):
    first, *rest = hot_spots(saved[0], 20)
    assert (first.place.centre, first.caption) == ((168, 392), "#1 · 20x · 1.5 for <b>$bad$ · tumor")
    assert (first.attention, first.evidence) == pytest.approx((0.5, 3))
    assert [spot.place.scale for spot in rest] == [0.5] * 7
