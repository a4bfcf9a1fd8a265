"""The time that `msdamil --help` and `msdamil info` take, as the median of seven runs."""

import statistics
import subprocess
import sys
from pathlib import Path

from benchmarks.measures import Stopwatch


def main(slide: Path):
    command = Path(sys.executable).with_name("msdamil")
    for arguments in (["--help"], ["info", slide]):
        times = []
        for _ in range(7):
            with Stopwatch() as watch:
                subprocess.run([command, *arguments], check=True, capture_output=True)
            times.append(watch.seconds)
        print(f"msdamil {arguments[0]}: {statistics.median(times):.2f} s", flush=True)
