"""Training from the cache at the paper's size: alone, beside a busy process, and against torchmil's CLAM-SB.

The first run fills WORK with 200 synthetic slides of 5,000 patches and their generated features.
The peer needs: pip install --no-deps torchmil tensordict einops orjson pyvers
"""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch

import napari_msdamil as msd
from benchmarks.generated import generated_slide
from benchmarks.measures import Stopwatch, in_new_process, peak_gb
from napari_msdamil.cohort.splits import patient_folds
from napari_msdamil.encoding.features import missing
from napari_msdamil.encoding.table import DEFAULT
from napari_msdamil.encoding.trial import trial
from napari_msdamil.workflows.sources.samples import training_parts
from napari_msdamil.workflows.tools import Tools

SIDE = 71 * 224
PEER_EPOCHS, PEER_STEPS = 10, 100


def cohort(work, slides):
    return [msd.Case(Path(work) / f"{i}.tiff", "ab"[i % 2], f"patient {i}") for i in range(slides)]


def fill(work, slides, encoder):
    """Class b has a tenth of its patches shifted in 50 features. Returns the number of features."""
    tools = Tools.load(msd.Settings(encoder=encoder), msd.Progress())
    width = trial(tools.encoder, tools.settings.patch_size)[0].shape[1]
    random = np.random.default_rng(0)
    pool = random.exponential(0.1, (20_000, width)).astype(np.float16)
    for seed, case in enumerate(cohort(work, slides)):
        if not case.slide.exists():
            generated_slide(case.slide, SIDE, seed, quality=5)
        for patches, rows in training_parts(tools.survey(case, msd.Progress()), tools.settings):
            part = patches.take(rows) if patches.variant else patches
            if missing(part, tools.encoder):
                features = pool[random.integers(len(pool), size=len(part))]
                features[::10, :50] += 0.3 * (case.label == "b")
                tools.encoder.store_of(part).write(part.grid.cells, features)
    return width


def ours(work, slides, encoder):
    """The clock covers all of `train`, from opening the slides to the figures on held-out patients."""
    train = msd.train
    with Stopwatch() as watch:
        model = train(cohort(work, slides), encoder=encoder)
    return watch.seconds, f"{watch}, peak {peak_gb():.1f} GB, AUC {model.held_out['auc']['value']:.3f}"


def peer_epoch(slides, width):
    """Return the seconds of one epoch of every fold, from some steps on both scales' features in memory."""
    from torchmil.models import CLAM_SB

    network = CLAM_SB(in_shape=(width,))
    optimiser = torch.optim.Adam(network.parameters(), 1e-4, fused=True)
    bags = torch.rand(8, 1, msd.Settings.regions * 5 // 4, width)

    def step(number):
        optimiser.zero_grad()
        _, losses = network.compute_loss(torch.tensor([float(number % 2)]), bags[number % len(bags)])
        sum(losses.values()).backward()
        optimiser.step()

    step(0)
    with Stopwatch() as watch:
        for number in range(PEER_STEPS):
            step(number)
    folds = patient_folds(cohort("", slides), msd.Settings.folds, 0)
    return watch.seconds / PEER_STEPS * sum(len(fold.train) for fold in folds)


def main(work: Path, slides: int = 200, encoder: str = DEFAULT, busy: bool = True):
    work.mkdir(parents=True, exist_ok=True)
    os.environ["MSDAMIL_CACHE"] = str(work)
    width = in_new_process(fill, work, slides, encoder)
    first, text = in_new_process(ours, work, slides, encoder)
    print(f"{slides} slides, {width} features. Only the first run in WORK looks for copies.\nAlone: {text}")
    if busy:
        alone, text = in_new_process(ours, work, slides, encoder)
        print(f"Again: {text}", flush=True)
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
            try:
                beside, text = in_new_process(ours, work, slides, encoder)
            finally:
                other.kill()
        print(f"Again, beside a busy process: {text}; {beside / alone:.2f} times as long")
    if find_spec("torchmil"):
        epoch = in_new_process(peer_epoch, slides, width)
        print(
            f"CLAM-SB, from {PEER_STEPS} steps: {epoch:.1f} s an epoch, {PEER_EPOCHS * epoch:.0f} s for "
            f"{PEER_EPOCHS}, which is {PEER_EPOCHS * epoch / first:.1f} times our first run"
        )
