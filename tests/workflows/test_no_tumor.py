"""Learning from labels, on synthetic slides. The toy network calls all dark tissue tumor."""

from dataclasses import replace

import cv2
import numpy as np
import pandas as pd
import pytest

import napari_msdamil as msd
from napari_msdamil.cohort.table import write_cohort
from napari_msdamil.core.maps import OTHER, TUMOR
from napari_msdamil.segmentation import reading
from napari_msdamil.segmentation.teaching import patient_mark
from napari_msdamil.slides.writer import write_slide
from napari_msdamil.storage.masks import keep_segmenter, stored_areas, study_segmenter
from napari_msdamil.storage.models.model import settings_of
from napari_msdamil.workflows.train import masks

PINK, GLAND, NEST = (228, 160, 200), (110, 60, 170), (170, 60, 110)
GLANDS, NESTS = np.s_[12:36, 12:36], np.s_[60:84, 60:84]


@pytest.fixture(autouse=True)
def coloured_masks(toy_masks, monkeypatch):
    """Its features are the colour, by which glands differ from nests."""
    by_brightness = reading.Reader._encode

    def encode(self, pixels):
        encoded = by_brightness(self, pixels)
        colour = np.array([cv2.resize(each, (16, 16), interpolation=cv2.INTER_AREA) for each in pixels])
        encoded[..., -reading.TOKEN_FEATURES :] = np.tile(colour / 50, 76)[..., : reading.TOKEN_FEATURES]
        return encoded

    monkeypatch.setattr(reading.Reader, "_encode", encode)


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    """Every slide has a benign gland, and every second one a nest of tumor."""
    folder = tmp_path_factory.mktemp("no_tumor")
    made = []
    for index in range(10):
        pixels = np.full((384, 384, 3), PINK, float)
        pixels[24:168, 24:168] = GLAND
        pixels[216:360, 216:360] = NEST if index % 2 else PINK
        pixels += np.random.default_rng(index).normal(0, 8, (48, 48, 1)).repeat(8, 0).repeat(8, 1)
        path = write_slide(folder / f"{index}.tif", pixels.clip(0, 255).astype(np.uint8), 1.0)
        made.append(msd.Case(path, ["Benign", "carcinoma"][index % 2], f"p{index}"))
    return made


@pytest.fixture
def quick(tiny_encoder):
    return msd.Settings(
        method="ts-ensemble", encoder=tiny_encoder, folds=2, epochs=1, augment=0, normalise=False
    )


def fingerprints(cases):
    return {case.open_slide().fingerprint for case in cases}


def test_glands_stop_being_tumor_on_new_slides_and_strokes_come_on_top(cases):
    slide = cases[9].open_slide()
    assert (msd.segment(slide).values[GLANDS] == TUMOR).all()
    adapted = msd.adapt_segmenter(cases[:8], "benign")
    mask = msd.segment(slide, segmenter=adapted).values
    assert (mask[GLANDS] == OTHER).all() and (mask[NESTS] == TUMOR).all()
    strokes = msd.Map(np.zeros_like(mask), 4.0)
    strokes.values[22:26, 12:36] = TUMOR
    refined = msd.refine([(slide, strokes)], segmenter=adapted)
    assert (msd.segment(slide, segmenter=refined).values[GLANDS] == TUMOR).all()
    assert refined.labelled.keys() == adapted.labelled.keys()


def test_the_command_teaches_a_study_without_running_the_network_again(cases, run, tmp_path, monkeypatch):
    monkeypatch.setenv("MSDAMIL_CACHE", str(tmp_path / "cache"))
    study = msd.open_study(tmp_path / "study")
    benign, *_, unlabelled = study.add([*cases[:7], replace(cases[7], label=None)])
    assert run("segment", study.path)[0] == 0
    before = stored_areas(study)
    monkeypatch.delattr(reading.Reader, "_block")
    status, text = run("segment", study.path, "--no-tumor", "benign", "--out", tmp_path / "out")
    assert (status, "on the 4 slides without tumor" in " ".join(text.split())) == (0, True)
    after = stored_areas(study)
    assert (before[benign.key]["tumor_stroma_ratio"] > 0.1, after[benign.key]["tumor_stroma_ratio"]) == (
        True,
        None,
    )
    assert after[unlabelled.key]["tumor_mm2"] == pytest.approx(
        before[unlabelled.key]["tumor_mm2"] / 2, rel=0.1
    )
    taught = pd.read_csv(tmp_path / "out/areas.csv").taught.fillna("")
    assert list(taught) == ["as no tumor", "as tumor"] * 3 + ["as no tumor", ""]
    assert (
        msd.load_segmenter(tmp_path / "out/segmenter.safetensors").fingerprint
        == study_segmenter(study).fingerprint
    )


@pytest.mark.parametrize(
    ("count", "label", "cause"),
    [(8, "normal", "labels are: Benign, carcinoma"), (5, "benign", "are 3 and 2")],
)
def test_labels_that_cannot_teach_are_refused(cases, count, label, cause):
    with pytest.raises(msd.InputError, match=cause):
        msd.adapt_segmenter(cases[:count], label)


