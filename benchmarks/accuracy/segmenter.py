"""Score a segmenter on images that it was not trained on."""

import json
import tempfile
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import tifffile
from PIL import Image
from safetensors import safe_open

import napari_msdamil as msd
from benchmarks import DATA
from napari_msdamil.core.maps import GLASS, STROMA, TUMOR, Map
from napari_msdamil.segmentation.segmenter import STARTER

STROKE_LENGTH, STROKE_WIDTH = 100, 12  # µm
TILE_CLASSES = ["tumor", "stroma", "stroma with single cells", "lymphocytes", "debris", "mucosa", "fat"]
TILE_SIDE = 150
BOTH = [TUMOR, STROMA]


def iou(called: np.ndarray, truth: np.ndarray) -> float:
    return float((called & truth).sum() / (called | truth).sum())


def on_pixels(mask: Map, slide) -> np.ndarray:
    return mask.resample(Map(np.empty(slide.shape, bool), slide.mpp)).values


def mask_of(slide, segmenter) -> np.ndarray:
    return on_pixels(msd.segment(slide, segmenter=segmenter), slide)


def annotated(folder: Path, name: str, mpp: float):
    """Return an image as a slide, and its true mask."""
    if (folder / "images").is_dir():
        image, mask = next((folder / "images").glob(f"{name}.*")), folder / "masks" / f"{name}.png"
    else:
        image, mask = folder / f"{name}.tiff", folder / f"{name}.mask.png"
    return msd.open_slide(image, mpp), np.asarray(Image.open(mask))


def pooled(folder: Path, names: list[str], mpp: float, segmenter) -> tuple[np.ndarray, np.ndarray]:
    """Return the called and the true class of all the pixels of some images."""
    images = [annotated(folder, name, mpp) for name in names]
    called = np.concatenate([mask_of(slide, segmenter).ravel() for slide, _ in images])
    return called, np.concatenate([truth.ravel() for _, truth in images])


def tissue_classes(data: Path, names: list[str], segmenter) -> str:
    """The share of each class's area that is called tumor."""
    shares, kinds = [], []
    for name in names:
        grid = np.asarray(Image.open(data / "tissue_classes" / f"{name}.classes.png"))
        tumor = mask_of(msd.open_slide(data / "tissue_classes" / f"{name}.tiff"), segmenter) == TUMOR
        shares.extend(tumor.reshape(len(grid), TILE_SIDE, -1, TILE_SIDE).mean(axis=(1, 3)).ravel())
        kinds.extend(grid.ravel())
    means = pd.Series(shares).groupby(kinds).mean()
    return ", ".join(f"{name} {means.get(kind, np.nan):.1%}" for kind, name in enumerate(TILE_CLASSES))


def lung(data: Path, names: list[str], segmenter) -> str:
    """IoU over the pixels that truly are tumor or stroma, and over all that have a label."""
    called, truth = pooled(data / "tumor_stroma/lung", names, 1.0, segmenter)
    scores = [iou(called[truth < 2] == each, truth[truth < 2] == each - 1) for each in (TUMOR, STROMA)]
    with_normal = iou(called[truth < 3] == TUMOR, truth[truth < 3] == 0)
    return f"tumor IoU {scores[0]:.3f} ({with_normal:.3f} with normal lung), stroma IoU {scores[1]:.3f}"


def lymph_node(data: Path, names: list[str], segmenter) -> str:
    called, truth = pooled(data / "tumor_stroma/lymph_node", names, 1.0, segmenter)
    return f"tumor IoU {iou(called == TUMOR, truth):.3f}, {(called[~truth] == TUMOR).mean():.1%} of the rest"


def oral(data: Path, names: list[str], segmenter) -> str:
    names = [path.stem for path in (data / "tumor_stroma/oral").glob("*.tiff")]
    called, truth = pooled(data / "tumor_stroma/oral", names, 0.5, segmenter)
    images = [annotated(data / "tumor_stroma/oral", name, 0.5) for name in sorted(names)]
    rows = [
        (
            iou(mask_of(slide, segmenter) == TUMOR, own),
            after_strokes(slide, own, simulated_strokes(own, np.ones_like(own), 0.5, 0), segmenter),
        )
        for slide, own in images
        if 0.1 < own.mean() < 0.9
    ]
    pairs = ", ".join(f"{before:.2f} to {after:.2f}" for before, after in sorted(rows))
    return f"tumor IoU {iou(called == TUMOR, truth):.3f}; mixed images after ten strokes: {pairs}"


