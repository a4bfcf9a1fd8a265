"""Two real windows and a command work on one study and are killed at random. No edit may be lost.

Each window labels, writes notes, paints strokes and erases tissue, all on the same slide. The command adds a
table and predicts. Each logs an edit once it has been saved. Needs fork and a display.
"""

import contextlib
import itertools
import os
import random
import signal
import tempfile
import time
import traceback
from pathlib import Path

import napari  # noqa: F401, so that no window has to import it
import numpy as np
import torch

import napari_msdamil as msd
from benchmarks.generated import tiny_cohort, tiny_encoder
from benchmarks.robustness.kills import QUICK, succeed

WRITERS = ("A", "B", "command")
PREDICT = "predict study/models/m {} --out study/results/m --encoder test_resnet.safetensors --overwrite"
TISSUE_CELLS, STROKE_CELLS = 14, 28


def log(writer, kind, value):
    with Path(f"{writer}.log").open("a") as file:
        file.write(f"{kind} {value}\n")


def logged(writer, kind=""):
    lines = Path(f"{writer}.log").read_text().splitlines()
    return [line.partition(" ")[2] for line in lines if line.startswith(kind)]


def window(reader, life):
    from qtpy.QtTest import QTest

    from napari_msdamil.gui.launch import open_viewer
    from napari_msdamil.gui.layers.slides import find_map
    from napari_msdamil.gui.workspace import workspace_of

    viewer = open_viewer(Path("study"))
    workspace = workspace_of(viewer)
    session, verdict, segment = workspace.session, workspace.review.verdict, workspace.segment
    session.set_reader(reader, blind=False)
    session.show_case(session.cases[0])
    workspace.show_tab("Segment")
    segment.tissue.show_button.click()
    while segment.tissue.jobs.busy:
        QTest.qWait(20)
    segment.brushes.buttons[1].click()
    side = WRITERS.index(reader)

    def paint(role, cells, value):
        """A window has every second row, and of the tissue leaves most."""
        rows = 2 if role == "tissue" else cells // 2
        row, column = divmod(len(logged(reader, role)) % (rows * cells), cells)
        find_map(viewer, session.slide, role).data_setitem(
            tuple(np.array([[2 * row + side], [column]])), value
        )
        QTest.qWait(100)
        log(reader, role, f"{2 * row + side} {column}")

    for number in itertools.count():
        value = f"{reader}-{life}-{number}"
        assert workspace.table.edits.enter(session.cases[:1], ("label", "site")[side], value)
        log(reader, "typed", value)
        verdict.note.setPlainText(f"{verdict.note.toPlainText()} {value}.")
        assert verdict.finish()
        log(reader, "note", value)
        paint("strokes", STROKE_CELLS, 1)
        paint("tissue", TISSUE_CELLS, 0)


def command(writer, life):
    for number in itertools.count():
        value = f"{writer}-{life}-{number}"
        Path("again.csv").write_text(f"slide,label,patient,remark\nslides/0.tiff,pink,p0,{value}\n")
        succeed(PREDICT.format("again.csv"))
        log(writer, "table", value)
        succeed(PREDICT.format("study"))
        time.sleep(0.3)


def start(writer, life):
    if not (child := os.fork()):
        try:
            os.environ["MSDAMIL_DATA"] = f"data of {writer}"
            (command if writer == "command" else window)(writer, life)
        except BaseException:
            traceback.print_exc()
        os._exit(70)
    return child


def kill(child):
    os.kill(child, signal.SIGKILL)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL, "a writer failed by itself"


def verify():
    """Return how many edits were checked."""
    study = msd.open_study("study")
    case = study.cases[0]
    slide = study.open_slide(case)
    history = "\n".join(f"{step.text};" for step in study.history(case))
    painted = {f"{row} {column}" for row, column, _ in study.strokes(slide)}
    tissue = msd.tissue(slide).values
    for writer, now in zip(WRITERS, (case.label, case.site, case.columns["remark"]), strict=True):
        values = logged(writer, "table" if writer == "command" else "typed")
        assert all(f"→ {value};" in history for value in values), "an edit is not in the history"
        assert now.startswith(writer) and now not in values[:-1], f"{now} has come back"
    for reader in WRITERS[:2]:
        note = study.review(case, reader).note
        assert all(f"{value}." in note for value in logged(reader, "note")), "a note is lost"
        assert painted >= set(logged(reader, "strokes")), "a stroke is lost"
        assert not any(tissue[tuple(map(int, cell.split()))] for cell in logged(reader, "tissue"))
    assert all(entry.result for entry in study.results("m")), "a result is lost"
    return sum(len(logged(writer)) for writer in WRITERS)


def main(kills: int = 50, seed: int = 0):
    torch.set_num_threads(1)
    chance = random.Random(seed)
    with tempfile.TemporaryDirectory() as work, contextlib.chdir(work):
        os.environ |= {"MSDAMIL_CACHE": "cache", "MSDAMIL_DATA": "data", "NAPARI_CONFIG": "napari.yaml"}
        tiny_encoder(Path())
        msd.open_study("study").add(msd.read_cohort(tiny_cohort(Path(), 6)))
        succeed(f"train study --out study/models/m {QUICK}")
        succeed(PREDICT.format("study"))
        for writer in WRITERS:
            Path(f"{writer}.log").touch()
        children = {writer: start(writer, 0) for writer in WRITERS}
        began = dict.fromkeys(WRITERS, 0)
        try:
            for life, writer in zip(range(1, kills + 1), itertools.cycle(WRITERS)):
                while len(logged(writer)) < began[writer] + (1 if writer == "command" else 4):
                    assert not os.waitpid(children[writer], os.WNOHANG)[0], "a writer failed by itself"
                    time.sleep(0.1)
                time.sleep(chance.random())
                kill(children.pop(writer))
                began[writer] = len(logged(writer))
                children[writer] = start(writer, life)
        finally:
            for child in children.values():
                with contextlib.suppress(ProcessLookupError):
                    kill(child)
        print(f"None of {verify()} edits was lost in {kills} kills.")
