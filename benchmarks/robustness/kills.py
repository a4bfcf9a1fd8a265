"""Kill commands at random moments or fill their disk, and check that nothing is lost. Needs fork.

Half of the kills come after a random time and half at a random write, where time alone rarely lands.
In half of the rounds folders cannot be exchanged in one step, as on Windows and NFS.
"""

import contextlib
import errno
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
from pathlib import Path

import torch

import napari_msdamil as msd
from benchmarks.generated import tiny_cohort, tiny_encoder
from napari_msdamil import cli
from napari_msdamil.core import files
from napari_msdamil.core.keys import digest

QUICK = "--encoder test_resnet.safetensors --folds 2 --epochs 1 --augment 0 --precision fp32"
PREDICT = "cohort.csv --out out --encoder test_resnet.safetensors"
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
    "segment": (None, "segment cohort.csv --out out"),
    "embed": (None, "embed cohort.csv --encoder test_resnet.safetensors --augment 0 --precision fp32"),
}


def msdamil(command):
    sys.argv = ["msdamil", *command.split()]
    with contextlib.redirect_stdout(io.StringIO()) as said, contextlib.redirect_stderr(said):
        try:
            cli.main()
        except SystemExit as stop:
            return stop.code or 0, said.getvalue()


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


def contents():
    """Return a hash of each thing in the output as the product reads it, which raises if it is not whole."""
    files.recover(out := Path("out"))
    if (out / "weights.safetensors").exists() or (out / "model.json").exists():
        return {"model": msd.load_model(out).fingerprint}
    names = {path.name.removeprefix(".replaced-") for path in out.glob("*")}
    found = {}
    for path in (out / name for name in names if not name.startswith(".")):
        if path.suffix == ".zarr":
            result = msd.load_result(path)
            found[path.name] = digest(
                result.model, result.probabilities, result.mask, *result.attention.values()
            )
        else:
            found[path.name] = digest(path.read_bytes()) if path.suffix != ".html" else path.read_text()[-9:]
    return found


def reset(name, *, warm):
    for folder, source in (("out", f"before {name}"), ("cache", "warm" if warm else "")):
        shutil.rmtree(folder, ignore_errors=True)
        if source and Path(source).exists():
            shutil.copytree(source, folder)


def rehearse(name):
    """Return the old and new contents and, for a cold and a warm cache, the seconds and writes it takes."""
    before, command = COMMANDS[name]
    reset(name, warm=False)
    if before:
        assert msdamil(before)[0] == 0
        shutil.copytree("out", f"before {name}")
    old = contents()
    assert msdamil(command)[0] == 0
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
    waiting = {path.name for path in Path("out/.finished-evaluation").glob("*")}
    assert old.keys() <= now.keys() | waiting, "something is gone"
    assert all(each in (old.get(name), new.get(name)) for name, each in now.items()), "neither old nor new"
    done = {
        path: path.stat().st_ino
        for path in Path("out").glob("*.zarr")
        if now.get(path.name) == new.get(path.name, 0)
    }
    status, said = msdamil(command)
    assert status == 0 or now == new, said
    assert contents() == new, "the second run ends elsewhere"
    assert all(path.stat().st_ino == inode for path, inode in done.items()), "a finished slide was done again"
    assert not [*Path().glob(".draft-*"), *Path("out").glob(".draft-*")], "a draft is left"
    return 0


def main(kills: int = 50, full_disks: int = 20, seed: int = 0, command: list[str] | None = None):
    names = command or list(COMMANDS)
    torch.set_num_threads(1)
    chance, exchange = random.Random(seed), files._exchange
    with tempfile.TemporaryDirectory() as work, contextlib.chdir(work):
        os.environ["MSDAMIL_CACHE"] = "cache"
        tiny_encoder(Path())
        tiny_cohort(Path(), 4)
        for name, model_seed in (("old", 1), ("new", 0)):
            assert msdamil(f"train cohort.csv --out {name} {QUICK} --seed {model_seed}")[0] == 0
        known = {name: rehearse(name) for name in names}
        ways = [("time", "write")[n % 2] for n in range(kills)] + ["full disk"] * full_disks
        for number, how in enumerate(ways):
            name, warm = names[number // 2 % len(known)], chance.random() < 0.5
            old, new, costs = known[name]
            line = COMMANDS[name][1]
            files._exchange = chance.choice([exchange, lambda *_: False])
            while True:
                reset(name, warm=warm)
                if interrupt(line, how, share := chance.random(), *costs[warm]):
                    break
            print(f"{name}: {how} at {share:.0%}", flush=True)
            assert forked(lambda: verify(line, old, new)) == 0  # noqa: B023
        assert len(list(Path("slides").iterdir())) == 4, "something was written beside the slides"
    print(f"Nothing was lost in {kills} kills and {full_disks} full disks.")
