"""A quick prediction beside a full one, and beside LazySlide's defaults for the features of one scale.

Each has a process of its own and an empty cache. The clock runs from opening the slide's file to the answer,
as in `features`. --lazyslide names the Python of a venv that has it.
"""

from pathlib import Path

from benchmarks.measures import Stopwatch, empty_cache, in_new_process
from benchmarks.speed import features


def predictions(model, slide, *choices):
    """Return the seconds and the answer of each choice of `quick`, one after the other on the same cache."""
    import napari_msdamil as msd

    model = msd.load_model(model)
    model.backbone()
    rows = []
    for quick in choices:
        with Stopwatch() as watch:
            result = msd.predict(model, slide, quick=quick)
        rows.append((watch.seconds, result.probabilities))
    return rows


def main(model: Path, slide: Path, lazyslide: str = ""):
    with empty_cache():
        (quick, estimate), (rest, _) = in_new_process(predictions, model, slide, True, False)
    print(f"Quick: {quick:.1f} s, {estimate}. A full run after it: {rest:.1f} s", flush=True)
    with empty_cache():
        ((full, answer),) = in_new_process(predictions, model, slide, False)
    print(f"Full: {full:.1f} s, {full / quick:.1f} times as long, {answer}", flush=True)
    if lazyslide:
        (row,) = features.measure("lazyslide", slide, features.DEFAULT, python=lazyslide)
        print(f"LazySlide takes {row['patches'] / row['rate'] / quick:.1f} times as long")
