"""Patterns, similar patches and a rule's preview, from the cache of 200 slides with 5,000 positions each.

WORK is that of the benchmark `training`. The first run fills it with synthetic slides and generated features.
With a display, each job is also cancelled and run in a window, whose stalls are timed as in `widgets`.
"""

import os
import tempfile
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


def in_window(work, slides, study):
    from benchmarks.speed.widgets import idle, job, step
    from napari_msdamil.gui.launch import dock, open_viewer

    made = msd.open_study(study)
    made.add(cohort(work, slides))
    made.add_model(Path(work) / f"model-{slides}")
    tab = dock(viewer := open_viewer(Path(study)), "Patterns")
    tab.session.choose_model(made.models[0])
    job("Patterns", tab.show_button.click, tab.jobs, 8)
    step("Their pictures", lambda: None, idle(tab.home.jobs))
    step("Open a picture's slide", tab.home.strips[0].tiles[0].click, idle(tab.on_slide.jobs))
    step("Find similar", tab.similar_button.click, idle(tab.jobs))
    step("Their pictures", lambda: None, idle(tab.front.jobs))
    step("Ignore tissue like this", tab.front.ignore_button.click, idle(tab.jobs))
    page = tab.front
    step("What would be left out", lambda: None, lambda: bool(page.strips[2].tiles))
    before = page.summary.text()
    step("Narrower", lambda: page.reach.setValue(0), lambda: page.summary.text() != before)
    job("Train again, and the new patterns", page.train_button.click, tab.jobs, 5)
    viewer.close()
    return f"Peak with the window {peak_gb():.1f} GB"


def main(work: Path, slides: int = 200, encoder: str = DEFAULT):
    work.mkdir(parents=True, exist_ok=True)
    os.environ["MSDAMIL_CACHE"] = str(work)
    if not (work / f"model-{slides}").exists():
        in_new_process(fill, work, slides, encoder)
        in_new_process(train, work, slides, encoder)
    print(in_new_process(measure, work, slides), flush=True)
    if os.environ.get("DISPLAY"):
        with tempfile.TemporaryDirectory() as folder:
            print(in_new_process(in_window, work, slides, f"{folder}/study", MSDAMIL_DATA=folder))
