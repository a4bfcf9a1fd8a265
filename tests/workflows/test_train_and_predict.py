import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from toys import toy_pixels, toy_slide

import napari_msdamil as msd
from napari_msdamil.cohort.splits import patient_folds
from napari_msdamil.core.errors import Cancelled
from napari_msdamil.core.progress import Epoch
from napari_msdamil.slides.writer import write_slide
from napari_msdamil.workflows.sources.pixels import PixelSource
from napari_msdamil.workflows.survey import survey
from napari_msdamil.workflows.train.dataset import prepare
from napari_msdamil.workflows.train.estimate import estimate
from napari_msdamil.workflows.train.fit import fit


@pytest.fixture
def quick(tiny_encoder):
    return msd.Settings(encoder=tiny_encoder, folds=3, epochs=2, augment=0, normalise=False)


@pytest.fixture
def dotted(tmp_path):
    return toy_slide(tmp_path / "new.tiff", 99, dotted=True)


def test_an_unseen_slide_is_classified_and_all_its_tissue_has_attention(toy_model, dotted):
    result = msd.predict(toy_model, dotted)
    assert toy_model.held_out["auc"]["value"] == 1 and toy_model.held_out["patients"] == 12
    assert result.prediction == "dotted" and not result.trained_on
    assert sum(result.probabilities.values()) == pytest.approx(1) == sum(result.shares.values())
    fine, coarse = result.attention[0.5], result.attention[1.0]
    assert (fine.cell, coarse.cell) == (112, 224)
    assert np.isfinite(fine.values).tolist() == [[True] * 4 + [False] * 2] * 4
    assert np.isfinite(coarse.values).tolist() == [[True, True, False]] * 2
    assert fine.values[:2, :2].min() > np.nanmax(fine.values[2:])


def test_a_training_slide_is_marked_under_any_name(toy_model, toy_cohort, tmp_path):
    (tmp_path / "renamed.tiff").write_bytes(toy_cohort[0].slide.read_bytes())
    assert msd.predict(toy_model, tmp_path / "renamed.tiff").trained_on


def test_the_answer_does_not_depend_on_the_camera_or_the_cache(toy_model, dotted, monkeypatch, tmp_path):
    watched = msd.predict(toy_model, dotted, focus=lambda: (336, 0, 448, 448), device="cpu")
    cached = msd.predict(toy_model, dotted, device="cpu")
    monkeypatch.setenv("MSDAMIL_CACHE", str(tmp_path / "empty"))
    monkeypatch.setattr(toy_model, "encoder_source", toy_model.settings.encoder)
    for other in (cached, msd.predict(toy_model, dotted, device="cpu")):
        assert other.probabilities == watched.probabilities
        np.testing.assert_array_equal(other.attention[0.5].values, watched.attention[0.5].values)


def test_the_seed_decides_the_model_and_the_order_of_rows_does_not(toy_cohort, quick):
    first, again = msd.train(toy_cohort, quick, augment=1), msd.train(toy_cohort[::-1], quick, augment=1)
    assert (
        first.fingerprint == again.fingerprint != msd.train(toy_cohort, quick, augment=1, seed=1).fingerprint
    )


def test_test_patients_choose_nothing(toy_cohort, quick):
    dataset = prepare(toy_cohort, quick, msd.Progress())
    fold = patient_folds(dataset.cases, 3, 0)[0]
    other = {"plain": "dotted", "dotted": "plain"}
    flipped = [replace(c, label=other[c.label]) if i in fold.test else c for i, c in enumerate(dataset.cases)]
    settings = replace(quick, alpha=(0.1, 1))
    runs = [
        fit(each, [fold], settings, msd.Progress())[1] for each in (dataset, replace(dataset, cases=flipped))
    ]
    assert [each.probabilities for each in runs[0].values()] == [
        each.probabilities for each in runs[1].values()
    ]


@pytest.mark.parametrize("method", ["da-mil", "attention-mil", "patch"])
def test_single_scale_methods_take_the_first_scale(toy_cohort, quick, dotted, method):
    result = msd.predict(msd.train(toy_cohort, quick, method=method, scales="10x,20x", epochs=6), dotted)
    assert list(result.attention) == [1.0] and result.prediction == "dotted"


def test_three_scales_three_unequal_classes(toy_cohort, quick, tmp_path):
    grain = np.random.default_rng(0).integers(-25, 25, (3, 112, 112, 1)).repeat(4, 1).repeat(4, 2)
    blue = np.add(grain, (120, 120, 220)).astype(np.uint8)  # without detail it would be ink
    rare = [msd.Case(write_slide(tmp_path / f"{i}.tiff", blue[i], 0.5), "blue", f"rare{i}") for i in range(3)]
    model = msd.train([*toy_cohort, *rare], quick, scales=(0.5, 1, 2), epochs=5)
    assert model.held_out["confusion"] == [[3, 0, 0], [0, 6, 0], [0, 0, 6]]
    assert list(msd.predict(model, rare[0].slide).attention) == [0.5, 1, 2]


