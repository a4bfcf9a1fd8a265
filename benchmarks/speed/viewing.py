"""Time opening, jumping and panning in a napari window, with our reader and with napari-wsi's.

Each reader runs in a fresh process, on the same views. `--peer` is the Python of an environment that has
napari and napari-wsi. It needs a display of 1920 x 1200.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Literal

import numpy as np

from benchmarks.measures import in_new_process

ZOOMS = (1.0, 0.5, 0.27, 0.1)
"""In screen pixels per level-0 pixel."""
JUMPS, PANS, PAN = 8, 8, 200
CLOCKS = {"wall": time.perf_counter, "cpu": time.process_time}


def reader(name: str) -> Callable:
    if name == "ours":
        from napari_msdamil.gui.reader import get_reader
        from napari_msdamil.slides import levels  # noqa: F401

        return get_reader
    import napari_wsi.backends.openslide  # noqa: F401
    from napari_wsi.reader import wsi_reader_openslide

    return wsi_reader_openslide


def measure(name: str, path: str, places: list[list[float]], clock_name: str) -> dict[str, float]:
    """Return milliseconds. Slicing is the time in which the layer fetches the pixels of a view."""
    import dask.array as da
    import napari
    from qtpy.QtWidgets import QApplication

    clock = CLOCKS[clock_name]
    get_reader, viewer = reader(name), napari.Viewer()
    viewer.window.resize(1920, 1150)
    canvas, camera, sliced = viewer.window._qt_viewer.canvas.native, viewer.scene.camera, []

    def frame() -> float:
        sliced.clear()
        QApplication.processEvents()
        canvas.repaint()
        return 1000 * sum(sliced)

    viewer.add_image(
        da.zeros((8, 8, 3), dtype=np.uint8)
    )  # napari's and dask's first-time costs are no reader's
    viewer.canvas.overlays.scale_bar.visible = True  # our reader turns it on, so both get one
    frame()
    viewer.layers.clear()
    began = clock()
    layer = viewer.add_layer(napari.layers.Layer.create(*get_reader(path)(path)[0]))
    frame()
    times, refresh = {"first frame": 1000 * (clock() - began)}, layer.set_view_slice

    def timed_slice() -> None:
        began = clock()
        refresh()
        sliced.append(clock() - began)

    def move(place: np.ndarray, zoom: float) -> float:
        camera.center, camera.zoom = layer.data_to_world(place), zoom / layer.scale[0]
        return frame()

    layer.set_view_slice = timed_slice
    for zoom, some in zip(ZOOMS, np.split(np.array(places), len(ZOOMS)), strict=True):
        times[f"jump at zoom {zoom}"] = statistics.mean(move(place, zoom) for place in some)
        steps = (some[-1] + np.array([0, step * PAN / zoom]) for step in range(1, PANS + 1))
        times[f"pan at zoom {zoom}"] = statistics.mean(move(place, zoom) for place in steps)
    return times


def tissue_places(path: str) -> list[list[float]]:
    import napari_msdamil as msd

    slide = msd.open_slide(path)
    cells = np.argwhere((tissue := msd.tissue(slide)).values)
    return (np.random.default_rng(0).choice(cells, JUMPS * len(ZOOMS)) * tissue.cell / slide.mpp).tolist()


def main(slide: str, peer: str = "", clock: Literal["wall", "cpu"] = "wall", repeats: int = 3) -> None:
    places = tissue_places(slide)
    pythons = {"ours": sys.executable, "napari-wsi": peer}
    runs = {name: [] for name, python in pythons.items() if python}
    for name in [*runs] * repeats:
        runs[name].append(in_new_process(measure, name, slide, places, clock, python=pythons[name]))
    table = {
        what: {f"{name} ms": round(statistics.median(run[what] for run in runs[name]), 1) for name in runs}
        for what in runs["ours"][0]
    }
    for row in table.values() if peer else ():
        row["ratio"] = round(row["napari-wsi ms"] / max(row["ours ms"], 0.1), 1)
    print(json.dumps(table, indent=1))
