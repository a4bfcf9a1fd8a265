"""What a TIFF file says about its image: the µm/px, the order of its planes and the kind of its channels."""

import re
from collections.abc import Iterator
from contextlib import suppress
from xml.etree import ElementTree

import tifffile

from napari_msdamil.slides.readers.source import MICRONS_PER_UNIT, Pair, is_plausible, names_fluorophore

MICRONS_PER_TIFF_UNIT = {2: 25_400.0, 3: 10_000.0, 4: 1_000.0, 5: 1.0}
MPP = re.compile(r"(?:^|[|;\n])\s*MPP\s*[=:]\s*(\d*[.,]?\d+)\.?\s*(?:[|;\n]|\S{1,2}m\b|$)", re.IGNORECASE)
"""Aperio's field, which other makers have copied."""
Axes = list[tuple[str, int]]
"""The name and length of each axis along which an image's pages lie, the slowest first."""


def text_of(page: tifffile.TiffPage) -> str:
    """Return a page's description. Its fields are ASCII, whatever the encoding of the names among them."""
    value = page.tags.valueof("ImageDescription", "")
    return (value.decode(errors="replace") if isinstance(value, bytes) else str(value)).replace("\0", "")


class Description:
    """The first page's text, and its OME element for the image in `page`, unless that is of another size."""

    def __init__(self, first: tifffile.TiffPage, page: tifffile.TiffPage) -> None:
        self._page, self._text = page, text_of(first)
        self.is_ome = self._text.rstrip().endswith("OME>")
        self.by_bio_formats = self.is_ome or "Bio-Formats" in str(first.software)
        self._pixels: ElementTree.Element | None = None
        with suppress(ElementTree.ParseError):
            images = ElementTree.fromstring(self._text).iterfind(".//{*}Pixels") if self.is_ome else ()
            self._pixels = next((each for each in images if each.get("SizeX") == str(page.imagewidth)), None)

    @property
    def spacing(self) -> Pair | None:
        """The first plausible (y, x) µm/px that the file states, or else its first claim."""
        claims = list(self._claims())
        return next((each for each in claims if all(map(is_plausible, each))), next(iter(claims), None))

    @property
    def axes(self) -> Axes:
        """The order of the pages by the OME text, which tifffile ignores if that lists no pages."""
        if (pixels := self._pixels) is None:
            return []
        sizes = {axis: int(pixels.get(f"Size{axis}", 1)) for axis in "CZT"}
        sizes["C"] //= self._page.samplesperpixel
        return [
            (axis, sizes[axis]) for axis in reversed(pixels.get("DimensionOrder", "XYCZT")) if axis in sizes
        ]

    @property
    def is_fluorescence(self) -> bool:
        if self._page.is_qpi:  # its brightfield scans are RGB
            return self._page.samplesperpixel == 1
        channels = [] if self._pixels is None else self._pixels.findall("{*}Channel")
        modes = (f"{each.get('IlluminationType')} {each.get('ContrastMethod')}".lower() for each in channels)
        names = (each.get(name) for each in channels for name in ("Name", "Fluor"))
        return any("fluorescence" in each for each in modes) or names_fluorophore(names)

    def _claims(self) -> Iterator[Pair]:
        if x := self._ome_size("X"):
            yield self._ome_size("Y") or x, x
        if not self.is_ome and (field := MPP.search(self._text)):
            yield (mpp := float(field[1].replace(",", "."))), mpp
        across, down = self._page.resolution
        if not (across and down and "XResolution" in self._page.tags):
            return
        if unit := MICRONS_PER_TIFF_UNIT.get(self._page.resolutionunit):
            yield unit / down, unit / across
        if self._text.startswith("ImageJ="):
            fields = dict(re.findall(r"^(y?unit)=(.*)$", self._text, re.MULTILINE))
            if unit := _microns(fields.get("unit", "")):
                yield (_microns(fields.get("yunit", "")) or unit) / down, unit / across

    def _ome_size(self, axis: str) -> float:
        facts = {} if self._pixels is None else self._pixels.attrib
        size = float(facts.get(f"PhysicalSize{axis}", "0").replace(",", "."))
        return size * _microns(facts.get(f"PhysicalSize{axis}Unit", "um"))


def _microns(unit: str) -> float:
    """The µ of µm comes escaped, or mangled by a wrong encoding."""
    plain = re.sub(r"^(\\u00b5|\\u03bc|[^ -~]+)", "u", unit.strip().lower())
    return MICRONS_PER_UNIT.get(plain.removesuffix("s").replace("metre", "meter"), 0.0)
