"""Score what labels and strokes teach a segmenter, and what adapted masks do to the methods that use them."""

import tempfile
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from PIL import Image

import napari_msdamil as msd
from benchmarks import DATA
from benchmarks.accuracy.segmenter import iou, on_pixels
from napari_msdamil.core.maps import GLASS, OTHER, STROMA, TUMOR, Map
from napari_msdamil.segmentation.reading import OVERLAP, STEP
from napari_msdamil.segmentation.segmenter import STARTER

STROKE_CELLS = 40, 5
METHODS = ["direct", "ts-ensemble", "ts-ms-da-mil"]


def mask_of(case, segmenter) -> Map:
    return msd.segment(case.open_slide(), segmenter=segmenter, keep=True)


def halves(data: Path) -> tuple[list, list]:
    cases = msd.read_cohort(data / "colon_elsewhere/cohort.csv")
    return cases[::2], cases[1::2]


def colon(data: Path, segmenter) -> None:
    """Taught by tune.csv, and scored on every field of report.csv, at the µm/px that the files state."""
    fields = pd.read_csv(data / "colon/fields.csv")
    adapted = msd.adapt_segmenter(data / "colon/tune.csv", "other", segmenter=segmenter)
    for name, each in (("before", segmenter), ("after", adapted)):
        pairs = {}
        for case in msd.read_cohort(data / "colon/report.csv"):
            called = on_pixels(mask_of(case, each), case.open_slide())
            truth = np.asarray(Image.open(data / "colon/epithelium" / f"{case.slide.stem}.png"))
            for field in fields[fields.slide == case.slide.stem].itertuples():
                area = np.s_[field.y : field.y + field.height, field.x : field.x + field.width]
                kind = "Normal or polyp" if field.diagnosis in ("Normal", "Polyp") else field.diagnosis
                pairs.setdefault(kind, []).append([called[area], truth[area]])
        for kind, own in sorted(pairs.items()):
            called, truth = np.swapaxes(own, 0, 1)
            share = (called == TUMOR).sum() / (called != GLASS).sum()
            overlap = iou(called == TUMOR, truth > 0)
            print(
                f"{name}: {kind}, {len(own)} fields: {share:.1%} tumor, IoU with the epithelium {overlap:.3f}"
            )


def elsewhere(data: Path, segmenter) -> None:
    """Taught by every second slide of colon_elsewhere, and scored on the others. It has no true masks."""
    teachers, scored = halves(data)
    adapted = msd.adapt_segmenter(teachers, "other", segmenter=segmenter)
    rows = [
        {
            "kind": case.slide.stem.rstrip("0123456789"),
            "when": when,
            "tumor": (mask == TUMOR).sum(),
            "tissue": (mask != GLASS).sum(),
        }
        for case in scored
        for when, mask in (
            ("before", mask_of(case, segmenter).values),
            ("after", mask_of(case, adapted).values),
        )
    ]
    sums = pd.DataFrame(rows).groupby(["kind", "when"]).sum()
    print((100 * sums.tumor / sums.tissue).unstack()[["before", "after"]].round(1))


def four_strokes(mask: Map, seed: int) -> Map:
    """Three of Other on false tumor, and one of Stroma: on false tumor or on stroma, by turns."""
    rng = np.random.default_rng(seed)
    painted = np.zeros_like(mask.values)
    for label, on, room in [*[(OTHER, TUMOR, 15)] * 3, (STROMA, [TUMOR, STROMA][seed % 2], 5)]:
        inside = cv2.erode((mask.values == on).view(np.uint8), np.ones((room, room), np.uint8))
        middle = rng.choice(np.argwhere(inside))[::-1]
        angle = rng.uniform(0, np.pi)
        half = np.array([np.cos(angle), np.sin(angle)]) * STROKE_CELLS[0] / 2
        cv2.line(
            painted, *np.round([middle - half, middle + half]).astype(int).tolist(), label, STROKE_CELLS[1]
        )
    return Map(painted, mask.cell)


