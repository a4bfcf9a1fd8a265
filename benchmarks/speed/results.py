"""Time a stored result: loading, evidence, a region, the viewer and exports.

The outputs are random, from five networks at two scales over the slide's real tissue, and the mask is
that tissue in stripes. The viewer's figures include drawing the next frame. It needs a display.
"""

from collections.abc import Callable
from pathlib import Path
from time import perf_counter, thread_time

import napari
import numpy as np
from qtpy.QtWidgets import QApplication

import napari_msdamil as msd
from benchmarks.measures import empty_cache
from napari_msdamil.exports.drawing.views import EVIDENCE, View
from napari_msdamil.gui.launch import dock
from napari_msdamil.methods.outputs import Outputs
from napari_msdamil.methods.tasks import Classification
from napari_msdamil.segmentation.masks import blank_mask
from napari_msdamil.slides.slide import Slide
from napari_msdamil.slides.writer import write_slide
from napari_msdamil.storage.results.result import load_scores
from napari_msdamil.tissues.detection import find_tissue
from napari_msdamil.tissues.grid import grid_over
from napari_msdamil.workflows.export import FORMATS
from napari_msdamil.workflows.region import scores_from


def timed(title: str, act: Callable[[], object]) -> None:
    QApplication.processEvents()
    wall, cpu = perf_counter(), thread_time()
    act()
    QApplication.processEvents()
    print(f"{title:40}{perf_counter() - wall:8.3f} s{thread_time() - cpu:8.3f} s of this thread", flush=True)


def made_up(slide: Slide) -> msd.Result:
    tissue, random = find_tissue(slide), np.random.default_rng(0)
    grids = [grid_over(tissue, slide.extent, scale, 224) for scale in (0.5, 1.0)]
    values = [random.normal(0, 2, (5, len(grid), 3)).astype(np.float32) for grid in grids]
    pooling = {"temperatures": [1.0] * 5, "weight": 1.0, "pooling": "attention", "in_bags": False}
    mask = tissue.resample(blank_mask(slide))
    stripes = np.uint8(1 + np.arange(mask.values.shape[1]) // 50 % 2)
    print(f"{slide.path.name}: {sum(map(len, grids)):,} patches")
    blank = msd.Result.of(slide, mask=msd.Map(mask.values * stripes, mask.cell))
    return scores_from(
        blank,
        Classification(["a", "b"]),
        {"whole": Outputs(grids=grids, values=values, tissue=tissue, **pooling)},
    )


def measure(slide: Slide, folder: Path) -> None:
    viewer, result, path = napari.Viewer(), made_up(slide), folder / "result.zarr"
    viewer.window.resize(1366, 728)
    session = dock(viewer, "Predict").session
    small = msd.open_slide(
        write_slide(folder / "small.tif", np.full((900, 900, 3), (230, 150, 200), np.uint8), 0.5)
    )
    session.show_result(made_up(small), small)
    timed("Save", lambda: result.save(path))
    timed("Load", lambda: msd.load_result(path))
    timed("Load the scores 5,000 times", lambda: all(load_scores(path) for _ in range(5000)))
    y, x = result.all_outputs[0].grids[0].centres()[0]
    square = [(y, x), (y, x + 2000), (y + 2000, x + 2000), (y + 2000, x)]
    timed("Score a region of 2 x 2 mm", lambda: msd.predict_region(result, msd.regions_map([square], slide)))
    timed("Show it in place of another case", lambda: session.show_result(result, slide))
    display = session.display
    timed("Show the top 10%", lambda: display.set(top=10))
    timed("Show whole patches", lambda: display.set(look="patches"))
    timed("Show fine maps again", lambda: display.set(look="fine", top=100))
    timed("Show evidence, in a new layer", lambda: display.set(wanted=View(EVIDENCE, "a")))
    timed("Change the opacity", lambda: display.set(opacity=70))
    timed("Hover", lambda: setattr(viewer.cursor, "position", (y, x)))
    for name in FORMATS:
        timed(f"Export {name}", lambda name=name: msd.export(path, folder / name, formats=[name]))
    viewer.close()


def main(slide: Path) -> None:
    with empty_cache() as folder:
        measure(msd.open_slide(slide), folder)
