"""Time a first prediction and its saving, with and without the fine maps, in turns."""

from pathlib import Path
from unittest import mock

import napari_msdamil as msd
from benchmarks.measures import Stopwatch, empty_cache, peak_gb
from napari_msdamil.workflows.tools import Tools


def main(model: Path, slide: Path, mpp: float | None = None, rounds: int = 2):
    model = msd.load_model(model)
    encoder = Tools(model.settings, model.backbone(), None).encoder
    seconds = {False: [], True: []}
    for is_fine in [False, True] * rounds:
        with (
            empty_cache() as folder,
            mock.patch.object(encoder, "has_squares", is_fine),
            Stopwatch() as watch,
        ):
            result = msd.predict(model, slide, mpp=mpp)
            result.save(folder / "result.zarr")
        assert bool(result.all_outputs[0].detail) == is_fine
        seconds[is_fine].append(watch.cpu)
        print(f"{'With' if is_fine else 'Without'} fine maps: {watch}", flush=True)
    print(
        f"They add {min(seconds[True]) / min(seconds[False]) - 1:.1%} of CPU time. Peak: {peak_gb():.2f} GB"
    )
