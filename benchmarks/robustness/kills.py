"""Kill commands at random moments or fill their disk, and check that nothing is lost. Needs fork.

Half of the kills come after a random time and half at a random write, where time alone rarely lands.
In half of the rounds folders cannot be exchanged in one step, as on Windows and NFS.
"""

import contextlib
import errno
import functools
import io
import itertools
import os
import random
import shutil
import signal
import sys
import tempfile
import time
import traceback
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import napari_msdamil as msd
from benchmarks import ROOT
from benchmarks.generated import tiny_cohort, tiny_encoder
from napari_msdamil import cli
from napari_msdamil.cache import eviction
from napari_msdamil.core import files
from napari_msdamil.core.keys import digest
from napari_msdamil.storage.cases.study import cases_in
from napari_msdamil.storage.layout import EDITS, REVIEWS, is_study
from napari_msdamil.storage.results.alignment import aligned_sections

SLIDES = 10
QUICK = "--encoder test_resnet.safetensors --folds 2 --epochs 1 --augment 0 --precision fp32"
INTO = "--out out --encoder test_resnet.safetensors"
PREDICT = f"cohort.csv {INTO}"
DEMO = f"demo --no-gui {INTO}"
"""Unlike the other commands, it does all its work again each time but for drawing the slides."""


def build_study():
    """What a user does in napari, each step unless it is done."""
    study = msd.open_study("out")
    study.add(msd.read_cohort("cohort.csv"))
    if not study.models:
        study.add_model(msd.load_model("new", "test_resnet.safetensors"), "new")
    if not any(entry.result for entry in study.results("new")):
        msd.predict_many(study.model("new"), study.cases[:1], study.results("new"))


def work_in_study():
    study = msd.open_study("out")
    first, second, *_ = study.cases
    study.change_review(first, lambda review: replace(review, note="seen"))
    msd.correct_tissue(study.open_slide(second), "half.png", overwrite=True)
    study.save_strokes(study.open_slide(second), np.array([[1, 2, 1]]))
    study.rename_model(study.models[0], "renamed")


def clear_and_predict():
    """A cache that was half cleared must give the answers of a whole one."""
    eviction.shrink(0)
    msd.predict_many(msd.load_model("old", "test_resnet.safetensors"), "cohort.csv", "out", overwrite=True)


def review():
    cohort = msd.ResultsFolder("reviewed").cohort
    cohort.change_review(cohort.cases[0], lambda each: replace(each, corrected="purple"))


COMMANDS = {  # what made the old output, and what is interrupted
    "train": (
        f"train cohort.csv --out out {QUICK} --seed 1",
        f"train cohort.csv --out out {QUICK} --overwrite",
    ),
    "predict over": (f"predict old {PREDICT}", f"predict new {PREDICT} --overwrite"),
    "predict": (None, f"predict new {PREDICT}"),
    "evaluate": (
        f"evaluate cohort.csv --out out {QUICK} --seed 1",
        f"evaluate cohort.csv --out out {QUICK} --overwrite",
    ),
    "segment": (None, "segment masked.csv --out out"),
    "embed": (None, "embed cohort.csv --encoder test_resnet.safetensors --augment 0 --precision fp32"),
    "cache": (f"predict new {PREDICT}", clear_and_predict),
    "retrain": (f"train cohort.csv --out out {QUICK}", f"retrain new reviewed {INTO} --overwrite"),
    "export": (None, "export reviewed --out out"),
    "figure": (None, "figure single --out out/figure.png"),
    "adapt": (f"adapt old elsewhere.csv {INTO}", f"adapt new elsewhere.csv {INTO} --overwrite"),
    "compare": (None, "compare stained.csv --out out"),
    "tissue": (
        "tissue slides/0.tiff --use whole.png --out out/tissue.png",
        "tissue slides/0.tiff --use half.png --out out/tissue.png --overwrite",
    ),
    "demo": (None, DEMO),
    "build a study": (None, build_study),
    "work in a study": (build_study, work_in_study),
    "add results": (lambda: msd.open_study("out"), lambda: msd.open_study("out").add_results("reviewed")),
}
MERGED = ("cases.json", "study.json")
"""Several steps add to these, so they pass through states between the old and the new."""


