"""Alignments, kept in the H&E's result folder: a zarr group for each IHC slide."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import zarr

from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import PathLike, atomic_folder
from napari_msdamil.ihc.aligned import Aligned
from napari_msdamil.ihc.warp import Warp
from napari_msdamil.slides.slide import Slide
from napari_msdamil.storage.version import FORMAT, check_format

PREFIX = "alignment-"


def save_alignment(folder: PathLike, aligned: Aligned, marker: str) -> None:
    """Add an alignment to a result's folder, in place of an earlier one of the same IHC slide."""
    warp = aligned.warp
    facts = {"format": FORMAT, "marker": marker, "ihc": str(aligned.ihc.path.resolve())}
    facts |= {name: np.asarray(value).tolist() for name, value in vars(warp).items() if name != "bend"}
    with atomic_folder(_place(folder, aligned.ihc)) as draft:
        group = zarr.open_group(draft, mode="w", attributes=facts | {"he": aligned.he.fingerprint})
        group.create_array(
            "bend", data=warp.bend, chunks=warp.bend.shape, config={"write_empty_chunks": True}
        )


def load_alignment(folder: PathLike, he: Slide, ihc: Slide) -> Warp | None:
    """Return the saved alignment of these two slides, which are known by their content."""
    place = _place(folder, ihc)
    if not place.is_dir():
        return None
    try:
        group = zarr.open_group(place, mode="r")
        facts, bend = group.attrs, group["bend"]
        check_format(facts["format"], place)
        if bend.nchunks_initialized != bend.nchunks:
            raise ValueError("its bend is missing")
        warp = Warp(
            np.reshape(facts["affine"], (2, 3)),
            bend[...],
            tuple(facts["corner"]),
            float(facts["spacing"]),
            float(facts["error"]),
            float(facts["matched"]),
            np.reshape(facts["lost"], (-1, 2)),
            np.reshape(facts["landmarks"], (-1, 2, 2)),
        )
        return warp if facts["he"] == he.fingerprint else None
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, RuntimeError, OSError) as error:
        raise InputError(f"{place}: the alignment is damaged ({error}). Delete it to align again.") from error


def best_alignment(
    folders: Iterable[Path | None], he: Slide, ihc: Slide, known: Warp | None = None
) -> Warp | None:
    """Return `known` or a saved alignment, whichever has the most of the user's landmarks."""
    warps = [known, *(load_alignment(folder, he, ihc) for folder in folders if folder)]
    return max(filter(None, warps), key=lambda warp: len(warp.landmarks), default=None)


def aligned_sections(folder: PathLike) -> dict[str, Path]:
    """Return the IHC slides that have an alignment in a result's folder, by marker."""
    found = (
        zarr.open_group(each.parent, mode="r").attrs
        for each in sorted(Path(folder).glob(f"{PREFIX}*/zarr.json"))
    )
    return {facts["marker"]: Path(facts["ihc"]) for facts in found}


def _place(folder: PathLike, ihc: Slide) -> Path:
    return Path(folder) / f"{PREFIX}{ihc.fingerprint}"
