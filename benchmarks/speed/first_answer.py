"""The time from a slide's file to its first provisional answer, with the model loaded and an empty cache."""

from contextlib import suppress
from pathlib import Path
from time import perf_counter

import napari_msdamil as msd
from benchmarks.measures import empty_cache
from napari_msdamil.workflows.tools import Tools


def first_answer(model, slide):
    began = perf_counter()
    stages = {}

    def listen(event):
        if isinstance(event, msd.Provisional):
            waited = perf_counter() - began
            print(f"{waited:.2f} s, of which {stages['Encoding']:.2f} s before encoding. {event}", flush=True)
            raise msd.Cancelled
        stages.setdefault(getattr(event, "stage", ""), perf_counter() - began)

    with suppress(msd.Cancelled):
        msd.predict(model, slide, progress=msd.Progress(listen))


def main(model: Path, slides: list[Path]):
    model = msd.load_model(model)
    assert msd.predict and Tools(model.settings, model.backbone(), None).encoder
    for slide in slides:
        with empty_cache():
            first_answer(model, slide)
