"""Time `msdamil segment STUDY --no-tumor` on 200 colon slides that are segmented, and its learning alone."""

import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import napari_msdamil as msd
from benchmarks import DATA
from benchmarks.measures import Stopwatch

MSDAMIL = [sys.executable, "-c", "from napari_msdamil.cli import main; main()"]


def main(data: Path = DATA, slides: int = 200) -> None:
    """Each run draws other slides, so that the cache never holds the masks that they teach."""
    with tempfile.TemporaryDirectory() as folder:
        study = msd.open_study(f"{folder}/study")
        study.add(random.sample(msd.read_cohort(data / "colon/cohort.csv"), slides))
        msd.segment_many(study.path)
        with Stopwatch() as watch:
            msd.adapt_segmenter(study, "other")
        print(f"Learning from {slides} labels: {watch}", flush=True)
        command = [*MSDAMIL, "segment", study.path, "--no-tumor", "other"]
        before = os.times()
        with Stopwatch() as watch:
            subprocess.run(command, check=True, capture_output=True)
        after = os.times()
        cpu = after.children_user + after.children_system - before.children_user - before.children_system
        print(f"The whole command, which also redoes every mask: {watch.seconds:.1f} s ({cpu:.1f} s of CPU)")
