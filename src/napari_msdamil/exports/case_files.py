"""The files of one case's export, by format."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from napari_msdamil.core.files import PathLike
from napari_msdamil.core.progress import Progress
from napari_msdamil.core.temporary import remove
from napari_msdamil.exports import geojson
from napari_msdamil.exports.case_report import write_report
from napari_msdamil.exports.hot_spots import HotSpot
from napari_msdamil.exports.ome_zarr import write_maps
from napari_msdamil.exports.tables import patch_table
from napari_msdamil.segmentation.measures import Measures, measure
from napari_msdamil.slides.slide import Slide
from napari_msdamil.storage.results.entry import Entry
from napari_msdamil.storage.results.result import Result
from napari_msdamil.storage.results.tables import write_table
from napari_msdamil.tissues.regions import read_regions

GEOJSON = ("hot_spots.geojson", "mask.geojson", "bed.geojson", "tiles_[0-9]*.geojson")


@dataclass(frozen=True, eq=False)
class CaseExport:
    """`slides` is where moved slides are now. The slide is opened only if a format needs it."""

    folder: Path
    result: Result
    spots: Sequence[HotSpot]
    entry: Entry
    slides: PathLike | None
    progress: Progress

    @cached_property
    def slide(self) -> Slide:
        return self.result.open_slide(self.slides and Path(self.slides) / Path(self.result.slide).name)

    @cached_property
    def measures(self) -> Measures | None:
        mask = self.result.mask
        roi = self.entry.case.roi
        return measure(mask, read_regions(roi, self.slide) if roi else None) if mask else None

    @cached_property
    def patches(self) -> pd.DataFrame:
        return patch_table(self.result)

    def write_maps(self) -> None:
        write_maps(self.folder / "maps", self.result)

    def write_tables(self) -> None:
        if self.result.attention:
            write_table(self.patches, self.folder / "patches.csv")

    def write_geojson(self) -> None:
        result = self.result
        slide = self.slide
        files = {
            "hot_spots.geojson": geojson.hot_spot_features(self.spots, slide, result.main_output),
            "mask.geojson": geojson.mask_features(result.mask, slide, self.progress) if result.mask else [],
            "bed.geojson": geojson.bed_features(self.measures, slide) if self.measures else [],
        }
        for scale in result.attention:
            outputs = (
                result.task.outputs if len(result.task.outputs) > 2 else [result.task.wording.mapped_output]
            )
            own = self.patches[self.patches["scale"] == scale]
            files[f"tiles_{scale:g}.geojson"] = geojson.tile_features(own, outputs, slide)
        earlier = [path.name for pattern in GEOJSON for path in self.folder.glob(pattern)]
        for name, features in (dict.fromkeys(earlier, ()) | files).items():
            if features or name in earlier:  # an earlier result's must not pass for this one's
                geojson.write_features(self.folder / name, features)

    def write_report(self) -> None:
        write_report(
            self.folder / "report.html", self.slide, self.result, self.spots, self.entry, self.measures
        )


WRITERS: dict[str, Callable[[CaseExport], None]] = {
    "maps": CaseExport.write_maps,
    "tables": CaseExport.write_tables,
    "geojson": CaseExport.write_geojson,
    "report": CaseExport.write_report,
}
"""Those that need no slide come first, so they are written even if it is missing."""


def remove_files(folder: Path) -> None:
    for pattern in (*GEOJSON, "report.html", "maps", "patches.csv"):
        for path in list(folder.glob(pattern)):
            remove(path)
