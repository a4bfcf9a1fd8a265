"""The time to sort and filter the table of 20,000 cases in a real window, until it is drawn again.

The cases have ten clinical columns and one model's answers, all random. Their slides do not exist.
"""

import json
from pathlib import Path

import numpy as np

import napari_msdamil as msd
from benchmarks.measures import Stopwatch, empty_cache
from benchmarks.speed.widgets import after, timed
from napari_msdamil.gui.launch import open_viewer
from napari_msdamil.gui.workspace import workspace_of
from napari_msdamil.storage.layout import RESULTS


def write_study(folder, count):
    random = np.random.default_rng(0)
    study = msd.open_study(folder)

    def case(at):
        columns = {f"number {n}": f"{random.normal():.3f}" for n in range(4)}
        columns |= {f"text {n}": f"word {random.integers(10**n)}" for n in range(1, 6)}
        columns["age"] = str(random.integers(30, 90))
        return msd.Case(
            Path(f"s{at}.svs"), "ab"[at % 2], f"p{at // 2}", f"site {at % 40}", 0.5, columns=columns
        )

    cases = study.add(map(case, random.permutation(count)))
    (folder / RESULTS / "model").mkdir(parents=True)
    results = study.results("model")
    first = results.path_of(cases[0])
    msd.Result(slide="", fingerprint="", mpp=0.5, model="m", probabilities={"a": 1, "b": 0}).save(first)
    content = json.loads((first / "zarr.json").read_bytes())
    for each, p in zip(cases, random.random(count), strict=True):
        content["attributes"]["msdamil"]["probabilities"] = {"a": p, "b": 1 - p}
        results.path_of(each).mkdir(exist_ok=True)
        (results.path_of(each) / "zarr.json").write_text(json.dumps(content))


def main(cases: int = 20_000):
    with empty_cache() as folder:
        write_study(folder / "study", cases)
        with Stopwatch() as watch:
            assert len(msd.open_study(folder / "study").table()) == cases
        print(f"study.table(), with opening the study: {watch}")
        workspace = workspace_of(viewer := open_viewer(folder / "study"))
        table = workspace.table

        def step(title, act):
            timed(lambda: None, after(0.5))
            timed(lambda: None, lambda: not table.reader.busy)
            with Stopwatch() as watch:
                act()
                table.repaint()
            print(f"{title}: {1000 * watch.seconds:.0f} ms ({1000 * watch.cpu:.0f} ms of CPU)", flush=True)

        def sort(name):
            step(f"Sort by {name}", lambda: table.view.sort_by(table.model.names.index(name)))

        for tab in ("Train", "Review"):
            print(f"Beside {tab}")
            workspace.show_tab(tab)
            for name in ("slide", "label", "text 5", "model: p_a"):
                sort(name)
            for text in ("age > 40", "word 1", "label = a; model: p_a < 0.5", ""):
                step(f"Filter {text or 'nothing'}", lambda text=text: table.model.filter(text))
        step("Select half of the rows", lambda: table.select(range(cases // 2)))
        sort("age")
        step("Select none", table.view.clearSelection)
        step("By patient", table.by_patient.click)
        viewer.close()
