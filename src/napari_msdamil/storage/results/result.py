"""`Result`: what is known of one slide, and its zarr folder."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import zarr
from pydantic import BaseModel, Field

from napari_msdamil.core.errors import InputError, SlideError
from napari_msdamil.core.files import PathLike, atomic_folder, recover, refuse_existing
from napari_msdamil.core.maps import Map
from napari_msdamil.core.untrusted import check_folder, read_json, reading
from napari_msdamil.methods.outputs import Outputs
from napari_msdamil.methods.score import Score
from napari_msdamil.slides.slide import Slide, open_slide
from napari_msdamil.storage.results import maps
from napari_msdamil.storage.version import FORMAT, check_format

KEY = "msdamil"


class ScoreFacts(BaseModel):
    probabilities: dict[str, Annotated[float, Field(ge=0, lt=1.001)]]
    scales: list[maps.Positive]
    attends: bool
    outputs: maps.OutputsFacts | None
    view: str = ""


class Provenance(BaseModel):
    """The fields of `Result` that are stored as they are."""

    slide: str
    fingerprint: str
    mpp: maps.Positive | None
    model: str
    inputs: str
    notes: list[str]
    unfamiliar: bool
    trained_on: bool
    out_of_fold: bool
    damaged: int
    held_out: dict[str, Any]


class ResultFacts(Provenance, ScoreFacts):
    members: list[ScoreFacts]
    mask: bool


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
                maps.write_map(draft / "mask", self.mask)
            members = [
                {"view": view} | _write_score(draft, f"member{index}_", score)
                for index, (view, score) in enumerate(self.members.items())
            ]
            facts = {name: getattr(self, name) for name in Provenance.model_fields}
            facts |= _write_score(draft, "", self)
            facts |= {"format": FORMAT, "members": members, "mask": self.mask is not None}
            zarr.open_group(draft, mode="a", attributes={KEY: facts})

    def open_slide(self, path: PathLike | None = None) -> Slide:
        """Open the slide from where it was, or from `path`, at the result's µm/px. No other file will do."""
        slide = open_slide(path or self.slide)
        if slide.fingerprint != self.fingerprint:
            raise SlideError(f"{slide.path}: this is not the slide that the result was made from.")
        return slide if slide.mpp == self.mpp else open_slide(slide.path, self.mpp)


def load_result(folder: PathLike) -> Result:
    """Return the result, with its maps, that `predict` or `segment` wrote as the zarr `folder`."""
    with _opened(folder) as facts:
        check_folder(folder := Path(folder))
        result = _without_maps(facts)
        _read_maps(folder, "", facts, result)
        for index, member in enumerate(facts.members):
            _read_maps(folder, f"member{index}_", member, result.members[member.view])
        result.mask = maps.read_map(folder / "mask") if facts.mask else None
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
def _opened(folder: PathLike) -> Iterator[ResultFacts]:
    if not (facts := _facts(folder)):
        raise InputError(f"{folder} is not a slide's result folder.")
    check_format(facts.get("format"), folder)
    with reading(folder, "result"):
        yield ResultFacts.model_validate(facts)


def _without_maps(facts: ResultFacts) -> Result:
    members = {
        each.view: Score(probabilities=each.probabilities, attends=each.attends) for each in facts.members
    }
    stored = {name: getattr(facts, name) for name in Provenance.model_fields}
    return Result(probabilities=facts.probabilities, attends=facts.attends, members=members, **stored)


def _write_score(folder: Path, prefix: str, score: Score) -> dict[str, Any]:
    for scale, heatmap in score.attention.items():
        maps.write_map(folder / f"{prefix}attention_{scale:g}", heatmap)
    facts = {"probabilities": score.probabilities, "scales": list(score.attention), "attends": score.attends}
    return facts | {"outputs": score.outputs and maps.write_outputs(folder, prefix, score.outputs)}


def _read_maps(folder: Path, prefix: str, facts: ScoreFacts, score: Score) -> None:
    score.attention = {
        scale: maps.read_map(folder / f"{prefix}attention_{scale:g}") for scale in facts.scales
    }
    if facts.outputs:
        score.outputs = maps.read_outputs(
            folder, prefix, facts.outputs, score.attention, len(score.probabilities)
        )
