"""Slide to features, against the same encoder and threads on patches that are already in memory.

    python benchmarks/pipeline.py SLIDE...

The two take turns, since a machine's speed drifts.
"""

import os
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import napari_msdamil as msd
from napari_msdamil.encoding.threads import in_threads
from napari_msdamil.workflows.embed import Tools

settings = msd.Settings(scales=0.5, device="cpu")


def alone(slide):
    patches = tools.survey(msd.Case(slide), msd.Progress()).overview
    batches, began = [patches[patches.sample(encoder.batch)]] * (600 // encoder.batch), perf_counter()
    return sum(len(features) for _, features in in_threads(encoder, iter(batches))) / (perf_counter() - began)


def whole(slide):
    began = perf_counter()
    return msd.embed(slide, settings)[0] / (perf_counter() - began)


for slide in map(Path, sys.argv[1:]):
    rates = {alone: [], whole: []}
    for job in (alone, whole, alone, whole, alone):
        with tempfile.TemporaryDirectory() as os.environ["MSDAMIL_CACHE"]:
            encoder = (tools := Tools.load(settings, msd.Progress())).encoder
            rates[job].append(job(slide))
    ready, read = (sum(each) / len(each) for each in rates.values())
    print(f"{slide.name}: {read:.1f}/s, the encoder alone {ready:.1f}/s: {read / ready:.0%}", flush=True)
