"""How often a provisional answer has the class of the final one, from the first sample and the denser one.

MODEL is trained on colon/tune.csv. Each slide of the TABLES is enlarged to the tissue of a 40,000 px slide,
by drawing its scored patches again and again. For a focus, a disc of a benign slide is then replaced by a
carcinoma's patches. Slides with more than 100 patches are also taken as they are.
"""

from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

import napari_msdamil as msd
from napari_msdamil.tissues.grid import grid_over
from napari_msdamil.workflows.predict.order import FIRST, SAMPLED, SampleFirst
from napari_msdamil.workflows.predict.provisional import provisional
from napari_msdamil.workflows.region import scores_from

RADIUS = 4500.0
"""In µm. A disc of this size has the tissue of the speed benchmarks' 40,000 px slides."""
FOCI = 0.3, 0.1, 0.02


def enlarged(outputs, random):
    side = np.arange(-RADIUS, RADIUS, 56)
    disc = msd.Map(np.hypot(side[:, None], side) < RADIUS, 56)
    grids = [grid_over(disc, (2 * RADIUS, 2 * RADIUS), each.scale, each.size) for each in outputs.grids]
    rows = [random.integers(len(old), size=len(new)) for old, new in zip(outputs.grids, grids, strict=True)]
    return replace(outputs.take(rows), grids=grids, tissue=disc)


def with_focus(benign, tumor, share, random):
    radius = RADIUS * share**0.5
    angle = random.uniform(0, 2 * np.pi)
    middle = RADIUS + (RADIUS - radius) * random.random() ** 0.5 * np.array([np.sin(angle), np.cos(angle)])
    inside = [np.hypot(*(grid.centres() - middle).T) < radius for grid in benign.grids]
    values = [
        np.where(at[:, None], *pair) for at, *pair in zip(inside, tumor.values, benign.values, strict=True)
    ]
    shares = [np.where(*each) for each in zip(inside, tumor.shares, benign.shares, strict=True)]
    return replace(benign, values=values, shares=shares)


def agreement(result, outputs):
    """Return whether each of the two samples gives the final class."""
    final = scores_from(result, result.task, {"whole": outputs}).prediction
    rows = {part: np.arange(len(grid)) for part, grid in enumerate(outputs.grids)}
    batches = SampleFirst(outputs.grids, None)(rows, 4)
    seen = [np.full_like(each, np.nan) for each in outputs.values]
    same = []
    for more in (FIRST, max(round(SAMPLED * sum(map(len, outputs.grids))) - FIRST, 0)):
        for batch in islice(batches, more // 4):
            seen[batch.part][:, batch.rows] = outputs.values[batch.part][:, batch.rows]
        so_far = provisional(result, result.task, {"whole": replace(outputs, values=seen)}, outputs.tissue)
        same.append(so_far.prediction == final)
    return [*same, final == "carcinoma"]


def report(title, rows):
    first, denser, called = np.sum(rows, axis=0)
    print(f"  {title}: {first} and {denser} of {len(rows)} agree; {called} are called carcinoma", flush=True)


def main(model: Path, tables: list[Path]):
    model = msd.load_model(model)
    random = np.random.default_rng(0)
    for table in tables:
        print(table)
        cases = msd.read_cohort(table)
        results = [msd.predict(model, case.slide) for case in cases]
        if large := [each for each in results if sum(map(len, each.all_outputs[0].grids)) > 100]:
            report("as they are", [agreement(each, each.all_outputs[0]) for each in large])
        grown = [enlarged(each.all_outputs[0], random) for each in results]
        report("enlarged", [agreement(*pair) for pair in zip(results, grown, strict=True)])
        tumors = [each for each, case in zip(grown, cases, strict=True) if case.label == "carcinoma"]
        benign = [each for each, case in zip(grown, cases, strict=True) if case.label != "carcinoma"]
        for share in () if large else FOCI:
            mixed = [with_focus(*pair, share, random) for pair in zip(benign, tumors, strict=False)]
            report(f"a focus of {share:.0%}", [agreement(results[0], each) for each in mixed])
