"""The time to open a study of many slides and three models, in a new process and after it has moved.

The results are copies of one, without its maps, which opening a study does not read.
"""

import json
import sys
from dataclasses import replace
from pathlib import Path

from benchmarks.measures import Stopwatch, empty_cache, in_new_process

MODELS = 3
COLUMNS = 9


def write_study(folder, slides):
    import napari_msdamil as msd
    from benchmarks.generated import tiny_cohort, tiny_encoder

    folder = Path(folder)
    cases = msd.read_cohort(tiny_cohort(folder, slides))
    clinical = {f"column {number}": "some value" for number in range(COLUMNS - 3)}
    study = msd.open_study(folder / "study")
    with Stopwatch() as adding:
        cases = study.add([replace(case, columns=case.columns | clinical) for case in cases])
    model = msd.train(cases[:4], encoder=tiny_encoder(folder), folds=2, augment=0)
    for _ in range(MODELS):
        results = study.results(study.add_model(model))
        msd.predict_many(model, cases[:1], results)
        content = json.loads((results.path_of(cases[0]) / "zarr.json").read_bytes())
        for case in cases[1:]:
            content["attributes"]["msdamil"] |= {"slide": str(case.slide), "fingerprint": case.fingerprint}
            results.path_of(case).mkdir()
            (results.path_of(case) / "zarr.json").write_text(json.dumps(content, indent=2))
    for case in cases[::10]:
        study.change_review(case, lambda review: replace(review, note="seen"))
    return f"Adding {slides:,} tiny slides: {adding}"


def open_it(folder, slides):
    with Stopwatch() as importing:
        from napari_msdamil import open_study
    with Stopwatch() as opening:
        study = open_study(folder)
        assert (len(study.cases), len(study.models), study.missing) == (slides, MODELS, [])
    lines = [f"Importing: {importing}", f"Opening, with the cases and the check of their files: {opening}"]
    for name in study.models:
        with Stopwatch() as reading:
            assert sum(entry.status == "ok" for entry in study.results(name)) == slides
        lines.append(f"All scores and reviews of {name}: {reading}")
    with Stopwatch() as editing:
        study.update([replace(study.cases[0], label="other")])
    assert "torch" not in sys.modules
    return "\n".join([*lines, f"Saving an edit of one case: {editing}"])


def main(slides: int = 5000):
    with empty_cache() as folder:
        print(in_new_process(write_study, folder / "here", slides), flush=True)
        print(in_new_process(open_it, (folder / "here").rename(folder / "there") / "study", slides))
