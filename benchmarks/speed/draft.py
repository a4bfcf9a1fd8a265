"""The time to a draft and to the full model, from an empty cache, and how much accuracy the draft gives up.

WORK keeps the slides. They are laid out from one pool of colon fields, so held-out slides repeat tissue of
the training slides. So the figures show what a small sample misses, and nothing about new patients.
"""

from pathlib import Path
from time import perf_counter

import napari_msdamil as msd
from benchmarks.generated import colon_slide
from benchmarks.measures import empty_cache
from napari_msdamil.evaluation.metrics.summary import main_figure

LIGHT = "mobilenetv3_small_100.lamb_in1k"
CARCINOMA = {"diffuse": 0.33, "focal": 0.02}
"""The share of the tissue, in every second slide."""


def cohort(work, kind, slides, side):
    cases = []
    for number in range(slides):
        label, share = ("carcinoma", CARCINOMA[kind]) if number % 2 else ("other", 0)
        slide = colon_slide(work / f"{side}-{share}-{number}.svs", side, carcinoma=share, seed=number)
        cases.append(msd.Case(slide, label, f"patient {number}"))
    return cases


def accuracy(model, cases, out):
    """Training scores a draft on its samples, whereas a prediction reads all of a slide."""
    rows = msd.predict_many(model, cases, out, out_of_fold=True)
    right = (rows.prediction == rows.label).sum()
    return (
        f"held-out {main_figure(model.held_out)}; right on {right} of {len(rows)} whole slides, out of fold"
    )


def timed(cases, encoder):
    """Return the draft and the full model of one run, each with the seconds until it was there."""
    models = []
    train = msd.train

    def arrived(model):
        models.append((model, perf_counter() - began))

    began = perf_counter()
    arrived(train(cases, encoder=encoder, on_draft=arrived))
    return models


def main(
    work: Path, kinds: str = ",".join(CARCINOMA), slides: int = 24, side: int = 20_000, encoder: str = LIGHT
):
    for kind in kinds.split(","):
        cases = cohort(work, kind, slides, side)
        with empty_cache() as folder:
            (draft, early), (full, late) = timed(cases, encoder)
            print(
                f"{kind}: draft after {early:.0f} s, full model after {late:.0f} s: {late / early:.1f} times"
            )
            for name, model in (("draft", draft), ("full", full)):
                print(f"{kind}, {name}: {accuracy(model, cases, folder / name)}", flush=True)
