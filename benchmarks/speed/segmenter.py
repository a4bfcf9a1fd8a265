"""Time segmenting against embedding, and Update on screen."""

import time
from contextlib import suppress
from pathlib import Path

import numpy as np

import napari_msdamil as msd
from benchmarks.measures import Stopwatch, empty_cache, in_new_process, peak_gb
from napari_msdamil.core.errors import Cancelled
from napari_msdamil.core.maps import STROMA, TUMOR
from napari_msdamil.segmentation.masks import CELL, Block, blank_mask

SCREEN = 270, 480
"""In cells: 1920 x 1080 px at 1 µm/px."""


def whole_slide(name: str, path: str) -> str:
    """Run in a process of its own, so that the peak memory is this job's."""
    segment, embed = msd.segment, msd.embed  # imports are not timed
    with Stopwatch() as watch:
        if name == "segment":
            segment(path, device="cpu")
        else:
            embed(path, method="attention-mil", scales=(0.5,), device="cpu")
    return f"{name}: {watch}, {peak_gb():.2f} GB"


def update(path: str) -> str:
    """Paint ten strokes in a screen full of tissue, and time the first new block and the last on screen."""
    from napari_msdamil.workflows.segment.slide import tissue_cells
    from napari_msdamil.workflows.segment.strokes import read_ahead

    slide, rng = msd.open_slide(path), np.random.default_rng(0)
    tissue, strokes, refine = tissue_cells(slide), blank_mask(slide), msd.refine
    corners = rng.choice(np.argwhere(tissue[::16, ::16]) * 16, 200)
    top, left = max(corners, key=lambda at: tissue[at[0] :, at[1] :][: SCREEN[0], : SCREEN[1]].sum())
    screen = np.s_[top : top + SCREEN[0], left : left + SCREEN[1]]
    for label, (y, x) in zip([TUMOR, STROMA] * 5, rng.choice(np.argwhere(tissue[screen]), 10), strict=True):
        strokes.values[screen][y : y + 3, x : x + 25] = label
    stale, box, times = tissue.copy(), np.add([top, left] * 2, [0, 0, *SCREEN]) * CELL, []

    read_ahead(slide, msd.load_segmenter(), lambda: tuple(box), msd.Progress())  # as picking up a brush does

    def listen(event: object) -> None:
        if isinstance(event, Block):
            stale[event.window] = False
            times.append(time.perf_counter() - began)
            if not stale[screen].any():
                raise Cancelled

    began, cpu = time.perf_counter(), time.process_time()
    with suppress(Cancelled):
        refined = refine([(slide, strokes)], device="cpu")
        msd.segment(
            slide, segmenter=refined, device="cpu", focus=lambda: tuple(box), progress=msd.Progress(listen)
        )
    cost = f"{time.process_time() - cpu:.1f} CPU s"
    return f"update: middle of the screen {times[0]:.1f} s, all of it {times[-1]:.1f} s, {cost}"


def main(slide: Path, only_update: bool = False) -> None:
    whole = [] if only_update else [(whole_slide, "segment"), (whole_slide, "embed")]
    with empty_cache():
        for job in (*whole, (update,)):
            print(in_new_process(*job, slide), flush=True)