def polyp(data: Path, segmenter) -> None:
    """Four strokes on the polyp, drawn five times, and what they do there and on report.csv's carcinomas."""
    case = msd.Case(data / "whole_slide/polyp.tiff")
    before = msd.segment(case.slide, segmenter=segmenter, focus=lambda: None)
    carcinomas = [each for each in msd.read_cohort(data / "colon/report.csv") if each.label == "carcinoma"]

    def tumor(masks) -> float:
        return sum(np.count_nonzero(each.values == TUMOR) * (each.cell / 1000) ** 2 for each in masks)

    others = tumor(mask_of(each, segmenter) for each in carcinomas)
    for seed in range(10, 15):
        refined = msd.refine([(case.open_slide(), four_strokes(before, seed))], segmenter=segmenter)
        after = mask_of(case, refined)
        new = replace(after, values=after.values * (before.values != TUMOR))
        on_seams = (np.argwhere(after.values != before.values) % STEP >= STEP - 3 * OVERLAP).mean()
        left = tumor(mask_of(each, refined) for each in carcinomas)
        print(
            f"polyp {tumor([before]):.2f} to {tumor([after]):.2f} mm² of tumor, {tumor([new]):.3f} new; "
            f"{len(carcinomas)} carcinomas {others:.2f} to {left:.2f}; "
            f"density of changes where patches overlap {on_seams * STEP / (3 * OVERLAP):.2f}"
        )


def random_labels(data: Path, segmenter, encoder: str | None) -> None:
    """ts-ensemble on 40 slides of tune.csv, with labels that are drawn at random and teach the segmenter."""
    for seed in range(3):
        labels = np.random.default_rng(seed).permutation(["a", "b"] * 20)
        cases = msd.read_cohort(data / "colon/tune.csv")[40 * seed : 40 * seed + 40]
        cases = [replace(case, label=str(label)) for case, label in zip(cases, labels, strict=True)]
        adapted = msd.adapt_segmenter(cases, "a", segmenter=segmenter)
        with tempfile.TemporaryDirectory() as folder:
            adapted.save(path := f"{folder}/s.safetensors")
            leaked = [replace(case, mask=Path(folder) / f"{case.slide.stem}.png") for case in cases]
            for case in leaked:
                Image.fromarray(on_pixels(mask_of(case, adapted), case.open_slide())).save(case.mask)
            options = {"method": "ts-ensemble", "encoder": encoder, "folds": 4, "augment": 0}
            aucs = [
                msd.train(own, segmenter=file, **options).held_out["auc"]["value"]
                for own, file in ((cases, path), (leaked, None))
            ]
        print("AUC {:.2f}; with the masks that all labels taught, imported: {:.2f}".format(*aucs), flush=True)


def methods(data: Path, segmenter, encoder: str | None) -> None:
    """Trained on tune.csv, and tested on the half of colon_elsewhere that did not teach the segmenter."""
    teachers, scored = halves(data)
    adapted = msd.adapt_segmenter(teachers, "other", segmenter=segmenter)
    for name, each in (("before", segmenter), ("after", adapted)):
        with tempfile.TemporaryDirectory() as folder:
            each.save(path := f"{folder}/s.safetensors")
            for method in METHODS:
                model = msd.train(data / "colon/tune.csv", method=method, encoder=encoder, segmenter=path)
                print(name, method, msd.validate(model, scored, f"{folder}/{method}").summary(), flush=True)


def main(
    part: list[str] | None = None, data: Path = DATA, weights: Path = STARTER, encoder: str | None = None
) -> None:
    """The parts are colon, elsewhere, polyp, random_labels and methods."""
    segmenter = msd.load_segmenter(weights)
    for each in (colon, elsewhere, polyp, random_labels, methods):
        if not part or each.__name__ in part:
            print(each.__doc__, flush=True)
            each(data, segmenter, *[encoder] * (each in (random_labels, methods)))
