"""One case on one printed page: a single HTML file that needs no network and runs no script.

Its pictures come from the slide's pyramid alone, so never from its label or macro image.
"""

from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import numpy as np
from imagecodecs import jpeg_encode
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib import colormaps
from matplotlib.colors import Colormap, LinearSegmentedColormap, ListedColormap, Normalize, to_hex

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import atomic_file
from napari_msdamil.core.maps import Map
from napari_msdamil.evaluation.metrics.summary import corrected_text, main_figure
from napari_msdamil.exports import colours
from napari_msdamil.exports.hot_spots import HotSpot
from napari_msdamil.exports.wording import headline, percent, warnings_of
from napari_msdamil.methods.outputs import known_values
from napari_msdamil.segmentation.measures import areas
from napari_msdamil.slides.slide import Slide
from napari_msdamil.slides.spots import magnification, spot_views
from napari_msdamil.storage.results.result import Result
from napari_msdamil.storage.results.review import Review

LONGEST = 900
OPACITY = 0.55
SPOTS = 6
SCALES = 3


@dataclass(frozen=True)
class Panel:
    """`ramp` has a legend's colours, between the words `ends`."""

    title: str
    pixels: np.ndarray
    ramp: Sequence[str] = ()
    ends: tuple[str, str] = ("", "")


def write_report(
    path: Path,
    slide: Slide,
    result: Result,
    spots: Sequence[HotSpot],
    case: Case,
    review: Review | None,
    ihc: Mapping[str, float | None],
) -> None:
    environment = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters |= {"jpeg": _jpeg, "percent": percent, "magnification": magnification}
    scales = dict(sorted(result.attention.items())[:SCALES])
    overview = _overview(slide, result)
    text = environment.get_template("case_report.html").render(
        name=Path(result.slide).name,
        result=result,
        case=case,
        review=review,
        ihc=ihc,
        today=date.today(),
        extent=slide.extent,
        warnings=warnings_of(result),
        answer=headline(result) if result.probabilities else "None",
        held_out=_held_out(result),
        areas=result.mask and areas(result.mask),
        overview=overview,
        panels=list(_panels(overview, result)),
        spots=[(spot, spot_views(slide, spot.place, scales)) for spot in spots[:SPOTS]],
    )
    with atomic_file(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")


def _held_out(result: Result) -> str:
    if not (figures := result.held_out):
        return "The model's held-out figures are not known."
    try:
        text = f"The model has {main_figure(figures)} on {figures['patients']} held-out patients."
        return f"{text} {corrected_text(figures['corrected'])}" if figures.get("corrected") else text
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(f"The model's figures in the result of {result.slide} are damaged.") from error


def _overview(slide: Slide, result: Result) -> Map:
    """Return the pixels around what was scored, since most of a slide is often glass."""
    low, high = np.zeros(2), np.array(slide.extent)
    if result.attention:
        heatmap = result.attention[min(result.attention)]
        corners = np.argwhere(np.isfinite(heatmap.values)) * heatmap.cell + heatmap.origin
        margin = 0.05 * np.ptp(corners, axis=0).max() + heatmap.cell / 4
        low = np.maximum(low, corners.min(axis=0) - margin)
        high = np.minimum(high, corners.max(axis=0) + heatmap.cell + margin)
    cell = float((high - low).max() / LONGEST)
    origin = float(low[0]), float(low[1])
    height, width = (max(1, round(side / cell)) for side in high - low)
    return Map(slide.picture(origin, (height, width), cell), cell, origin)


def _panels(plain: Map, result: Result) -> Iterator[Panel]:
    yield Panel(f"Slide, {plain.values.shape[1] * plain.cell / 1000:.2g} mm across", plain.values)
    scale = result.main_scale
    if result.attention and result.attends:
        known = known_values(result.attention)
        ramp = colormaps[colours.ATTENTION_COLOURS]
        pixels = _overlay(plain, result.attention[scale], ramp, known.min(), known.max())
        yield Panel(f"Attention at {magnification(scale)}", pixels, _stops(ramp), ("least", "most"))
    if evidence := result.evidence():
        ramp = LinearSegmentedColormap.from_list("", colours.EVIDENCE_COLOURS)
        pixels = _overlay(plain, evidence[scale], ramp, -colours.EVIDENCE_LIMIT, colours.EVIDENCE_LIMIT)
        yield Panel(f"Evidence for {result.main_output}", pixels, _stops(ramp), ("against", "for"))
    if result.mask:
        ramp = ListedColormap(["none", *colours.MASK_COLOURS.values()])
        pixels = _overlay(plain, result.mask, ramp, 0, ramp.N - 1)
        yield Panel("Tumor red, stroma green, other yellow", pixels)


def _overlay(plain: Map, heatmap: Map, ramp: Colormap, low: float, high: float) -> np.ndarray:
    values = heatmap.resample(replace(plain, values=plain.values[..., 0])).values
    rgba = ramp(Normalize(low, high)(np.ma.masked_invalid(values)))
    alpha = OPACITY * rgba[..., 3:]
    return (plain.values * (1 - alpha) + 255 * rgba[..., :3] * alpha).astype(np.uint8)


def _stops(ramp: Colormap) -> list[str]:
    return [to_hex(each) for each in ramp(np.linspace(0, 1, 9))]


def _jpeg(pixels: np.ndarray) -> str:
    return "data:image/jpeg;base64," + b64encode(jpeg_encode(np.ascontiguousarray(pixels), level=85)).decode()
