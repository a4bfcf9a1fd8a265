"""Two writers take random steps in one study, which must end as a plain model of "the latest edit wins"."""

import os
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from project import plain_half, small_slide, write_table

import napari_msdamil as msd

IMAGES = st.sampled_from(range(3))
WRITERS = st.sampled_from(["AB", "CD"])
LABELS = st.sampled_from(["plain", "dotted", "other"])
SEQUENCES = int(os.environ.get("MSDAMIL_SEQUENCES", "12"))


class TwoWriters(RuleBasedStateMachine):
    """Each writer edits the cases as they last `read` them, which may be long ago.

    `expected` has each image's fields, `cells` its row of the user's table, and `names` its file.
    """

    def __init__(self, start, model):
        super().__init__()
        self.top = Path(shutil.copytree(start, Path(tempfile.mkdtemp(dir=start.parent)) / "work"))
        self.model = model
        self.names = {image: f"{image}.tiff" for image in range(3)}
        self.images = {msd.open_slide(self.file(image)).fingerprint: image for image in self.names}
        self.cells = {image: {"label": "plain", "patient": f"p{image}"} for image in self.names}
        self.expected = {image: {"roi": False, "listed": True, **self.cells[image]} for image in self.names}
        self.studies = {name: msd.open_study(self.top / "study") for name in ("AB", "CD")}
        self.unplugged = False
        self.steps = 0
        self.load("AB")
        model.save(self.top / "study/models/m")
        self.read = {name: self.cases(name) for name in self.studies}

    def file(self, image):
        return self.top / "slides" / self.names[image]

    def cases(self, writer):
        return {
            self.images[each.case.fingerprint]: each.case for each in self.studies[writer].records.values()
        }

    def fresh(self):
        self.steps += 1
        return f"n{self.steps}"

    def load(self, writer):
        rows = [
            f"slides/{self.names[at]},{each['label']},{each['patient']}," for at, each in self.cells.items()
        ]
        table = write_table(self.top / "table.csv", "slide,label,patient,roi", *rows)
        self.studies[writer].add(msd.read_cohort(table))
        for each in self.expected.values():
            each["listed"] = True

    def relabel(self, image, label):
        if label != self.expected[image]["label"]:
            self.expected[image] |= {"label": label, "final": None}

    @rule(writer=WRITERS)
    def read_again(self, writer):
        self.read[writer] = self.cases(writer)

    @rule(writer=WRITERS, image=IMAGES, field=st.sampled_from(["label", "patient", "site"]))
    def type_a_value(self, writer, image, field):
        value = self.fresh()
        self.studies[writer].update([replace(self.read[writer][image], **{field: value})])
        self.relabel(image, value) if field == "label" else self.expected[image].update({field: value})

    @rule(writer=WRITERS, image=IMAGES, drawn=st.booleans())
    def draw(self, writer, image, drawn):
        outline = plain_half(self.top / "roi.json").read_text()
        self.studies[writer].set_regions(self.read[writer][image], outline if drawn else None)
        self.expected[image]["roi"] = drawn

    @rule(writer=WRITERS, image=IMAGES)
    def write_a_note(self, writer, image):
        note = self.expected[image][writer] = self.fresh()
        self.studies[writer].change_review(
            self.read[writer][image], lambda each: replace(each, note=note), writer
        )

    @rule(writer=WRITERS, image=IMAGES)
    def settle(self, writer, image):
        label = self.expected[image]["final"] = self.fresh()
        self.studies[writer].set_final_label(self.read[writer][image], label)

    @rule(writer=WRITERS, image=IMAGES)
    def remove(self, writer, image):
        self.studies[writer].remove([self.read[writer][image]])
        self.expected[image]["listed"] = False

    @precondition(lambda self: not self.unplugged)
    @rule(writer=WRITERS, image=IMAGES, label=st.none() | st.just("NA") | LABELS)
    def reload_the_table(self, writer, image, label):
        if label and label != self.cells[image]["label"]:
            self.cells[image]["label"] = label
            self.relabel(image, None if label == "NA" else label)
        self.load(writer)

    @rule(writer=WRITERS)
    def predict_what_was_read(self, writer):
        study = self.studies[writer]
        msd.predict_many(self.model, list(self.read[writer].values()), study.results("m"))

    @precondition(lambda self: not self.unplugged)
    @rule(one=IMAGES, other=IMAGES)
    def exchange_two_names(self, one, other):
        if one != other:
            aside = self.file(one).rename(self.top / "aside")
            self.file(other).rename(self.file(one))
            aside.rename(self.file(other))
            self.names[one], self.names[other] = self.names[other], self.names[one]

    @precondition(lambda self: not self.unplugged)
    @rule(writer=WRITERS, image=IMAGES)
    def rename_and_locate(self, writer, image):
        old = self.file(image)
        self.names[image] = f"{self.fresh()}.tiff"
        old.rename(self.file(image))
        assert self.studies[writer].locate(self.top / "slides") == []

    @rule()
    def plug_or_unplug_the_slides(self):
        here, away = self.top / "slides", self.top / "away"
        away.rename(here) if self.unplugged else here.rename(away)
        self.unplugged = not self.unplugged

    @rule(data=st.data(), share=st.floats(0, 1))
    def leave_a_conflict_copy(self, data, share):
        """It may be of an earlier state of the file, and may end within a line."""
        files = sorted(self.top.glob("study/*/edits-*.json"), key=lambda each: each.stat().st_ctime_ns)
        file = files[data.draw(st.integers(0, 99)) % len(files)]
        content = file.read_bytes()
        file.with_stem(f"{file.stem[:18]}.sync-conflict-{self.fresh()}").write_bytes(
            content[: int(share * len(content))]
        )

    @invariant()
    def the_latest_edit_of_each_field_stands(self):
        for study in (*self.studies.values(), msd.Study(self.top / "study")):
            listed = {image for image, each in self.expected.items() if each["listed"]}
            assert sorted(self.images[case.fingerprint] for case in study.cases) == sorted(listed)
            for case in study.corrected_cases:
                expected = self.expected[self.images[case.fingerprint]]
                assert case.label == (expected.get("final") or expected["label"])
                assert (case.patient, case.site, bool(case.roi)) == tuple(
                    map(expected.get, ("patient", "site", "roi"))
                )
                for reader in self.studies:
                    assert study.review(case, reader).note == expected.get(reader, "")

    def teardown(self):
        if self.unplugged:
            self.plug_or_unplug_the_slides()
        study = msd.open_study(self.top / "study")
        for case in study.cases:
            assert study.open_slide(case).path == self.file(self.images[case.fingerprint])


def test_the_latest_edit_wins(toy_model, tmp_path, monkeypatch):
    monkeypatch.setenv("MSDAMIL_DATA", str(tmp_path / "data"))
    monkeypatch.setattr(os, "fsync", lambda _: None)
    for image in range(3):
        small_slide(tmp_path / f"start/slides/{image}.tiff", image)
    run_state_machine_as_test(
        lambda: TwoWriters(tmp_path / "start", toy_model),
        settings=settings(
            max_examples=SEQUENCES,
            stateful_step_count=25,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        ),
    )
