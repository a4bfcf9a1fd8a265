"""Aperio, OME and generic TIFF, parsed by tifffile and decoded tile by tile."""

from pathlib import Path

import numpy as np
import tifffile

from napari_msdamil.slides.readers.handles import Reopened, SharedFile
from napari_msdamil.slides.readers.tiff.layout import Layout
from napari_msdamil.slides.readers.tiff.log import ignored, logs
from napari_msdamil.slides.readers.tiff.pages import Page, is_palette


class TiffSource:
    """The largest image of a TIFF file that is not a label or macro image. Those are never read."""

    def __init__(self, path: Path) -> None:
        self._path, self._file = path, Reopened(path, SharedFile)
        with logs(ignored), tifffile.TiffFile(path) as file:
            layout = Layout(file)
            main, description = layout.main, layout.description
            self._pages = [[Page(page, description) for page in level] for level in layout.levels]
            self.format = "Aperio" if main.is_svs else "OME-TIFF" if description.is_ome else "TIFF"
            self.levels = [pages[0].level for pages in self._pages]
            self.spacing, self.profile = description.spacing, main.iccprofile
            rgb = main.photometric in (tifffile.PHOTOMETRIC.RGB, tifffile.PHOTOMETRIC.YCBCR)
            coloured = (rgb and main.samplesperpixel > 3) or main.samplesperpixel == 3 or is_palette(main)
            self.brightfield = (coloured or len(self._pages[0]) == 3) and not description.is_fluorescence

    def files(self) -> list[Path]:
        return [self._path]

    def tile(self, level: int, row: int, column: int) -> np.ndarray | None:
        pages, file = self._pages[level], self._file()
        planes = [pixels for page in pages if (pixels := page.tile(file, row, column)) is not None]
        if len(planes) < len(pages):
            return None
        return planes[0] if len(planes) == 1 else np.concatenate(planes, axis=-1)
