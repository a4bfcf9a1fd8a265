"""What strokes and labels teach a segmenter, and how that changes its network's classes.

Both give examples, to which a `Resemblance` is fitted. A stroke adds only to the logit of its own class, and
a label only takes tumor away, so tissue changes only if it is like an example, and only towards its class.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

import cv2
import numpy as np

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.names import patient_key
from napari_msdamil.core.keys import digest
from napari_msdamil.core.maps import OTHER, STROMA, TUMOR
from napari_msdamil.segmentation.masks import CELL, TOKEN_CELLS
from napari_msdamil.segmentation.resemblance import Resemblance, scaling
from napari_msdamil.segmentation.segmenter import (
    LABELS,
    STROKES,
    TOKEN_FEATURES,
    TOKEN_GROUPS,
    Painted,
    Segmenter,
    load_segmenter,
)

NEAR_VARIANCES, FAR_VARIANCES = (0.45, 0.15, 0.45, 1.5), (0.9, 0.3, 0.9, 3.0)
"""For each of `TOKEN_GROUPS`. Far from a stroke, tissue must be more like it to change."""
REACH = 600 / CELL
UNPAINTED_COUNT = 0.02
"""Unpainted tissue is an example of no class, and a weak one, since much of it is like what was painted."""
LEAST_RESEMBLANCE, GAIN = 0.3, 5.2
"""What a logit gains for each unit of resemblance beyond the least. With a lower least, strokes overreach."""
CONTRAST_LEAST, CONTRAST_GAIN = 0.2, 12.0
"""The same near strokes of several classes, where each shows where the others end."""
MOST_LEAD = 2.3
"""The network is as sure of its errors on new tissue as of anything, so a logit leads by this at most."""
LABEL_VARIANCES = (0.5, 0.15, 0.15, 0.0)
BENIGN_SHARE, LEAST_BENIGN = 0.75, 0.4
"""Tumor is benign from this share of the mean resemblance on the slides without tumor, but not below this."""
BENIGN_SMOOTHING = 2.0
"""In tokens. A gland is benign as a whole, and one token tells little."""


def with_strokes(segmenter: Segmenter, painted: dict[str, Painted]) -> Segmenter:
    """Return the segmenter with these strokes in place of its own. Format 1 gives way to the starter."""
    if segmenter.is_format_1:
        segmenter = load_segmenter()
    learnt = {key: each for key, each in sorted(painted.items()) if len(each.labels)}
    fits = {key: _fit_strokes([each], near=True) for key, each in learnt.items()}
    fits |= {STROKES: _fit_strokes([*learnt.values()], near=False)} if learnt else {}
    fits |= {LABELS: segmenter.fits[LABELS]} if LABELS in segmenter.fits else {}
    return replace(segmenter, painted=painted, fits=fits, correction={})


def strokes_of(segmenter: Segmenter) -> dict[str, Painted]:
    """Return what `with_strokes` can learn from. The features of format 1 are those of another network."""
    if segmenter.is_format_1:
        return {key: Painted.unlearnt(each.strokes) for key, each in segmenter.painted.items()}
    return {
        key: replace(each, features=each.features[:, :TOKEN_FEATURES])
        for key, each in segmenter.painted.items()
    }


def with_labels_fitted(segmenter: Segmenter) -> Segmenter:
    """Learn which of the network's tumor is about as frequent on the slides without tumor as on the others.

    The others hold benign tissue too, so it is learning from negative and unlabelled examples. The threshold
    follows the mean score of the negative ones (Elkan and Noto), which is lower where tumor is focal.
    """
    fits = {name: each for name, each in segmenter.fits.items() if name != LABELS}
    every = [each for _, each in sorted(segmenter.labelled.items())]
    slides = [each for each in every if len(each.features)]
    if len({bool(each.no_tumor) for each in slides}) == 2:
        group_sizes = np.bincount([int(each.no_tumor) for each in every])
        sizes = [len(each.features) for each in slides]
        features = np.vstack([each.features for each in slides])
        benign = np.repeat([bool(each.no_tumor) for each in slides], sizes)
        counts = np.repeat(np.divide([each.tumor_share for each in slides], sizes), sizes)
        counts /= group_sizes[benign.astype(int)]
        fit = Resemblance.fit(
            features,
            benign[:, None],
            counts / counts.mean(),
            scale=scaling(features, LABEL_VARIANCES, TOKEN_GROUPS),
            candidates=np.ones(len(features), bool),
        )
        typical = np.average(fit(features[benign])[:, 0], weights=counts[benign])
        threshold = np.float32(max(BENIGN_SHARE * typical, LEAST_BENIGN))
        fits[LABELS] = replace(fit, weights=fit.weights / threshold)
    return replace(segmenter, fits=fits)


def without_labels_of(segmenter: Segmenter, fingerprints: Collection[str]) -> Segmenter:
    """Return the segmenter as it would be had the labels of these slides never taught it."""
    kept = {key: each for key, each in segmenter.labelled.items() if key not in fingerprints}
    if len(kept) == len(segmenter.labelled):
        return segmenter
    patients = {key: mark for key, mark in segmenter.patients.items() if key in kept}
    no_tumor = segmenter.no_tumor * bool(kept)
    return with_labels_fitted(replace(segmenter, labelled=kept, no_tumor=no_tumor, patients=patients))


def with_patients(segmenter: Segmenter, cases: Sequence[Case]) -> Segmenter:
    """Return the segmenter with the patients that a study's cases state for the slides that taught it."""
    found = {case.fingerprint: patient_mark(case) for case in cases if case.fingerprint in segmenter.labelled}
    return replace(segmenter, patients=segmenter.patients | found) if found else segmenter


