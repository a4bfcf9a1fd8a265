"""Slide to features, against the same encoder and threads on patches that are already in memory.

The two take turns, since a machine's speed drifts.
"""

from pathlib import Path

import napari_msdamil as msd
from benchmarks.measures import Stopwatch, empty_cache
from napari_msdamil.encoding.threads import in_threads
from napari_msdamil.workflows.tools import Tools

SETTINGS = msd.Settings(scales=0.5, device="cpu")


def alone(slide, tools):
    patches = tools.survey(msd.Case(slide), msd.Progress()).overview
    batches = [patches[patches.sample(tools.encoder.batch)]] * (600 // tools.encoder.batch)
    with Stopwatch() as watch:
        count = sum(len(features) for _, features in in_threads(tools.encoder, iter(batches)))
    return count / watch.seconds


def whole(slide, _):
    with Stopwatch() as watch:
        count = msd.embed(slide, SETTINGS)[0]
    return count / watch.seconds


def main(slides: list[Path]):
    for slide in slides:
        rates = {alone: [], whole: []}
        for job in (alone, whole, alone, whole, alone):
            with empty_cache():
                tools = Tools.load(SETTINGS, msd.Progress())
                assert tools.encoder  # which loads it, before any clock starts
                rates[job].append(job(slide, tools))
        ready, read = (sum(each) / len(each) for each in rates.values())
        print(f"{slide.name}: {read:.1f}/s, the encoder alone {ready:.1f}/s: {read / ready:.0%}", flush=True)