def simulated_strokes(truth: np.ndarray, places: np.ndarray, mpp: float, seed: int, classes=BOTH) -> Map:
    """Return five straight strokes a class, each centred at random in `places` and cut off at its edge."""
    rng, painted = np.random.default_rng(seed), np.zeros(truth.shape, np.uint8)
    width = round(STROKE_WIDTH / mpp)
    for each in classes * 5:
        inside = cv2.erode((truth == (each == TUMOR)).astype(np.uint8), np.ones((width // 2,) * 2, np.uint8))
        middle, angle = rng.choice(np.argwhere(inside & places))[::-1], rng.uniform(0, np.pi)
        half = np.array([np.cos(angle), np.sin(angle)]) * STROKE_LENGTH / mpp / 2
        ends = np.round([middle - half, middle + half]).astype(int).tolist()
        painted[cv2.line(np.zeros_like(painted), *ends, 1, width) & inside > 0] = each
    return Map(painted, mpp)


def after_strokes(slide, truth: np.ndarray, strokes: Map, segmenter) -> float:
    """Return the tumor IoU off the strokes."""
    refined = msd.refine([(slide, strokes)], segmenter=segmenter)
    off = (strokes.values == 0) & (on_pixels(refined.strokes(slide), slide) == 0)
    return iou(mask_of(slide, refined)[off] == TUMOR, truth[off])


def breast(data: Path, names: list[str], segmenter) -> str:
    """The tumor IoU, and the same after each of ten sets of strokes, placed in four ways."""
    slide, truth = annotated(data / "tumor_stroma/breast", names[0], 0.5)
    called = mask_of(slide, segmenter) == TUMOR
    parts = [f"tumor IoU {iou(called, truth):.3f}"]
    for where, places, classes in (
        ("anywhere", np.ones_like(truth), BOTH),
        ("on errors", called != truth, BOTH),
        ("of tumor alone, on errors", called != truth, [TUMOR]),
        ("of stroma alone, on errors", called != truth, [STROMA]),
    ):
        sets = (simulated_strokes(truth, places, 0.5, seed, classes) for seed in range(10))
        after = [after_strokes(slide, truth, strokes, segmenter) for strokes in sets]
        parts.append(f"strokes {where} {np.mean(after):.3f} ({min(after):.3f} to {max(after):.3f})")
    return "\n  ".join(parts)


def colon(data: Path, names: list[str], segmenter) -> str:
    """By diagnosis, on the first fields of report.csv's slides, at their real µm/px."""
    fields = pd.read_csv(data / "colon/fields.csv").groupby("slide").first()
    rows = []
    for path in map(Path, pd.read_csv(data / "colon/report.csv").slide):
        field = fields.loc[path.stem]
        area = np.s_[field.y : field.y + field.height, field.x : field.x + field.width]
        with tempfile.TemporaryDirectory() as folder:
            Image.fromarray(tifffile.imread(data / "colon" / path)[area]).save(Path(folder) / "field.png")
            called = mask_of(msd.open_slide(Path(folder) / "field.png", 1.2), segmenter)
        truth = np.asarray(Image.open(data / "colon/epithelium" / f"{path.stem}.png"))[area]
        tumor = called == TUMOR
        counts = {"tissue": called != GLASS, "tumor": tumor, "both": tumor & truth, "either": tumor | truth}
        diagnosis = "Normal or polyp" if field.diagnosis in ("Normal", "Polyp") else field.diagnosis
        rows.append(
            {"diagnosis": diagnosis, "fields": 1} | {name: each.sum() for name, each in counts.items()}
        )
    return "".join(
        f"\n  {each.Index}, {each.fields} fields: {each.tumor / each.tissue:.1%} tumor, "
        f"IoU with the epithelium {each.both / each.either:.3f}"
        for each in pd.DataFrame(rows).groupby("diagnosis").sum().itertuples()
    )


SOURCES = {each.__name__: each for each in (tissue_classes, lymph_node, lung, breast, colon, oral)}


def recipe(weights: Path) -> dict:
    with safe_open(weights, "numpy") as file:
        return {name: json.loads(value) for name, value in file.metadata().items()}


def main(data: Path = DATA, weights: Path = STARTER, source: list[str] | None = None) -> None:
    """Weights that were trained without some sources are scored on those."""
    held_out = recipe(STARTER)["held_out"] | recipe(weights)["held_out"]
    segmenter = msd.load_segmenter(weights)
    for name in source or recipe(weights).get("without") or [*held_out, "colon"]:
        print(f"{name}: {SOURCES[name](data, held_out.get(name, []), segmenter)}", flush=True)
