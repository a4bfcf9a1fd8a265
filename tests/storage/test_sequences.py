"""Random sequences of a user's steps, in which nothing that they made is lost or changed unasked."""

import os
import shutil
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from project import halves_mask, plain_half, predictions, small_slide, without_dots, write_table

import napari_msdamil as msd
from napari_msdamil.workflows.segment.many import segment_many

pytestmark = pytest.mark.usefixtures("toy_masks")

NAMES = ("x/1.tiff", "y/1.tiff", "y/2.tiff")
SLIDES = st.sampled_from(NAMES)
SEQUENCES = int(os.environ.get("MSDAMIL_SEQUENCES", "3"))


@dataclass
class Expected:
    """What the user has made for one slide, and the inputs of its last prediction."""

    label: str | None = None
    patient: str | None = None
    roi: bool = False
    tissue: bool = False
    mask: bool = False
    note: str = ""
    scored: tuple | None = None


class Steps(RuleBasedStateMachine):
    def __init__(self, start, model, in_study, answers):
        super().__init__()
        self.top = Path(tempfile.mkdtemp(dir=start.parent))
        self.project = shutil.copytree(start, self.top / "project")
        self.slides = self.project / "slides"
        self.model, self.in_study, self.answers = model, in_study, answers
        self.expected, self.steps = {}, 0
        self.ids = {msd.open_slide(start / "slides" / name).fingerprint: name for name in NAMES}
        self.new_computer()
        if in_study:
            model.save(msd.open_study(self.project / "study").path / "models/m")

    @property
    def folder(self):
        return msd.ResultsFolder(self.project / ("study/results/m" if self.in_study else "results"))

    def fresh(self, name):
        self.steps += 1
        return self.top / f"{name}{self.steps}"

    def new_computer(self):
        os.environ["MSDAMIL_DATA"] = str(self.fresh("data"))

    def case(self, name):
        return next(case for case in self.folder.cohort.cases if self.ids[case.fingerprint] == name)

    def predict(self, inputs, names, overwrite=False):
        assert set(msd.predict_many(self.model, inputs, self.folder, overwrite=overwrite).status) == {"ok"}
        for name in names:
            expected = self.expected.setdefault(name, Expected())
            expected.scored = name, expected.roi, expected.tissue

    def table(self, name, header, cells):
        """It lies beside its slide, so that two tables each list a 1.tiff."""
        slide = self.slides / name
        return write_table(slide.with_name("table.csv"), f"slide,{header}", f"{slide.name},{cells}")

    @rule(name=SLIDES, label=st.sampled_from(["-ve", "plain"]), roi=st.booleans(), with_folder=st.booleans())
    def predict_a_table(self, name, label, roi, with_folder):
        table = self.table(
            name, "label,patient,roi", f"{label},p {name},{self.project / 'roi.json' if roi else ''}"
        )
        made = self.expected.get(name, Expected())
        self.expected[name] = replace(made, label=label, patient=f"p {name}", roi=roi)
        beside = [each for each in NAMES if each[0] == name[0]] if with_folder else [name]
        self.predict([table.parent] * with_folder + [table], beside)

    @rule(overwrite=st.booleans())
    def predict_the_folder(self, overwrite):
        for name in NAMES:
            expected = self.expected.setdefault(name, Expected())
            expected.label = expected.label if expected.patient else name[0]
        self.predict(self.slides, NAMES, overwrite)

    @rule(name=SLIDES, overwrite=st.booleans())
    def predict_a_slide(self, name, overwrite):
        self.predict(self.slides / name, [name], overwrite)

    @rule(name=SLIDES)
    def segment(self, name):
        cases = [msd.Case(self.slides / name, mask=self.project / "mask.png")]
        if any(each.scored for each in self.expected.values()):
            with pytest.raises(msd.InputError, match="holds predictions"):
                segment_many(cases, self.folder, overwrite=True)
        else:
            segment_many(cases, self.folder, overwrite=True)
            self.expected.setdefault(name, Expected()).mask = True

    @precondition(lambda self: self.expected)
    @rule(data=st.data(), tissue=st.booleans())
    def review(self, data, tissue):
        case = self.case(name := data.draw(st.sampled_from(sorted(self.expected))))
        self.expected[name].note = note = self.fresh("note").name
        self.folder.cohort.change_review(case, lambda review: replace(review, note=note, corrected="dotted"))
        if tissue:
            slide = case.open_slide() if self.in_study else case.slide
            msd.correct_tissue(slide, without_dots(slide), overwrite=True)
            self.expected[name].tissue = True
            self.predict(self.slides / name, [name])

    @rule(how=st.sampled_from([shutil.move, shutil.copytree]))
    def hand_the_project_over(self, how):
        new = how(self.project, self.fresh("colleague") / "project")
        if self.slides.is_relative_to(self.project):
            self.slides = new / self.slides.relative_to(self.project)
        self.project = new
        self.new_computer()

    @rule(how=st.sampled_from([shutil.move, shutil.copytree]))
    def archive_the_slides(self, how):
        self.slides = how(self.slides, self.fresh("archive"))
        if self.expected:
            assert self.folder.cohort.locate(self.slides) == []

    @precondition(lambda self: self.expected)
    @rule()
    def export(self):
        done = msd.export(self.folder, out := self.fresh("export"), formats=["tables", "geojson"])
        notes = predictions(out, "reviews.csv").note
        assert not done.failures and sorted(notes) == sorted(each.note for each in self.expected.values())

    @precondition(lambda self: self.expected)
    @invariant()
    def all_is_as_the_user_left_it(self):
        entries = {self.ids[entry.case.fingerprint]: entry for entry in self.folder}
        assert len(self.folder) == len(entries) and entries.keys() == self.expected.keys()
        for name, expected in self.expected.items():
            case, review, result = entries[name].case, entries[name].review, entries[name].result
            assert (case.label, case.patient, bool(case.roi)) == (
                expected.label,
                expected.patient,
                expected.roi,
            )
            assert (review.note if review else "") == expected.note
            assert case.open_slide().correction.exists == expected.tissue
            assert not expected.mask or self.folder.load(case).mask.at(9, [9, 400]).tolist() == [1, 2]
            assert bool(result) == bool(expected.scored)
            if result:
                assert result.prediction == ("plain" if any(expected.scored[1:]) else "dotted")
                assert result.probabilities == self.answers.setdefault(expected.scored, result.probabilities)
        if scored := [each for each in self.expected.values() if each.scored]:
            labels = sorted((each.label or "").replace("-", "'-") for each in scored)
            assert sorted(predictions(self.folder.path).label) == labels


@pytest.mark.parametrize("in_study", [False, True], ids=["plain folder", "study"])
def test_nothing_is_lost_or_changed_unasked(in_study, toy_model, tmp_path, monkeypatch):
    monkeypatch.setenv("MSDAMIL_DATA", str(tmp_path / "data"))
    for seed, name in enumerate(NAMES):
        small_slide(tmp_path / "start/slides" / name, seed)
    plain_half(tmp_path / "start/roi.json")
    halves_mask(tmp_path / "start/mask.png")
    answers = {}
    run_state_machine_as_test(
        lambda: Steps(tmp_path / "start", toy_model, in_study, answers),
        settings=settings(
            max_examples=SEQUENCES,
            stateful_step_count=12,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        ),
    )
