"""Score a segmenter on images that it was not trained on."""

import json
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from PIL import Image
from safetensors import safe_open

import napari_msdamil as msd
from benchmarks import DATA
from napari_msdamil.core.maps import GLASS, OTHER, STROMA, TUMOR, Map
from napari_msdamil.segmentation.segmenter import STARTER
from napari_msdamil.workflows.segment.strokes import refine

STROKE_LENGTH, STROKE_WIDTH = 100, 12  # µm


def iou(found: np.ndarray, truth: np.ndarray) -> float:
    return float((found & truth).sum() / (found | truth).sum())


def on_pixels(mask: Map, slide) -> np.ndarray:
    return mask.resample(Map(np.empty(slide.shape, bool), slide.mpp)).values


def annotated(folder: Path, name: str, mpp: float):
    slide = msd.open_slide(next((folder / "images").glob(f"{name}.*")), mpp)
    return slide, np.asarray(Image.open(folder / "masks" / f"{name}.png"))


def lung(folder: Path, names: list[str], segmenter) -> tuple[float, float]:
    """Return the IoU of tumor and of stroma, pooled over the pixels that truly are one or the other."""
    pairs = []
    for name in names:
        slide, truth = annotated(folder, name, 1.0)
        pairs.append([on_pixels(msd.segment(slide, segmenter=segmenter), slide)[truth < 2], truth[truth < 2]])
    found, truth = np.hstack(pairs)
    return iou(found == TUMOR, truth == 0), iou(found == STROMA, truth == 1)


def simulated_strokes(truth: np.ndarray, places: np.ndarray, mpp: float, seed: int) -> Map:
    """Return ten straight strokes, each centred at random in `places` and cut off at its class's edge."""
    rng, painted = np.random.default_rng(seed), np.zeros(truth.shape, np.uint8)
    width = round(STROKE_WIDTH / mpp)
    for each in [TUMOR, STROMA] * 5:
        inside = cv2.erode((truth == (each == TUMOR)).astype(np.uint8), np.ones((width // 2,) * 2, np.uint8))
        middle, angle = rng.choice(np.argwhere(inside & places))[::-1], rng.uniform(0, np.pi)
        half = np.array([np.cos(angle), np.sin(angle)]) * STROKE_LENGTH / mpp / 2
        ends = np.round([middle - half, middle + half]).astype(int).tolist()
        painted[cv2.line(np.zeros_like(painted), *ends, 1, width) & inside > 0] = each
    return Map(painted, mpp)


def after_strokes(slide, truth: np.ndarray, strokes: Map, segmenter) -> float:
    """Return the tumor IoU off the strokes."""
    refined = refine([(slide, strokes)], segmenter=segmenter)
    off = (strokes.values == 0) & (on_pixels(refined.strokes(slide), slide) == 0)
    return iou(on_pixels(msd.segment(slide, segmenter=refined), slide)[off] == TUMOR, truth[off])


def breast(folder: Path, name: str, segmenter) -> tuple[float, dict[str, list[float]]]:
    """Return the tumor IoU, and the same after each of ten sets of ten strokes, placed in two ways."""
    slide, truth = annotated(folder, name, 0.5)
    found, after = on_pixels(msd.segment(slide, segmenter=segmenter), slide) == TUMOR, {}
    for where, places in (("anywhere", np.ones_like(truth)), ("on errors", found != truth)):
        sets = (simulated_strokes(truth, places, 0.5, seed) for seed in range(10))
        after[where] = [after_strokes(slide, truth, strokes, segmenter) for strokes in sets]
    return iou(found, truth), after


def colon(folder: Path, segmenter, mpp: float) -> pd.DataFrame:
    """Return, for each diagnosis in report.csv, the share of tissue called tumor and the epithelium's IoU."""
    every_field, rows = pd.read_csv(folder / "fields.csv"), []
    for path in map(Path, pd.read_csv(folder / "report.csv").slide):
        slide = msd.open_slide(folder / path, mpp)
        mask = on_pixels(msd.segment(slide, segmenter=segmenter), slide)
        epithelium = np.asarray(Image.open(folder / "epithelium" / f"{path.stem}.png"))
        for field in every_field[every_field.slide == path.stem].itertuples():
            area = np.s_[field.y : field.y + field.height, field.x : field.x + field.width]
            found, truth = mask[area], epithelium[area]
            tumor = found == TUMOR
            counts = {
                "tissue": found != GLASS,
                "tumor": tumor,
                "stroma": found == STROMA,
                "other": found == OTHER,
            }
            counts |= {"both": tumor & truth, "either": tumor | truth}
            diagnosis = "Normal or Polyp" if field.diagnosis in ("Normal", "Polyp") else field.diagnosis
            rows.append({"diagnosis": diagnosis, "fields": 1} | {k: v.sum() for k, v in counts.items()})
    sums = pd.DataFrame(rows).groupby("diagnosis").sum()
    shares = sums[["tumor", "stroma", "other"]].div(sums.tissue, axis=0)
    return shares.assign(epithelium_iou=sums.both / sums.either, fields=sums.fields)


def main(weights: Path = STARTER) -> None:
    with safe_open(weights, "numpy") as file:
        held_out = json.loads(file.metadata()["held_out"])
    segmenter, folder = msd.load_segmenter(weights), DATA / "tumor_stroma"
    tumor, stroma = lung(folder / "lung", held_out["lung"], segmenter)
    print(f"lung, {len(held_out['lung'])} images: tumor IoU {tumor:.3f}, stroma IoU {stroma:.3f}")
    for name in held_out["breast"]:
        before, after = breast(folder / "breast", name, segmenter)
        print(f"breast {name}: tumor IoU {before:.3f}")
        for where, each in after.items():
            print(f"  ten strokes {where}: mean {np.mean(each):.3f}, {min(each):.3f} to {max(each):.3f}")
    for mpp in (0.5, 1.2):
        print(f"colon at {mpp} µm/px:\n{colon(DATA / 'colon', segmenter, mpp).round(3).to_string()}")
