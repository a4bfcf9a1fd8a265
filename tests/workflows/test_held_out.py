"""No answer is called held out if its networks saw the patient, whatever happens to the IDs and the files."""

import os
import shutil
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from feature_files import lattice, vectors_at, write_trident
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test
from project import small_slide, write_table

import napari_msdamil as msd

TRAINED, SLIDES = 12, 16
SEQUENCES = int(os.environ.get("MSDAMIL_SEQUENCES", "2"))


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    """A study of slides with features, and a model that was trained on the first twelve."""
    top = tmp_path_factory.mktemp("held out") / "start"
    corners = lattice()[:8]
    for at in range(SLIDES):
        small_slide(top / f"slides/s{at}.tiff", at)
        write_trident(top / f"f/s{at}.h5", corners, vectors_at(corners, at, dotted=at % 2))
    rows = [f"slides/s{at}.tiff,{'ab'[at % 2]},p{at}" for at in range(SLIDES)]
    study = msd.open_study(top / "study")
    cases = study.add(msd.read_cohort(write_table(top / "t.csv", "slide,label,patient", *rows)))
    study.add_model(msd.train(cases[:TRAINED], features=top / "f", folds=3), "m")
    return top


class Steps(RuleBasedStateMachine):
    """Which networks answered is told from the probabilities, and not from what the product says."""

    def __init__(self, start, model, by_fold):
        super().__init__()
        self.top = Path(shutil.copytree(start, Path(tempfile.mkdtemp(dir=start.parent)) / "work"))
        self.model, self.by_fold = model, by_fold
        self.study = msd.open_study(self.top / "study")
        self.cases = self.study.cases
        self.folds = [model.training[case.fingerprint]["fold"] for case in self.cases[:TRAINED]]
        self.patients = [case.patient for case in self.cases]
        shutil.rmtree(self.top / "study/results", ignore_errors=True)
        self.predict(True)

    @initialize(random=st.randoms(use_true_random=True))
    def correct_a_few_patients(self, random):
        for _ in range(3):
            self.correct_a_patient(random.randrange(SLIDES), random.randrange(SLIDES))

    @rule(at=st.integers(0, SLIDES - 1), patient=st.integers(0, SLIDES - 1))
    def correct_a_patient(self, at, patient):
        self.patients[at] = f"p{patient}"
        self.study.update([replace(self.study.record(self.cases[at]).case, patient=f"P{patient}")])

    @rule(at=st.integers(0, SLIDES - 1))
    def remove_a_case(self, at):
        if len(self.study.cases) > 8:
            self.study.remove([self.cases[at]])

    @rule()
    def plug_or_unplug_the_slides(self):
        here, away = self.top / "slides", self.top / "away"
        here.rename(away) if here.exists() else away.rename(here)

    @rule(out_of_fold=st.booleans())
    def predict(self, out_of_fold):
        options = {"features": self.top / "f", "out_of_fold": out_of_fold, "overwrite": not out_of_fold}
        rows = msd.predict_many(self.model, self.study, self.study.results("m"), **options)
        for case, row in zip(self.study.cases, rows.itertuples(), strict=True):
            assert row.trained_on or self.is_held_out(case, row.p_a)
            assert not out_of_fold or row.out_of_fold == (len(self.folds_of(case)) == 1)

    def folds_of(self, case):
        own = self.patients[int(case.slide.stem[1:])]
        return {fold for fold, patient in zip(self.folds, self.patients, strict=False) if patient == own}

    def is_held_out(self, case, probability):
        """The networks of a fold saw the patients of all the other folds."""
        folds = self.folds_of(case)
        own = self.by_fold[int(case.slide.stem[1:])]
        return not folds or (len(folds) == 1 and np.isclose(own[min(folds)], probability, atol=1e-4))

    @invariant()
    def what_is_called_held_out_is(self):
        for entry in self.study.results("m"):
            if entry.result and not entry.result.trained_on:
                assert self.is_held_out(entry.case, entry.result.probabilities["a"])
                assert not self.study.results("m").load(entry.case).trained_on

    def teardown(self):
        with suppress(msd.InputError):  # none may be left
            inside = msd.compare_models(self.study)
            for comparison in filter(None, (inside, inside.external)):
                assert len({bool(self.folds_of(case)) for case in comparison.cases}) == 1
                for case, answer in zip(comparison.cases, comparison.answers["m"], strict=True):
                    assert self.is_held_out(case, answer[0])


def test_no_held_out_answer_comes_from_networks_that_saw_the_patient(start, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    model = msd.open_study(start / "study").model("m")
    by_fold = [
        [msd.predict(each, start / f"f/s{at}.h5").probabilities["a"] for each in model.fold_models]
        for at in range(SLIDES)
    ]
    assert np.median([np.diff(np.sort(each)).min() for each in by_fold]) > 2e-4
    run_state_machine_as_test(
        lambda: Steps(start, model, by_fold),
        settings=settings(
            max_examples=SEQUENCES,
            stateful_step_count=6,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        ),
    )


def test_from_features_alone_a_first_run_is_out_of_fold_until_two_patients_become_one(start, tmp_path):
    model = msd.open_study(start / "study").model("m")
    folds = [
        model.training[case.fingerprint]["fold"] for case in msd.open_study(start / "study").cases[:TRAINED]
    ]
    other = next(at for at, fold in enumerate(folds) if fold != folds[0])
    table = write_table(
        tmp_path / "t.csv", "slide,patient", "s0.svs,p0", f"s{other}.svs,q", "s12.svs,p0", "s13.svs,r"
    )
    rows = msd.predict_many(model, table, tmp_path / "out", features=start / "f", out_of_fold=True)
    assert (rows.out_of_fold.tolist(), rows.trained_on.any()) == ([True, True, True, False], False)
    folder = msd.ResultsFolder(tmp_path / "out")
    folder.cohort.update([replace(folder.cohort.cases[1], patient="p0")])
    assert folder.table()[["out_of_fold", "trained_on"]].values.tolist() == [[False, True]] * 3 + [
        [False, False]
    ]


def test_outside_patients_are_called_held_out_only_where_that_can_be_known(start, tmp_path):
    whole = msd.open_study(shutil.copytree(start, tmp_path / "copy") / "study")
    model = whole.model("m")
    lacking = msd.open_study(tmp_path / "lacking")
    lacking.add(whole.cases[TRAINED:])
    lacking.add_model(model, "m")
    for study in (whole, lacking):
        msd.predict_many(model, study.cases[-4:], study.results("m"), features=start / "f")
    compared = msd.compare_models(whole)
    assert (len(compared.cases), len(compared.external.cases)) == (TRAINED, SLIDES - TRAINED)
    assert "held-out" in compared.external.heading
    heading = msd.compare_models(lacking).heading
    assert heading.startswith("Not known to be held out") and "held-out" not in heading