def msdamil(command):
    """Run a command line or a function, and return its exit status and what it said."""
    with contextlib.redirect_stdout(io.StringIO()) as said, contextlib.redirect_stderr(said):
        try:
            if callable(command):
                command()
                return 0, ""
            sys.argv = ["msdamil", *command.split()]
            cli.main()
        except SystemExit as stop:
            return stop.code or 0, said.getvalue()
        except (OSError, msd.InputError) as error:
            return 2, str(error)


def succeed(command):
    status, said = msdamil(command)
    assert status == 0, f"{command}: {said}"


def forked(work, seconds=None):
    """Return the exit status of `work` in a child process, which is killed after `seconds`."""
    if not (child := os.fork()):
        try:
            os._exit(work())
        except BaseException:
            traceback.print_exc()
            os._exit(70)
    if seconds is not None:
        time.sleep(seconds)
        os.kill(child, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def on_writes(listen):
    """Call `listen(number, needs_room)` before each change to a file, and each eighth in the cache."""
    numbers, in_cache = itertools.count(1), itertools.count(1)

    def audit(event, arguments):
        creates = event == "open" and arguments[2] & os.O_CREAT
        if creates or event in ("os.mkdir", "os.rename", "os.remove", "os.rmdir"):
            is_new = event not in ("os.remove", "os.rmdir") and not os.path.lexists(arguments[0])
            if "cache" not in str(arguments[0]) or next(in_cache) % 8 == 0:
                listen(next(numbers), is_new)

    sys.addaudithook(audit)


def contents(folder=Path("out")):
    """Return a hash of each thing in the output as the product reads it, which raises if it is not whole."""
    files.recover(folder)
    if (folder / "weights.safetensors").exists() or (folder / "model.json").exists():
        return {folder: msd.load_model(folder).fingerprint}
    hashes = {}
    for name in {path.name.removeprefix(files.ASIDE) for path in folder.glob("*")}:
        if name.startswith(".") or name in (EDITS, REVIEWS):  # what these say is hashed as cases.json
            continue
        files.recover(path := folder / name)
        if path.name.endswith(".zarr") and not path.name.endswith(".ome.zarr"):
            result = msd.load_result(path)
            hashes[path] = digest(result.model, result.probabilities, result.mask, *result.attention.values())
            hashes |= {path / marker: 1 for marker in aligned_sections(path)}
        elif path.is_dir():
            hashes |= contents(path)
        else:
            hashes[path] = lasting(path)
    return hashes


def lasting(path):
    """Return what a file says, less the times in it."""
    if path.name == "cases.json":
        cohort = cases_in(path.parent)
        reviews = [[replace(each, time="") for each in cohort.reviews(case)] for case in cohort.cases]
        strokes = [cohort.strokes(case.open_slide()) for case in cohort.cases]
        models = msd.open_study(path.parent).models if is_study(path.parent) else []
        return digest(cohort.cases, reviews, *strokes, models)
    return path.read_text()[-9:] if path.suffix == ".html" else digest(path.read_bytes())


def reset(name, *, warm):
    for folder, source in (("out", f"before {name}"), ("cache", "warm" if warm else "")):
        shutil.rmtree(folder, ignore_errors=True)
        if source and Path(source).exists():
            shutil.copytree(source, folder)
    Path("cache").mkdir(exist_ok=True)


def rehearse(name):
    """Return the old and new contents and, for a cold and a warm cache, the seconds and writes it takes."""
    before, command = COMMANDS[name]
    reset(name, warm=False)
    if before:
        succeed(before)
        shutil.copytree("out", f"before {name}")
    old = contents()
    succeed(command)
    shutil.copytree("cache", "warm", dirs_exist_ok=True)
    new, costs = contents(), []

    def count():
        writes = []
        on_writes(lambda number, _: writes.append(number))
        msdamil(command)
        Path("writes").write_text(str(len(writes)))
        return 0

    for warm in (False, True):
        reset(name, warm=warm)
        began = time.monotonic()
        forked(count)
        costs.append((time.monotonic() - began, int(Path("writes").read_text())))
    return old, new, costs


def interrupt(command, how, share, seconds, writes):
    """Return whether the command was cut short."""

    def listen(number, needs_room):
        if number > share * writes and how == "write":
            os.kill(os.getpid(), signal.SIGKILL)
        if number > share * writes and how == "full disk" and needs_room:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def work():
        on_writes(listen)
        status, said = msdamil(command)
        assert not status or "No space left" in said, said
        return status

    status = forked(work, share * seconds if how == "time" else None)
    assert status in (0, 2, -signal.SIGKILL), f"it ended with {status}"
    return status != 0


def verify(command, old, new):
    now = contents()
    waiting = {Path("out", path.name) for path in Path("out/.finished-evaluation").glob("*")}
    assert old.keys() <= now.keys() | waiting, "something is gone"
    odd = [path for path, each in now.items() if each not in (old.get(path), new.get(path))]
    assert all(path.name in MERGED for path in odd), f"neither old nor new: {odd}"
    done = {
        path: path.stat().st_ino
        for path in Path("out").rglob("*-????????.zarr")
        if now.get(path) == new.get(path, 0) and command != DEMO
    }
    status, said = msdamil(command)
    assert status == 0 or now == new, said
    assert contents() == new, f"the second run ends elsewhere: {contents().items() ^ new.items()}"
    assert all(path.stat().st_ino == inode for path, inode in done.items()), "a finished slide was done again"
    assert not [*Path().glob(".draft-*"), *Path("out").glob(".draft-*")], "a draft is left"
    return 0


def write_inputs(names):
    tiny_encoder(Path())
    header, *rows = tiny_cohort(Path(), SLIDES).read_text().splitlines()
    Path("elsewhere.csv").write_text("\n".join([header, *rows[6:]]))
    Path("cohort.csv").write_text("\n".join([header, *(rows := rows[:6])]))
    Image.fromarray(np.uint8([[1, 1], [1, 1]])).save("whole.png")
    Image.fromarray(np.uint8([[1, 1], [1, 0]])).save("half.png")
    masked = [f"{header},mask", f"{rows[0]},", *(f"{row},half.png" for row in rows[1:])]
    Path("masked.csv").write_text("\n".join(masked))
    for name, seed in (("old", 1), ("new", 0)):
        succeed(f"train cohort.csv --out {name} {QUICK} --seed {seed}")
    if {"retrain", "export", "add results"} & set(names):
        succeed("predict new cohort.csv --out reviewed")
        review()
    if "figure" in names:
        succeed("predict new slides/0.tiff --out single")
    if "compare" in names:
        sys.path.append(str(ROOT / "tests"))
        from sections import write_pair

        pair = write_pair(Path())
        Path("stained.csv").write_text(f"slide,ihc_CD20\n{pair.he},{pair.ihc}")


def main(kills: int = 50, full_disks: int = 20, seed: int = 0, command: list[str] | None = None):
    names = command or list(COMMANDS)
    torch.set_num_threads(1)
    chance, exchange = random.Random(seed), files._exchange
    with tempfile.TemporaryDirectory() as work, contextlib.chdir(work):
        os.environ |= {"MSDAMIL_CACHE": "cache", "MSDAMIL_DATA": "out/data"}
        write_inputs(names)
        rehearsed = functools.cache(rehearse)
        ways = [("time", "write")[n % 2] for n in range(kills)] + ["full disk"] * full_disks
        for number, how in enumerate(ways):
            name, warm = names[number // 2 % len(names)], chance.random() < 0.5
            old, new, costs = rehearsed(name)
            line = COMMANDS[name][1]
            files._exchange = chance.choice([exchange, lambda *_: False])
            while True:
                reset(name, warm=warm)
                if interrupt(line, how, share := chance.random(), *costs[warm]):
                    break
            print(f"{name}: {how} at {share:.0%}", flush=True)
            assert forked(lambda: verify(line, old, new)) == 0  # noqa: B023
        assert len(list(Path("slides").iterdir())) == SLIDES, "something was written beside the slides"
    print(f"Nothing was lost in {kills} kills and {full_disks} full disks.")
