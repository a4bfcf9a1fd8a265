"""A user's folder of very small slides, with the tables, regions and masks that go with them."""

import numpy as np
import pandas as pd
import shapely
from PIL import Image
from toys import toy_pixels

import napari_msdamil as msd
from napari_msdamil.slides.writer import write_slide


def small_slide(path, seed, **options):
    """Two patches wide at the coarse scale: dotted on the left, plain on the right."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return write_slide(path, toy_pixels(seed, dotted=True)[:448, :896], 0.5, **options)


def plain_half(path):
    """Write regions within which a small slide is "plain"."""
    path.write_text(shapely.to_geojson(shapely.box(448, 0, 896, 448)))
    return path


def halves_mask(path):
    Image.fromarray(np.kron(np.uint8([[1, 2]]), np.ones((8, 8), np.uint8))).save(path)
    return path


def without_dots(slide):
    """Return tissue in which a small slide is "plain"."""
    mask = msd.tissue(slide)
    mask.values[:, :28] = False
    return mask


def write_table(path, *rows):
    path.write_text("\n".join(rows) + "\n", encoding="utf-8")
    return path


def predictions(folder, name="predictions.csv"):
    return pd.read_csv(folder / name, dtype=str, keep_default_na=False)
