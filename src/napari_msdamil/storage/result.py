"""`Result`: what is known of one slide, and its zarr folder."""

import hashlib
import json
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import PathLike, atomic_folder, refuse_existing
from napari_msdamil.core.maps import Map
from napari_msdamil.slides.slide import Slide
from napari_msdamil.storage.maps import read_map, write_map
from napari_msdamil.storage.version import FORMAT, check_format

KEY = "msdamil"
FACTS = ("slide", "fingerprint", "mpp", "model", "inputs", "notes", "unfamiliar", "trained_on")


@dataclass(eq=False, kw_only=True)
class Score:
    """The answer of a model, or of one of its members.

    `attention` has a map of raw logits for each scale in µm/px; one softmax over all of them gives the
    weights. A method without attention maps each patch's log-odds for the predicted class instead.
    """

    probabilities: dict[str, float] = field(default_factory=dict)
    attention: dict[float, Map] = field(default_factory=dict)

    @property
    def prediction(self) -> str | None:
        return max(self.probabilities, key=self.probabilities.__getitem__, default=None)

    @property
    def shares(self) -> dict[float, float]:
        """Each scale's share of the attention."""
        top = max((float(np.nanmax(each.values)) for each in self.attention.values()), default=0.0)
        sums = {scale: float(np.nansum(np.exp(each.values - top))) for scale, each in self.attention.items()}
        return {scale: total / sum(sums.values()) for scale, total in sums.items()}


@dataclass(eq=False, kw_only=True)
class Result(Score):
    """A slide's score, each member's score by its view, and the tumor/stroma mask if one was made.

    `slide` is the slide's path, `fingerprint` its content's and `model` the model's; `inputs` hashes
    all else that the score came from. A result from segmenting alone has no probabilities.
    """

    slide: str
    fingerprint: str
    mpp: float | None
    model: str = ""
    inputs: str = ""
    members: dict[str, Score] = field(default_factory=dict)
    mask: Map | None = None
    notes: list[str] = field(default_factory=list)
    unfamiliar: bool = False
    trained_on: bool = False

    @classmethod
    def of(cls, slide: Slide, **fields: Any) -> "Result":
        return cls(slide=str(slide.path.resolve()), fingerprint=slide.fingerprint, mpp=slide.mpp, **fields)

    def save(self, folder: PathLike, *, overwrite: bool = False) -> None:
        """Write a zarr folder. Only another result is ever overwritten, and this slide's alignments stay."""
        refuse_existing(folder, overwrite=overwrite and is_result(folder))
        with atomic_folder(folder) as draft:
            group = zarr.open_group(draft, mode="w")
            if _facts(folder).get("fingerprint") == self.fingerprint:
                for alignment in Path(folder).glob("alignment-*"):
                    shutil.copytree(alignment, draft / alignment.name, symlinks=True)
            if self.mask is not None:
                write_map(group, "mask", self.mask)
            members = [
                {"view": view} | _write_score(group, f"member{index}_attention", score)
                for index, (view, score) in enumerate(self.members.items())
            ]
            facts = {name: getattr(self, name) for name in FACTS} | _write_score(group, "attention", self)
            group.attrs[KEY] = {"format": FORMAT, "members": members, "mask": self.mask is not None} | facts


def load_result(folder: PathLike) -> Result:
    if not is_result(folder):
        raise InputError(f"{folder} is not a slide's result folder.")
    facts = _facts(folder)
    check_format(facts.get("format"), folder)
    try:
        group = zarr.open_group(Path(folder), mode="r")
        members = {
            member["view"]: Score(**_read_score(group, f"member{index}_attention", member))
            for index, member in enumerate(facts["members"])
        }
        mask = read_map(group, "mask") if facts["mask"] else None
        score = _read_score(group, "attention", facts)
        return Result(members=members, mask=mask, **score, **{name: facts[name] for name in FACTS})
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{folder}: the result is damaged ({error}).") from error


def is_result(folder: PathLike) -> bool:
    return bool(_facts(folder))


def result_path(out: PathLike, slide: Path) -> Path:
    """Return where a slide's result goes. Slides of one name in different folders get different places."""
    return Path(out) / f"{slide.stem}-{hashlib.sha256(bytes(slide.resolve())).hexdigest()[:8]}.zarr"


def find_result(folder: PathLike, slide: Slide) -> Path | None:
    """Return the slide's result: `folder` itself or one in it. It is found even if the slide has moved."""
    for path in (Path(folder), result_path(folder, slide.path), *results_in(folder)):
        if _facts(path).get("fingerprint") == slide.fingerprint:
            return path
    return None


def results_in(folder: PathLike) -> list[Path]:
    return sorted(Path(folder).glob("[!.]*.zarr"))


def models_in(folder: PathLike) -> set[str]:
    """Return the fingerprints of the models whose results a folder holds."""
    return {model for path in results_in(folder) if (model := _facts(path).get("model"))}


def _facts(folder: PathLike) -> dict[str, Any]:
    try:
        return dict(json.loads((Path(folder) / "zarr.json").read_bytes())["attributes"][KEY])
    except (OSError, ValueError, KeyError, TypeError):
        return {}


def _write_score(group: zarr.Group, prefix: str, score: Score) -> dict[str, Any]:
    for scale, found in score.attention.items():
        write_map(group, f"{prefix}_{scale:g}", found)
    return {"probabilities": score.probabilities, "scales": list(score.attention)}


def _read_score(group: zarr.Group, prefix: str, facts: dict[str, Any]) -> dict[str, Any]:
    attention = {float(scale): read_map(group, f"{prefix}_{scale:g}") for scale in facts["scales"]}
    return {"probabilities": facts["probabilities"], "attention": attention}
