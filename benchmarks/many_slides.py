"""Processor time and peak memory of each command on tables of tiny slides. Both should grow linearly.

python benchmarks/many_slides.py [SIZE...]
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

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
    return f"{usage.ru_utime + usage.ru_stime:7.1f} s {usage.ru_maxrss / 2**20:5.2f} GB"


for size in map(int, sys.argv[1:] or (500, 5000)):
    with tempfile.TemporaryDirectory() as work:
        subprocess.run([sys.executable, Path(__file__).with_name("tiny.py"), work, str(size)], check=True)
        for name, command in ({"read": READ} | {n: MSDAMIL + c.split() for n, c in COMMANDS.items()}).items():
            print(f"{size:6} slides  {name:14}{measure(command, Path(work))}", flush=True)
