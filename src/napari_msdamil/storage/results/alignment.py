"""Alignments: a zarr group for each IHC slide, in the H&E's result or, for all models, in its study."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from napari_msdamil.core.arrays import read_array, write_array
from napari_msdamil.core.errors import SlideError
from napari_msdamil.core.files import PathLike, atomic_folder, recover
from napari_msdamil.core.temporary import remove
from napari_msdamil.core.untrusted import check_folder, read_json, reporting_damage
from napari_msdamil.ihc.registration.aligned import Aligned
from napari_msdamil.ihc.registration.warp import Warp
from napari_msdamil.slides.identity import is_former
from napari_msdamil.slides.slide import Slide, open_slide
from napari_msdamil.storage.layout import ALIGNMENTS, RESULTS_FORMAT, check_format, study_around
from napari_msdamil.storage.places import followed
from napari_msdamil.storage.results.maps import read_map, write_map
from napari_msdamil.storage.results.result import load_scores

PREFIX = "alignment-"
NUMBERS = ("affine", "corner", "spacing", "error", "matched", "lost", "landmarks")


def save_alignment(folder: PathLike, aligned: Aligned, marker: str) -> None:
    """Add an alignment to a result's folder, in place of an earlier one of the same IHC slide."""
    warp = aligned.warp
    home = _home(folder, aligned.he.fingerprint)
    earlier = _place(home, aligned.ihc)
    place = home / f"{PREFIX}{aligned.ihc.fingerprint}"
    facts = {"format": RESULTS_FORMAT, "marker": marker, "ihc": str(aligned.ihc.path.resolve())}
    facts["written_in"] = str(place)
    facts |= _numbers(warp) | {"pieces": [_numbers(piece) for piece in warp.pieces]}
    with atomic_folder(place) as temporary:
        zarr.open_group(temporary, mode="w", attributes=facts | {"he": aligned.he.fingerprint})
        write_array(temporary / "bend", warp.bend, ())
        for index, piece in enumerate(warp.pieces):
            write_array(temporary / f"bend{index}", piece.bend, ())
        if warp.owners:
            write_map(temporary / "owners", warp.owners)
    if earlier != place:
        remove(earlier)


def load_alignment(folder: PathLike, he: Slide, ihc: Slide) -> Warp | None:
    """Return the saved alignment of these two slides, which are known by their content."""
    place = _place(_home(folder, he.fingerprint), ihc)
    if not place.is_dir():
        return None
    with _opened(place) as facts:
        warp = _warp(facts, place / "bend")
        if pieces := [_warp(each, place / f"bend{i}") for i, each in enumerate(facts.get("pieces", ()))]:
            warp = replace(warp, pieces=tuple(pieces), owners=read_map(place / "owners"))
        return warp if he.is_known_as(facts["he"]) else None


def _numbers(warp: Warp) -> dict[str, Any]:
    return {name: np.asarray(getattr(warp, name)).tolist() for name in NUMBERS}


def _warp(facts: dict[str, Any], bend: Path) -> Warp:
    return Warp(
        np.reshape(facts["affine"], (2, 3)),
        read_array(bend)[0],
        tuple(facts["corner"]),
        float(facts["spacing"]),
        float(facts["error"]),
        float(facts["matched"]),
        np.reshape(facts["lost"], (-1, 2)),
        np.reshape(facts["landmarks"], (-1, 2, 2)),
    )


def best_alignment(
    folders: Iterable[Path | None], he: Slide, ihc: Slide, known: Warp | None = None
) -> Warp | None:
    """Return `known` or a saved alignment, whichever has the most of the user's landmarks."""
    warps = [known, *(load_alignment(folder, he, ihc) for folder in folders if folder)]
    return max(filter(None, warps), key=lambda warp: len(warp.landmarks), default=None)


def aligned_sections(folder: PathLike) -> dict[str, Path]:
    """Return the IHC slides that have an alignment in a result's folder, by marker."""
    sections = {}
    for place in _places(_home(folder)):
        with _opened(place) as facts:
            sections[str(facts["marker"])] = _section(facts, place)
    return sections


def copy_alignments(source: Path, target: Path, he: Slide | None) -> None:
    """Give `target`, which may be `source`, the alignments that it lacks, under the slides' fingerprints.

    Without `he`, that slide's stays as it is. The one with more of the user's landmarks is kept.
    """
    home = _home(target)
    for place in _places(_home(source)):
        with _opened(place) as facts:
            facts |= {"format": RESULTS_FORMAT, "he": he.fingerprint if he else facts["he"]}
            facts["ihc"] = str(_section(facts, place))
            new = home / f"{PREFIX}{_present(place.name.removeprefix(PREFIX), facts['ihc'])}"
            landmarks = len(facts["landmarks"])
        if new == place or not new.exists() or _landmarks_in(new) < landmarks:
            with atomic_folder(new) as temporary:
                shutil.copytree(place, temporary, dirs_exist_ok=True)
                zarr.open_group(temporary, mode="r+").attrs.update(facts | {"written_in": str(new)})
        if new != place and new.parent == place.parent:
            remove(place)


def _present(fingerprint: str, file: str) -> str:
    with suppress(SlideError):
        if is_former(fingerprint) and (slide := open_slide(file)).is_known_as(fingerprint):
            return slide.fingerprint
    return fingerprint


def _landmarks_in(place: Path) -> int:
    with _opened(place) as facts:
        return len(facts["landmarks"])


def _section(facts: dict[str, Any], place: Path) -> Path:
    return Path(followed(facts["ihc"], facts.get("written_in", ""), place))


@contextmanager
def _opened(place: Path) -> Iterator[dict[str, Any]]:
    check_folder(place.parent)
    with reporting_damage(place, "alignment", " Delete it to align again."):
        facts = read_json(place / "zarr.json")["attributes"]
        check_format(facts["format"], place, RESULTS_FORMAT)
        yield facts


def _home(folder: PathLike, he: str = "") -> Path:
    """Return the folder that holds the alignments of a result's slide."""
    folder = Path(folder).resolve()
    study = study_around(folder.parent)
    return study / ALIGNMENTS / (he or load_scores(folder).fingerprint) if study else folder


def _places(home: Path) -> list[Path]:
    return sorted(home.glob(f"{PREFIX}*"))


def _place(home: Path, ihc: Slide) -> Path:
    recover(place := home / f"{PREFIX}{ihc.fingerprint}")
    alike = (each for each in _places(home) if ihc.is_known_as(each.name.removeprefix(PREFIX)))
    return place if place.exists() else next(alike, place)
