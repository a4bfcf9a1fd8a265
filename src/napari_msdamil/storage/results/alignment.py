"""Alignments, kept in the H&E's result folder: a zarr group for each IHC slide."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from napari_msdamil.core.arrays import read_array, write_array
from napari_msdamil.core.files import PathLike, atomic_folder, recover
from napari_msdamil.core.untrusted import check_folder, read_json, reading
from napari_msdamil.ihc.registration.aligned import Aligned
from napari_msdamil.ihc.registration.warp import Warp
from napari_msdamil.slides.slide import Slide
from napari_msdamil.storage.version import FORMAT, check_format

PREFIX = "alignment-"


def save_alignment(folder: PathLike, aligned: Aligned, marker: str) -> None:
    """Add an alignment to a result's folder, in place of an earlier one of the same IHC slide."""
    warp = aligned.warp
    facts = {"format": FORMAT, "marker": marker, "ihc": str(aligned.ihc.path.resolve())}
    facts |= {name: np.asarray(value).tolist() for name, value in vars(warp).items() if name != "bend"}
    with atomic_folder(_place(folder, aligned.ihc)) as draft:
        zarr.open_group(draft, mode="w", attributes=facts | {"he": aligned.he.fingerprint})
        write_array(draft / "bend", warp.bend, ())


def load_alignment(folder: PathLike, he: Slide, ihc: Slide) -> Warp | None:
    """Return the saved alignment of these two slides, which are known by their content."""
    recover(place := _place(folder, ihc))
    if not place.is_dir():
        return None
    with _opened(place) as facts:
        warp = Warp(
            np.reshape(facts["affine"], (2, 3)),
            read_array(place / "bend")[0],
            tuple(facts["corner"]),
            float(facts["spacing"]),
            float(facts["error"]),
            float(facts["matched"]),
            np.reshape(facts["lost"], (-1, 2)),
            np.reshape(facts["landmarks"], (-1, 2, 2)),
        )
        return warp if facts["he"] == he.fingerprint else None


def best_alignment(
    folders: Iterable[Path | None], he: Slide, ihc: Slide, known: Warp | None = None
) -> Warp | None:
    """Return `known` or a saved alignment, whichever has the most of the user's landmarks."""
    warps = [known, *(load_alignment(folder, he, ihc) for folder in folders if folder)]
    return max(filter(None, warps), key=lambda warp: len(warp.landmarks), default=None)


def aligned_sections(folder: PathLike) -> dict[str, Path]:
    """Return the IHC slides that have an alignment in a result's folder, by marker."""
    sections = {}
    for place in sorted(Path(folder).glob(f"{PREFIX}*")):
        with _opened(place) as facts:
            sections[str(facts["marker"])] = Path(facts["ihc"])
    return sections


@contextmanager
def _opened(place: Path) -> Iterator[dict[str, Any]]:
    check_folder(place.parent)
    with reading(place, "alignment", " Delete it to align again."):
        facts = read_json(place / "zarr.json")["attributes"]
        check_format(facts["format"], place)
        yield facts


def _place(folder: PathLike, ihc: Slide) -> Path:
    return Path(folder) / f"{PREFIX}{ihc.fingerprint}"