def slides_of_patients(segmenter: Segmenter, cases: Sequence[Case]) -> set[str]:
    """Return the fingerprints of these patients' slides whose labels taught the segmenter."""
    marks = set(map(patient_mark, cases))
    return {key for key, mark in segmenter.patients.items() if mark in marks}


def teachers_among(segmenter: Segmenter, cases: Sequence[Case]) -> list[Case]:
    """Return the cases whose patient has a slide whose label taught the segmenter."""
    marks = set(segmenter.patients.values())
    return [case for case in cases if patient_mark(case) in marks]


def patient_mark(case: Case) -> int:
    """A hash of the ID. Whoever can guess the ID can recognise it, so it must not be saved in a model."""
    return int(digest(patient_key(case))[:12], 16)


def added_logits(segmenter: Segmenter, key: str, features: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Return what strokes add to the logits at (n, 2) `cells` of the slide with this key: 0 or more."""
    added = GAIN * (segmenter.fits[STROKES](features) - LEAST_RESEMBLANCE)
    if near := segmenter.fits.get(key):
        placed = np.hstack([features, cells], dtype=np.float32)
        has_contrast = near.weights.any(axis=0).sum() > 1
        least, gain = (CONTRAST_LEAST, CONTRAST_GAIN) if has_contrast else (LEAST_RESEMBLANCE, GAIN)
        added = np.maximum(added, gain * (near(placed) - least))
    return added.clip(min=0)


def tempered(logits: np.ndarray) -> np.ndarray:
    """Return logits in the same order, which strokes can overturn."""
    return MOST_LEAD * np.tanh((logits - logits.max(axis=-1, keepdims=True)) / MOST_LEAD)


def without_benign(classes: np.ndarray, benign: np.ndarray) -> np.ndarray:
    """Turn tumor into other tissue where the tokens' `benign` is positive on the whole, near it."""
    excess = cv2.GaussianBlur(benign, (0, 0), BENIGN_SMOOTHING, borderType=cv2.BORDER_CONSTANT)
    levels = (128 + 128 * excess).clip(0, 255).astype(np.uint8)  # a whole slide's cells take much memory
    fine = cv2.resize(levels, None, fx=TOKEN_CELLS, fy=TOKEN_CELLS)[: classes.shape[0], : classes.shape[1]]
    return np.where((classes == TUMOR) & (fine > 128), np.uint8(OTHER), classes)


def _fit_strokes(slides: list[Painted], *, near: bool) -> Resemblance:
    """With `near`, a cell's row and column are two more features, so the fit fades with the distance.

    The scale is the spread within slides. That between them would let each painted slide widen every stroke.
    """
    features = np.vstack([each.features for each in slides])
    labels = np.concatenate([each.labels for each in slides])
    centred = np.vstack([each.features - each.features.mean(axis=0, dtype=np.float32) for each in slides])
    scale = scaling(centred, NEAR_VARIANCES if near else FAR_VARIANCES, TOKEN_GROUPS)
    if near:
        features = np.hstack([features, slides[0].cells], dtype=np.float32)
        scale = np.append(scale, [1 / REACH] * 2)
    return Resemblance.fit(
        features,
        labels[:, None] == [TUMOR, STROMA, OTHER],
        np.where(labels > 0, 1, UNPAINTED_COUNT),
        scale=scale,
        candidates=labels > 0,
    )
