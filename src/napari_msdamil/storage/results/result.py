"""`Result`: what is known of one slide, and its zarr folder."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import zarr

from napari_msdamil.core.errors import InputError, SlideError
from napari_msdamil.core.files import PathLike, atomic_folder, recover, refuse_existing
from napari_msdamil.core.maps import Map
from napari_msdamil.core.untrusted import check_folder, read_json, reading
from napari_msdamil.methods.outputs import Outputs
from napari_msdamil.methods.score import Score
from napari_msdamil.slides.slide import Slide, open_slide
from napari_msdamil.storage.results.maps import all_positive, read_map, read_outputs, write_map, write_outputs
from napari_msdamil.storage.version import FORMAT, check_format

KEY = "msdamil"
FACTS: dict[str, Any] = {
    **dict.fromkeys(("slide", "fingerprint", "model", "inputs"), str),
    **dict.fromkeys(("unfamiliar", "trained_on", "out_of_fold"), bool),
    **{"mpp": float | int | None, "damaged": int, "notes": list, "held_out": dict},
}


@dataclass(eq=False, kw_only=True)
class Result(Score):
    """A slide's score, each member's score by its view, and the tumor/stroma mask if one was made.

    `slide` is the slide's path, `fingerprint` its content's and `model` the model's; `inputs` hashes
    all else that the score came from. `held_out` has the model's own figures, `out_of_fold` marks the answer
    of networks that never saw the patient, and `damaged` counts the tiles that could not be read.
    A result from segmenting alone has no probabilities.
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
    out_of_fold: bool = False
    damaged: int = 0
    held_out: dict[str, Any] = field(default_factory=dict)

    @property
    def all_outputs(self) -> list[Outputs]:
        return [each for member in self.members.values() for each in member.all_outputs]

    @classmethod
    def of(cls, slide: Slide, **fields: Any) -> "Result":
        known = {"slide": str(slide.path.resolve()), "fingerprint": slide.fingerprint, "mpp": slide.mpp}
        fields = known | {"damaged": len(slide.damaged)} | fields
        return cls(**fields)

    def save(self, folder: PathLike, *, overwrite: bool = False) -> None:
        """Write a zarr folder. Only another result is ever overwritten, and this slide's alignments stay."""
        refuse_existing(folder, overwrite=overwrite and is_result(folder))
        with atomic_folder(folder) as draft:
            if _facts(folder).get("fingerprint") == self.fingerprint:
                check_folder(folder)
                for alignment in Path(folder).glob("alignment-*"):
                    shutil.copytree(alignment, draft / alignment.name)
            if self.mask is not None:
                write_map(draft / "mask", self.mask)
            members = [
                {"view": view} | _write_score(draft, f"member{index}_", score)
                for index, (view, score) in enumerate(self.members.items())
            ]
            facts = {name: getattr(self, name) for name in FACTS} | _write_score(draft, "", self)
            facts |= {"format": FORMAT, "members": members, "mask": self.mask is not None}
            zarr.open_group(draft, mode="a", attributes={KEY: facts})

    def open_slide(self, path: PathLike | None = None) -> Slide:
        """Open the slide from where it was, or from `path`, at the result's µm/px. No other file will do."""
        slide = open_slide(path or self.slide)
        if slide.fingerprint != self.fingerprint:
            raise SlideError(f"{slide.path}: this is not the slide that the result was made from.")
        return slide if slide.mpp == self.mpp else open_slide(slide.path, self.mpp)


def load_result(folder: PathLike) -> Result:
    with _opened(folder) as facts:
        check_folder(folder := Path(folder))
        _read_maps(folder, "", facts, result := _without_maps(facts))
        for index, member in enumerate(facts["members"]):
            _read_maps(folder, f"member{index}_", member, result.members[member["view"]])
        result.mask = read_map(folder / "mask") if facts["mask"] else None
        return result


def load_scores(folder: PathLike) -> Result:
    """Return a result without its maps, from one small file."""
    with _opened(folder) as facts:
        return _without_maps(facts)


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
    recover(folder)
    try:
        return dict(read_json(Path(folder) / "zarr.json")["attributes"][KEY])
    except (OSError, ValueError, KeyError, TypeError):
        return {}


@contextmanager
def _opened(folder: PathLike) -> Iterator[dict[str, Any]]:
    if not (facts := _facts(folder)):
        raise InputError(f"{folder} is not a slide's result folder.")
    check_format(facts.get("format"), folder)
    with reading(folder, "result"):
        yield facts


def _without_maps(facts: dict[str, Any]) -> Result:
    def score(facts: dict[str, Any]) -> dict[str, Any]:
        if not all(0 <= p < 1.001 for p in facts["probabilities"].values()):
            raise ValueError("a probability lies outside 0..1")
        return {"probabilities": facts["probabilities"], "attends": bool(facts["attends"])}

    if wrong := [name for name, kind in FACTS.items() if not isinstance(facts[name], kind)]:
        raise TypeError(f"{wrong[0]} has the wrong type")
    members = {member["view"]: Score(**score(member)) for member in facts["members"]}
    if not all(isinstance(each, str) for each in (*facts["notes"], *members)):
        raise TypeError("a note or a member's name is not text")
    if facts["mpp"] is not None and not all_positive(facts["mpp"]):
        raise ValueError("its µm/px is not above 0")
    return Result(members=members, **score(facts), **{name: facts[name] for name in FACTS})


def _write_score(folder: Path, prefix: str, score: Score) -> dict[str, Any]:
    for scale, found in score.attention.items():
        write_map(folder / f"{prefix}attention_{scale:g}", found)
    facts = {"probabilities": score.probabilities, "scales": list(score.attention), "attends": score.attends}
    return facts | {"outputs": score.outputs and write_outputs(folder, prefix, score.outputs)}


def _read_maps(folder: Path, prefix: str, facts: dict[str, Any], score: Score) -> None:
    if not all_positive(*(scales := facts["scales"])):
        raise ValueError("a scale is not above 0")
    score.attention = {float(each): read_map(folder / f"{prefix}attention_{each:g}") for each in scales}
    if pooling := facts["outputs"]:
        score.outputs = read_outputs(folder, prefix, pooling, score.attention, len(score.probabilities))
