"""Patterns, similar patches and a rule's preview, from the cache of 200 slides with 5,000 positions each.

WORK is that of the benchmark `training`. The first run fills it with synthetic slides and generated features.
"""

import os
from pathlib import Path

import napari_msdamil as msd
from benchmarks.measures import Stopwatch, in_new_process, peak_gb
from benchmarks.speed.training import cohort, fill
from napari_msdamil.encoding.table import DEFAULT


def train(work, slides, encoder):
    msd.train(cohort(work, slides), encoder=encoder).save(Path(work) / f"model-{slides}")


def measure(work, slides):
    model = msd.load_model(Path(work) / f"model-{slides}")
    model.backbone()
    cases = cohort(work, slides)
    find = msd.patterns
    with Stopwatch() as grouping:
        patterns = find(model, cases)
    example = patterns[0].examples[0]
    with Stopwatch() as search:
        matches = msd.similar(model, example.slide, example.position, cases)
    with Stopwatch() as preview:
        matches.selection.galleries()
    return (
        f"{len(patterns)} patterns of {len(patterns.cohort.coordinates):,} patches: {grouping}\n"
        f"Similar patches: {search}\nWhat would be left out: {preview}\nPeak {peak_gb():.1f} GB"
    )


def main(work: Path, slides: int = 200, encoder: str = DEFAULT):
    work.mkdir(parents=True, exist_ok=True)
    os.environ["MSDAMIL_CACHE"] = str(work)
    if not (work / f"model-{slides}").exists():
        in_new_process(fill, work, slides, encoder)
        in_new_process(train, work, slides, encoder)
    print(in_new_process(measure, work, slides))
