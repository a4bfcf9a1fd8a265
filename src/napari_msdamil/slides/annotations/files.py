"""A file of annotations: GeoJSON or XML, plain, gzipped or zipped. Its content decides, not its name."""

import json
from pathlib import Path

import shapely
from defusedxml import DefusedXmlException, ElementTree

from napari_msdamil.core.archives import ARCHIVE_FAULTS, unpacked
from napari_msdamil.core.errors import SlideError
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.progress import Note, Progress
from napari_msdamil.slides.annotations.geojson import geojson_annotations
from napari_msdamil.slides.annotations.outline import Annotation
from napari_msdamil.slides.annotations.xml import xml_annotations
from napari_msdamil.slides.origins import ORIGINS
from napari_msdamil.slides.slide import Slide

SUFFIXES = (".geojson", ".json", ".xml")
MOST_BYTES = 2**28
FAULTS = (*ARCHIVE_FAULTS, LookupError, TypeError, AttributeError, SyntaxError, shapely.errors.ShapelyError)


def read_annotations(path: PathLike, slide: Slide, progress: Progress | None = None) -> list[Annotation]:
    """Return the polygons, in (y, x) µm, of a file in (x, y) level-0 pixels from its program's origin.

    Outlines that enclose nothing are left out. `progress` is told how many they are, and how many lie off the
    slide.
    """
    path, spacing = Path(path), slide.require_spacing()
    program, outlines = _outlines(path)
    corner = ORIGINS[program].corner(slide)
    annotations = [
        Annotation(shapely.transform(each.polygon, lambda xy: (xy[:, ::-1] - corner) * spacing), each.name)
        for each in outlines
        if not each.polygon.is_empty
    ]
    glass = shapely.box(0, 0, *slide.extent)
    counts = {
        "points, lines or stray clicks": len(outlines) - len(annotations),
        f"off {slide.path.name}": sum(glass.disjoint(each.polygon.convex_hull) for each in annotations),
    }
    if progress and any(counts.values()):
        causes = "; ".join(f"{cause}: {count:,}" for cause, count in counts.items() if count)
        progress.emit(Note(f"{path}: of its {len(outlines):,} outlines, some were left out ({causes})."))
    return annotations


def _outlines(path: Path) -> tuple[str, list[Annotation]]:
    if not path.is_file():
        raise SlideError(f"{path}: there is no such file.")
    try:
        _, content = unpacked(path, SUFFIXES, MOST_BYTES)
        if content[:100].lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"<"):
            return xml_annotations(ElementTree.fromstring(content))
        return geojson_annotations(json.loads(content))
    except DefusedXmlException as error:
        raise SlideError(f"{path}: it defines XML entities, which are never expanded.") from error
    except FAULTS as error:
        raise SlideError(
            f"{path}: cannot be read as GeoJSON, or as XML of ImageScope or ASAP ({error})."
        ) from error
