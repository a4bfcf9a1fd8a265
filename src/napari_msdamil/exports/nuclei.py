"""Nuclei as QuPath's detections, in (x, y) level-0 pixels of the IHC section."""

import json

import numpy as np
from PIL.ImageColor import getrgb

from napari_msdamil.core.files import PathLike, atomic_file
from napari_msdamil.ihc.counting.shares import Count

CLASSES = {"Negative": "#1060ff", "1+": "#ffd700", "2+": "#ff8c00", "3+": "#ff1010"}
"""QuPath's own names for the grades, from which it works out the positive share and the H-score."""
TURNS = np.arange(9) % 8 * np.pi / 4
OCTAGON = np.column_stack([np.sin(TURNS), np.cos(TURNS)])
AT_ONCE = 10_000


def write_nuclei(path: PathLike, count: Count) -> None:
    """Write GeoJSON. A section can have millions of nuclei, so they never lie in memory as text."""
    classes = [{"name": name, "color": getrgb(colour)} for name, colour in CLASSES.items()]
    with atomic_file(path) as temporary, temporary.open("w", encoding="utf-8") as file:
        file.write('{"type":"FeatureCollection","features":[')
        for start in range(0, len(count.objects), AT_ONCE):
            nuclei = count.objects[start : start + AT_ONCE].astype(float)
            rings = count.fields.pixels_of(nuclei[:, None, :2] + nuclei[:, None, 2:3] * OCTAGON) + 0.5
            grades = count.grades[start : start + AT_ONCE]
            features = [
                {
                    "type": "Feature",
                    "geometry": {"type": "Polygon", "coordinates": [ring]},
                    "properties": {
                        "objectType": "detection",
                        "classification": classes[grade],
                        "measurements": {"DAB OD mean": round(dab, 3)},
                    },
                }
                for ring, dab, grade in zip(
                    rings.round(1).tolist(), nuclei[:, 3].tolist(), grades, strict=True
                )
            ]
            file.write("," * bool(start) + json.dumps(features, separators=(",", ":"))[1:-1])
        file.write("]}")
