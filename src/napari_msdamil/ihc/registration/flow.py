"""The last step: dense optical flow follows each duct and vessel, and is smoothed where it would fold."""

from dataclasses import replace

import cv2
import numpy as np

from napari_msdamil.ihc.registration.matching import overlaid, step_for
from napari_msdamil.ihc.registration.structure import structure
from napari_msdamil.ihc.registration.warp import LEAST_AREA, Warp
from napari_msdamil.ihc.section import Section

SIDE = 640
PATCH = 16
PER_KNOT = 3
BLURS = 1.3 ** np.arange(10)
"""In knots. Each is tried, in turn, on the places that are still too tight."""


def follow_flow(he: Section, ihc: Section, warp: Warp) -> Warp:
    """Return the warp with a finer bend, or as it is if that cannot be kept from folding."""
    step = step_for(he, SIDE)
    fixed, moved, known = overlaid(he, ihc, warp, step)
    if min(fixed.shape) < 3 * PATCH:
        return warp
    flow = _flow(*(structure(each, known, 0.7, 16.0) for each in (fixed, moved)))
    flow = cv2.GaussianBlur(flow, (0, 0), 1.2)[::PER_KNOT, ::PER_KNOT]
    knots = he.grid(step)[::PER_KNOT, ::PER_KNOT]
    flat = Warp(warp.affine, corner=tuple(knots[0, 0].tolist()), spacing=step * PER_KNOT)
    bend = warp.map_points(knots + flow * step) - flat.map_grid(knots[0, :, 0], knots[:, 0, 1])
    return _unfolded(replace(flat, bend=bend)) or warp


def _unfolded(warp: Warp) -> Warp | None:
    for sigma in BLURS:
        tight = (warp.areas(3) < LEAST_AREA).astype(np.float32)
        if not tight.any():
            return warp
        tight = cv2.resize(tight, warp.bend.shape[1::-1], interpolation=cv2.INTER_AREA) > 0
        near = cv2.dilate(tight.astype(np.float32), np.ones((int(4 * sigma) | 1,) * 2, np.uint8))
        change = cv2.GaussianBlur(warp.bend, (0, 0), sigma) - warp.bend
        warp = replace(warp, bend=warp.bend + cv2.GaussianBlur(near, (0, 0), sigma)[..., None] * change)
    return None


def _flow(fixed: np.ndarray, moved: np.ndarray) -> np.ndarray:
    """Dense inverse search (Kroeger et al., ECCV 2016). The mean of both directions has less noise."""
    search = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    search.setFinestScale(0)
    search.setPatchSize(PATCH)
    search.setPatchStride(PATCH // 3)
    images = [(128 + 40 * each).clip(0, 255).astype(np.uint8) for each in (fixed, moved)]
    there = search.calc(*images, None)
    back = search.calc(*images[::-1], None)
    reached = np.indices(fixed.shape, np.float32)[::-1].transpose(1, 2, 0) + there
    return (there - cv2.remap(back, reached, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)) / 2