def test_patients_are_asked_for_and_a_telling_site_is_reported(toy_cohort, quick):
    nameless = [replace(case, patient=None, site=f"clinic of {case.label}") for case in toy_cohort]
    with pytest.raises(msd.InputError, match="--one-slide-per-patient"):
        msd.train(nameless, quick)
    model = msd.train(nameless, quick, one_slide_per_patient=True)
    assert "site alone predicts" in model.summary().lower()


def test_a_blank_slide_is_counted_beside_the_figures(toy_cohort, quick, tmp_path):
    blank = write_slide(tmp_path / "blank.tiff", np.full((512, 512, 3), 240, np.uint8), 0.5)
    model = msd.train([*toy_cohort, msd.Case(blank, "plain", "x"), msd.Case(blank, None)], quick)
    assert model.held_out["unscored"] == {"dotted": 0, "plain": 1}
    assert model.failures == [f"{blank}: no tissue was found."]
    model.save(tmp_path / "model")
    assert "blank" not in (tmp_path / "model" / "model.json").read_text()


def test_a_slide_too_coarse_for_the_model_is_refused(toy_model, dotted):
    with pytest.raises(msd.InputError, match=r"too coarse.*such as 2,4"):
        msd.predict(toy_model, dotted, mpp=2)


def test_regions_limit_the_score_and_the_result_says_so(toy_model, dotted):
    result = msd.predict(toy_model, dotted, regions=msd.Map(np.ones((1, 2), bool), 224, (224, 0)))
    assert result.prediction == "plain"
    assert np.isfinite(result.attention[0.5].values).sum(axis=1).tolist() == [0, 0, 4, 4]
    assert "scored on drawn regions, but the model was trained on all tissue" in result.notes[0]


def test_cancel_stops_training(toy_cohort, quick):
    progress = msd.Progress(lambda event: isinstance(event, Epoch) and progress.cancel())
    with pytest.raises(Cancelled):
        msd.train(toy_cohort, quick, progress=progress)


def test_the_estimate_counts_only_what_is_not_cached(dotted, quick):
    cases = [msd.Case(dotted, "dotted")]
    assert estimate(cases, quick).bytes == (16 + 4) * 96 * 2
    assert msd.embed(cases, quick) == [20]
    assert estimate(cases, quick).bytes == 0


def test_a_saved_model_gives_the_same_answer_and_names_nobody(toy_model, toy_cohort, dotted, tmp_path):
    toy_model.save(tmp_path / "model")
    loaded = msd.load_model(tmp_path / "model")
    assert msd.predict(loaded, dotted).probabilities == msd.predict(toy_model, dotted).probabilities
    assert loaded.summary() == toy_model.summary()
    stored = b"".join(path.read_bytes() for path in (tmp_path / "model").iterdir())
    for private in (b"patient1", b".tiff", bytes(tmp_path.parent)):
        assert private not in stored
    with pytest.raises(msd.InputError, match="already exists"):
        toy_model.save(tmp_path / "model")
    with pytest.raises(msd.InputError, match="something other than a model"):
        toy_model.save(tmp_path, overwrite=True)


@pytest.mark.parametrize(
    ("change", "words"), [({"format": 9}, "format version 9"), ({"classes": ["plain", "dotted"]}, "damaged")]
)
def test_a_newer_or_altered_model_is_refused(toy_model, tmp_path, change, words):
    toy_model.save(tmp_path / "model")
    path = tmp_path / "model" / "model.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | change))
    with pytest.raises(msd.InputError, match=words):
        msd.load_model(tmp_path / "model")


def test_a_result_reads_back_whole(toy_model, dotted, tmp_path):
    result = msd.predict(toy_model, dotted, mask=msd.Map(np.array([[1, 2]], np.uint8), 8, (4, 2)))
    result.save(tmp_path / "a.zarr")
    loaded = msd.load_result(tmp_path / "a.zarr")
    assert loaded.probabilities == result.probabilities == loaded.members["whole"].probabilities
    np.testing.assert_array_equal(loaded.attention[1.0].values, result.attention[1.0].values)
    assert (loaded.mask.values.tolist(), loaded.mask.cell, loaded.mask.origin) == ([[1, 2]], 8, (4, 2))


def test_familiarity_is_judged_on_patches_with_little_glass(tmp_path):
    pixels = np.pad(toy_pixels(0), ((100, 124), (100, 124), (0, 0)), constant_values=244)
    slide = msd.open_slide(write_slide(tmp_path / "moved.tiff", pixels, 0.5))
    found = survey(PixelSource(slide), None, None, msd.Settings().resolved(), None, msd.Progress())
    assert len(found.overview) == 25
    assert found.overview.grid.cells[found.typical].tolist() == [[y, x] for y in (1, 2, 3) for x in (1, 2, 3)]


def test_slides_that_lie_elsewhere_give_the_same_model(toy_cohort, tiny_encoder, tmp_path):
    copies = [replace(case, slide=Path(shutil.copy(case.slide, tmp_path))) for case in toy_cohort[:6]]
    here, there = (
        msd.train(cases, encoder=tiny_encoder, folds=2, augment=0) for cases in (toy_cohort[:6], copies)
    )
    assert here.fingerprint == there.fingerprint
