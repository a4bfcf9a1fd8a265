"""Drafts, and that no patch is encoded twice on the way from a draft to a reviewed slide."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from toys import toy_pixels

import napari_msdamil as msd
from napari_msdamil.cohort.table import write_cohort
from napari_msdamil.core.errors import Cancelled
from napari_msdamil.core.progress import Note, Step
from napari_msdamil.exports.wording import warnings_of
from napari_msdamil.slides.writer import write_slide
from napari_msdamil.workflows.train.estimate import estimate


@pytest.fixture
def quick(tiny_encoder):
    return msd.Settings(encoder=tiny_encoder, folds=3, epochs=1)


@pytest.fixture
def six(toy_cohort):
    return toy_cohort[:6]


def test_the_model_after_a_draft_is_the_one_without(six, quick, encoded, small_drafts, tmp_path, monkeypatch):
    drafts = []
    assert estimate(six, quick).draft_seconds > 0
    model = msd.train(six, quick, on_draft=lambda draft: drafts.append((draft, len(encoded))))
    ((draft, at_draft),) = drafts
    assert at_draft == 6 * (3 + 1) and len(encoded) == len(set(encoded)) == 6 * 2 * (16 + 4)
    assert draft.settings.draft and draft.held_out["patients"] == 6 and "draft" not in model.summary()
    assert msd.train(six, quick, draft=True).fingerprint == draft.fingerprint != model.fingerprint
    assert estimate(six, quick).draft_seconds is None

    monkeypatch.setenv("MSDAMIL_CACHE", str(tmp_path / "another cache"))
    plain = msd.train(six, quick)
    assert (plain.fingerprint, plain.summary()) == (model.fingerprint, model.summary())


def test_small_slides_get_the_full_model_at_no_further_cost(six, quick, encoded):
    quick = replace(quick, scales="1.0")
    events = []
    progress = msd.Progress(events.append)
    drafts = []
    model = msd.train(six, quick, on_draft=drafts.append, progress=progress)
    assert not drafts and not any(isinstance(each, Step) and "Draft" in each.stage for each in events)
    asked = msd.train(six, quick, draft=True, progress=progress)
    assert asked.fingerprint == model.fingerprint and not asked.settings.draft
    assert any(isinstance(each, Note) and "this is the full model" in each.text for each in events)
    assert len(encoded) == 6 * 2 * 4


def test_a_draft_leaves_out_a_slide_that_cannot_be_read(six, quick, small_drafts, tmp_path):
    (broken := tmp_path / "broken.tif").write_bytes(b"no slide")
    draft = msd.train([*six, msd.Case(broken, "plain", "x")], quick, draft=True)
    assert draft.settings.draft and draft.held_out["unscored"] == {"dotted": 0, "plain": 1}
    assert [reason.startswith(str(broken)) for reason in draft.failures] == [True]


def test_a_draft_is_marked_in_all_that_comes_of_it(six, quick, encoded, small_drafts, tmp_path, run):
    write_cohort(six, table := tmp_path / "cohort.csv")
    options = "--encoder", quick.encoder, "--folds", 3, "--epochs", 1, "--out"
    status, printed = run("train", table, "--draft", *options, tmp_path / "draft")
    assert status == 0 and "ms-da-mil draft (fast)" in printed and "on 3 patches of each slide" in printed
    assert len(encoded) == 6 * 4

    slide = six[0].slide
    assert ", draft\n" in run("predict", tmp_path / "draft", slide, "--out", tmp_path / "out")[1]
    assert len(encoded) == len(set(encoded)) == 5 * 4 + 20
    assert all(
        pd.read_csv(tmp_path / "out" / name).draft.item() for name in ("predictions.csv", "patients.csv")
    )
    result = msd.load_result(next((tmp_path / "out").glob("*.zarr")))
    assert warnings_of(result)[0].startswith("Draft model")
    msd.figure(result, tmp_path / "figure.svg", show=["attention"])
    assert "(draft)" in (tmp_path / "figure.svg").read_text(encoding="utf-8")

    status, printed = run("train", table, *options, tmp_path / "full")
    assert status == 0 and "The draft has AUC" in printed
    assert not json.loads((tmp_path / "full" / "model.json").read_bytes())["settings"]["draft"]
    with pytest.raises(msd.InputError, match="A draft needs a frozen encoder"):
        replace(quick, draft=True, preset="paper")


def test_a_cancel_a_region_and_a_correction_cost_only_the_missing_patches(six, quick, encoded, tmp_path):
    model = msd.train(six, quick, augment=0, scales="0.5", regions=2)
    pixels = np.tile(toy_pixels(50, dotted=True)[:448, :448], (3, 4, 1))
    slide = write_slide(
        tmp_path / "new.tif", np.pad(pixels, ((0, 0), (0, 448), (0, 0)), constant_values=244), 0.5
    )

    def cost(**options):
        encoded.clear()
        msd.predict(model, slide, **options)
        return len(encoded)

    progress = msd.Progress(lambda step: step.stage == "Encoding" and step.done >= 8 and progress.cancel())
    with pytest.raises(Cancelled):
        cost(progress=progress)
    assert cost() == 48 - 12  # it stopped after the next batch of four
    assert cost(regions=msd.Map(np.ones((2, 2), bool), 224)) == 0

    mask = msd.tissue(slide)
    mask.values[:5, 112:118] = True
    msd.correct_tissue(slide, mask)
    assert cost() == 1

    mask.values[:, 112:] = True  # so much glass changes the colour that is normalised
    msd.correct_tissue(slide, mask, overwrite=True)
    assert cost() == 60

    mask.values[:, 112:] = False
    mask.values[:28, :28] = False  # what is removed must not shape the colour
    msd.correct_tissue(slide, mask, overwrite=True)
    assert cost() == 48 - 4
