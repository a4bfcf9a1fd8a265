"""Processor time and peak memory of each command on tables of tiny slides. Both should grow linearly."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.generated import tiny_cohort, tiny_encoder
from benchmarks.measures import in_new_process, peak_gb

MSDAMIL = [sys.executable, "-c", "from napari_msdamil.cli import main; main()"]
READ = [sys.executable, "-c", "import napari_msdamil as msd; msd.read_cohort('cohort.csv')"]
ENCODER = "--encoder test_resnet.safetensors --augment 0"
COMMANDS = {
    "embed": f"embed cohort.csv {ENCODER}",
    "train": f"train cohort.csv --out model --epochs 2 {ENCODER}",
    "predict": "predict model cohort.csv --out results",
    "evaluate": f"evaluate cohort.csv --out evaluation --epochs 2 {ENCODER}",
}


def measure(command, folder):
    environment = os.environ | {"MSDAMIL_CACHE": "cache"}
    with (folder / "log").open("w") as log:
        child = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, (folder / "log").read_text()
    return f"{usage.ru_utime + usage.ru_stime:7.1f} s {peak_gb(usage):5.2f} GB"


def write_inputs(folder, size):
    tiny_encoder(Path(folder))
    tiny_cohort(Path(folder), size)


def main(sizes: Annotated[list[int] | None, typer.Argument()] = None):
    commands = {"read": READ} | {name: MSDAMIL + words.split() for name, words in COMMANDS.items()}
    for size in sizes or (500, 5000):
        with tempfile.TemporaryDirectory() as work:
            in_new_process(write_inputs, work, size)  # a child's peak starts at its parent's
            for name, command in commands.items():
                print(f"{size:6} slides  {name:14}{measure(command, Path(work))}", flush=True)
