"""The time to open a study of many slides, edits and three models, in a new process and after it has moved.

The edits are single ones, from 100 writers. With a display, edits are also timed in a real window.
The results are copies of one, without its maps, which opening a study does not read.
"""

import json
import os
import sys
from dataclasses import replace
from pathlib import Path
from unittest import mock

from benchmarks.measures import Stopwatch, empty_cache, in_new_process

MODELS = 3
COLUMNS = 9
WRITERS = 100


def write_edits(study, count):
    """Two in three are a reader's, and the rest a typed site. This appends them as a window would."""
    from napari_msdamil.storage.cases.journal import EDIT, REVIEW, Journal, field

    keys = [case.key for case in study.cases]
    for writer in range(WRITERS):
        journal = Journal(study.path)
        reader = f"reader {writer % 4}"
        for number in range(writer, count, WRITERS):
            kind, fields = [
                (EDIT, {"site": f"site {number % 7}"}),
                (REVIEW, {field("note", reader): f"note {number}"}),
                (REVIEW, {field("opinion", reader, "label"): ("pink", "purple")[number % 11 % 2]}),
            ][number % 3]
            journal.append(journal.new(kind, reader, {keys[number // 10 % len(keys)]: fields}))


def write_study(folder, slides, edits):
    import napari_msdamil as msd
    from benchmarks.generated import tiny_cohort, tiny_encoder

    folder = Path(folder)
    cases = msd.read_cohort(tiny_cohort(folder, slides))
    clinical = {f"column {number}": "some value" for number in range(COLUMNS - 3)}
    study = msd.open_study(folder / "study")
    with Stopwatch() as adding:
        cases = study.add([replace(case, columns=case.columns | clinical) for case in cases])
    model = msd.train(cases[:4], encoder=tiny_encoder(folder), folds=2, augment=0)
    for _ in range(MODELS):
        results = study.results(study.add_model(model))
        msd.predict_many(model, cases[:1], results)
        content = json.loads((results.path_of(cases[0]) / "zarr.json").read_bytes())
        for case in cases[1:]:
            content["attributes"]["msdamil"] |= {"slide": str(case.slide), "fingerprint": case.fingerprint}
            results.path_of(case).mkdir()
            (results.path_of(case) / "zarr.json").write_text(json.dumps(content, indent=2))
    with mock.patch("os.fsync"):  # or the disk would take minutes over what nobody measures
        write_edits(study, edits)
    return f"Adding {slides:,} tiny slides: {adding}"


def open_it(folder, slides):
    with Stopwatch() as importing:
        from napari_msdamil import open_study
    with Stopwatch() as opening:
        study = open_study(folder)
        assert (len(study.cases), len(study.models), study.missing) == (slides, MODELS, [])
    lines = [f"Importing: {importing}", f"Opening, with the cases and the check of their files: {opening}"]
    for name in study.models:
        with Stopwatch() as reading:
            assert sum(entry.status == "ok" for entry in study.results(name)) == slides
        lines.append(f"All scores and reviews of {name}: {reading}")
    with Stopwatch() as editing:
        study.update([replace(study.cases[0], label="other")])
    assert "torch" not in sys.modules
    return "\n".join([*lines, f"Saving an edit of one case: {1000 * editing.seconds:.0f} ms"])


def in_window(folder):
    """A stall is the longest time for which the window could not answer, within 2 s of the edit."""
    from benchmarks.speed.widgets import after, timed
    from napari_msdamil import open_study
    from napari_msdamil.gui.common.worker import JobPanel
    from napari_msdamil.gui.launch import open_viewer
    from napari_msdamil.gui.workspace import workspace_of

    workspace = workspace_of(open_viewer(Path(folder)))
    session, verdict, table = workspace.session, workspace.review.verdict, workspace.table.edits
    other = open_study(folder)
    lines = []

    def settle():
        timed(lambda: None, after(1))
        timed(lambda: None, lambda: not any(each.busy for each in workspace.findChildren(JobPanel)))

    def stall(title, act):
        settle()
        figures = timed(act, after(2))
        lines.append(f"{title}: a stall of {figures['stall_ms']} ms ({figures['gui_cpu_ms']} ms of CPU)")

    session.show_case(session.cases[0])
    workspace.table.toggle.click()
    stall("Typing a label in the table", lambda: table.enter(session.cases[7:8], "label", "new"))
    stall("Typing a patient in the table", lambda: table.enter(session.cases[8:9], "patient", "new"))
    workspace.show_tab("Review")
    workspace.table.give_way()
    stall("A verdict in Review", verdict.agree.click)
    stall("A label in Review", lambda: (verdict.label.setEditText("purple"), verdict.finish()))
    stall("A note in Review", lambda: verdict.note.setPlainText("folded"))
    theirs = other.cases[9]
    stall("Another window's edit arrives", lambda: other.update([replace(theirs, label="theirs")]))
    settle()
    session.viewer.close()
    return "\n".join(lines)


def main(slides: int = 5000, edits: int = 50_000):
    with empty_cache() as folder:
        print(in_new_process(write_study, folder / "here", slides, edits), flush=True)
        study = (folder / "here").rename(folder / "there") / "study"
        print(in_new_process(open_it, study, slides), flush=True)
        if sys.platform != "linux" or "DISPLAY" in os.environ:
            print(in_new_process(in_window, study))