def test_no_fold_has_masks_that_its_held_out_patients_taught(cases, quick, tmp_path, monkeypatch):
    """Slide 8 is a second slide of patient 0, and slide 9 is of a patient outside the cohort."""
    study = msd.open_study(tmp_path / "study")
    known = study.add([*cases[:8], replace(cases[8], patient="p0"), cases[9]])
    keep_segmenter(study, msd.adapt_segmenter(study, "benign"))
    used = set()
    prepared = masks.prepared

    def watched(tools, *arguments):
        used.add(tools.segmenter.fingerprint)
        return prepared(tools, *arguments)

    monkeypatch.setattr(masks, "prepared", watched)
    msd.train(known[:8], quick).save(tmp_path / "model")
    model = msd.load_model(tmp_path / "model")
    assert set(model.segmenter.labelled) == fingerprints([*cases[:8], cases[9]])
    assert used == {each.segmenter.fingerprint for each in model.fold_models}
    for number, part in enumerate(model.fold_models):
        others = {slide for slide, item in model.training.items() if item["fold"] != number}
        assert len(others) == 5 and set(part.segmenter.labelled) == others
    assert any("taught anew for each fold" in note for note in model.notes)
    rows = msd.predict_many(model, [known[0], known[9]], tmp_path / "out", out_of_fold=True)
    assert (list(rows.out_of_fold), list(rows.trained_on)) == ([True, False], [False, True])


def test_a_model_holds_no_trace_of_ids_and_is_not_scored_on_its_segmenters_patients(
    cases, quick, run, tmp_path
):
    """Slide 9 taught the segmenter and is not trained on. Another slide of its patient is to be scored."""
    study = msd.open_study(tmp_path / "study")
    known = study.add([*cases[:8], cases[9]])
    msd.adapt_segmenter(study, "benign").save(tmp_path / "s.safetensors")
    write_cohort(cases[:8], tmp_path / "cohort.csv")
    options = ["--method", quick.method, "--encoder", quick.encoder, "--folds", 2, "--epochs", 1]
    options += ["--augment", 0, "--segmenter", tmp_path / "s.safetensors"]
    assert run("train", tmp_path / "cohort.csv", "--out", tmp_path / "model", *options)[0] == 0
    new = [replace(cases[8], patient="new"), replace(cases[9], slide=tmp_path / "b.tif")]
    with pytest.raises(msd.InputError, match=r"segmenter learnt from these patients' labels(.|\n)*p9"):
        msd.validate(tmp_path / "model", new, tmp_path / "validated")
    assert msd.load_segmenter(settings_of(tmp_path / "model").segmenter).patients

    def holds_marks(path):
        return any(np.int64(patient_mark(case)).tobytes() in path.read_bytes() for case in cases)

    shared = tmp_path / "shared"
    msd.load_model(tmp_path / "model").save(shared)
    assert holds_marks(tmp_path / "s.safetensors")
    assert not any(map(holds_marks, [*(tmp_path / "model").iterdir(), *shared.iterdir()]))
    with pytest.raises(msd.InputError, match=r"with the same slide(.|\n)*p9"):
        msd.validate(shared, [new[0], cases[9]], tmp_path / "validated")
    with pytest.raises(msd.InputError, match=r"are in both(.|\n)*p9"):
        msd.validate(shared, new, tmp_path / "validated", training=study.path)

    again = replace(quick, segmenter=str(shared / "segmenter.safetensors"))
    assert set(msd.train(known[:8], again).segmenter.labelled) == fingerprints(known)
    assert set(msd.train(cases[:8], again).segmenter.labelled) == fingerprints(cases[:8])


def test_no_plot_tests_areas_against_the_labels_that_taught_them(cases, tmp_path):
    """The column that taught is known also once another is the label."""
    rows = [(case.slide, case.patient, case.label, "cd"[at % 3 > 0]) for at, case in enumerate(cases)]
    pd.DataFrame(rows, columns=["slide", "patient", "label", "sex"]).assign(
        diagnosis=[case.label for case in cases]
    ).to_csv(tmp_path / "cohort.csv", index=False)
    study = msd.open_study(tmp_path / "study")
    study.add(msd.read_cohort(tmp_path / "cohort.csv"))
    msd.segment_many(study.path)
    assert msd.plot(study.path, "diagnosis", "tumor_mm2").p < 0.02
    msd.segment_many(study.path, no_tumor="benign")
    for column in ("label", "diagnosis"):
        plot = msd.plot(study.path, column, "tumor_mm2")
        assert plot.p is None and "segmenter learnt" in plot.notes[0]
    assert msd.plot(study.path, "sex", "tumor_mm2").p > 0.05


def test_external_patients_teach_no_mask(cases, quick, tmp_path, monkeypatch):
    msd.adapt_segmenter(cases, "benign").save(tmp_path / "s.safetensors")
    taught = set()
    prepared = masks.prepared
    monkeypatch.setattr(
        masks,
        "prepared",
        lambda tools, *rest: taught.update(tools.segmenter.labelled) or prepared(tools, *rest),
    )
    msd.evaluate(
        cases[:8], tmp_path / "out", quick, external=cases[8:], segmenter=str(tmp_path / "s.safetensors")
    )
    assert taught == fingerprints(cases[:8])
