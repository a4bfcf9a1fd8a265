"""`Result`: what is known of one slide, and its zarr folder."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

import zarr
from pydantic import BaseModel, Field

from napari_msdamil.core.errors import InputError, SlideError
from napari_msdamil.core.files import (
    ASIDE,
    PathLike,
    atomic_folder,
    recover,
    refuse_existing,
    write_file,
)
from napari_msdamil.core.keys import digest
from napari_msdamil.core.maps import Map
from napari_msdamil.core.untrusted import check_folder, read_json, reporting_damage
from napari_msdamil.evaluation.experiment import magnifications
from napari_msdamil.evaluation.report.small import small_page
from napari_msdamil.evaluation.report.tables import ReportTable
from napari_msdamil.methods.outputs import Outputs
from napari_msdamil.methods.score import Score
from napari_msdamil.methods.tasks import recorded_task
from napari_msdamil.slides.slide import Slide, open_slide
from napari_msdamil.storage.layout import RESULTS_FORMAT, check_format
from napari_msdamil.storage.places import followed
from napari_msdamil.storage.results import maps

KEY = "msdamil"
SUFFIX = ".zarr"
CORRECTION = "tissue.png"
AGREEMENT = "agreement.json"
FLAGS = ("unfamiliar", "trained_on", "out_of_fold", "draft", "quick")
Share = Annotated[float, Field(ge=0, le=1)]


class ScoreFacts(BaseModel):
    probabilities: dict[str, Annotated[float, Field(ge=0, lt=1.001)]]
    scales: list[maps.Positive]
    attends: bool
    outputs: maps.OutputsFacts | None
    view: str = ""


class Provenance(BaseModel):
    """The fields of `Result` that are stored as they are."""

    slide: str
    fingerprint: str = Field(pattern=r"^\w*$")
    mpp: maps.Positive | None
    model: str
    inputs: str
    notes: list[str]
    unfamiliar: bool
    trained_on: bool
    out_of_fold: bool
    damaged: int
    held_out: dict[str, Any]
    ink: Share | None = None
    blur: Share | None = None
    draft: bool = False
    quick: bool = False
    own_mask: bool | None = None
    areas: dict[str, str | bool | float | None] = {}
    regions: str | None = None


class ResultFacts(Provenance, ScoreFacts):
    members: list[ScoreFacts]
    mask: bool
    detected_tissue: bool = False
    ignored: bool = False
    task: dict[str, Any] | None = None
    written_in: str = ""


@dataclass(eq=False, kw_only=True, repr=False)
class Result(Score):
    """A slide's score, each member's score by its view, and the tumor/stroma mask if one was made.

    `slide` is the slide's path, `fingerprint` its content's and `model` the model's; `inputs` hashes
    all else that the score came from. `held_out` has the model's own figures, `out_of_fold` marks the answer
    of networks that never saw the patient, and `damaged` counts the tiles that could not be read.
    `ink` and `blur` are the slide's shares of pen ink and of badly blurred tissue, where they are known.
    `draft` marks the answer of a draft model, and `quick` one from a sample of the finer scales.

    A result from segmenting alone has no probabilities, and `areas` is its row of areas.csv. Its mask is the
    user's `own_mask`, which no prediction replaces unasked; that is None where format 1 does not say.
    `corrected_tissue` is the PNG file of the correction that the result was made with, and `corrections` the
    folder in which `open_slide` looks for one now. `regions` is the `regions_key` of those that it was
    limited to; format 1 has neither. Another tool's patches also cover glass, so their maps are drawn only
    on the `detected_tissue`. `ignored` is the tissue that the model's rules left out.
    """

    slide: str
    fingerprint: str
    mpp: float | None
    model: str = ""
    inputs: str = ""
    members: dict[str, Score] = field(default_factory=dict)
    mask: Map | None = None
    detected_tissue: Map | None = None
    ignored: Map | None = None
    notes: list[str] = field(default_factory=list)
    unfamiliar: bool = False
    trained_on: bool = False
    out_of_fold: bool = False
    damaged: int = 0
    held_out: dict[str, Any] = field(default_factory=dict)
    ink: float | None = None
    blur: float | None = None
    draft: bool = False
    quick: bool = False
    own_mask: bool | None = False
    areas: dict[str, Any] = field(default_factory=dict)
    regions: str | None = None
    corrected_tissue: bytes = b""
    corrections: Path | None = None

    def __repr__(self) -> str:
        flags = [name for name in FLAGS if getattr(self, name)]
        return (
            f"{type(self).__name__}({', '.join([repr(Path(self.slide).name), repr(self.in_short), *flags])})"
        )

    def _repr_html_(self) -> str:
        rows = [("Answer", self.in_short)]
        rows += self.task.wording.score_texts(self.scores).items() if self.probabilities else ()
        rows += [
            (f"The {view} member", each.in_short)
            for view, each in self.members.items()
            if len(self.members) > 1
        ]
        rows += [
            ("Maps", magnifications(list(self.attention)) or "none"),
            ("Mask", "yes" if self.mask else "none"),
        ]
        return small_page(
            [ReportTable(Path(self.slide).name, "", (), rows)],
            ["The model is a draft."] * self.draft + self.notes,
        )

    @property
    def all_outputs(self) -> list[Outputs]:
        return [each for member in self.members.values() for each in member.all_outputs]

    @classmethod
    def of(cls, slide: Slide, **fields: Any) -> "Result":
        known: dict[str, Any] = {
            "slide": str(slide.path.resolve()),
            "fingerprint": slide.fingerprint,
            "mpp": slide.mpp,
            "damaged": len(slide.damaged),
            "corrected_tissue": slide.correction.content(),
            "corrections": slide.corrections,
        }
        return cls(**known | fields)

    def without_maps(self) -> "Result":
        members = {
            view: Score(probabilities=each.probabilities, task=each.task)
            for view, each in self.members.items()
        }
        return replace(self, attention={}, members=members, mask=None, detected_tissue=None, held_out={})

    def save(self, folder: PathLike, *, overwrite: bool = False) -> None:
        """Write a zarr folder. Only another result is ever overwritten, and this slide's alignments stay."""
        refuse_existing(folder, overwrite=overwrite and is_result(folder))
        with atomic_folder(folder) as temporary:
            self._carry_over(Path(folder), temporary)
            if self.corrected_tissue:
                (temporary / CORRECTION).write_bytes(self.corrected_tissue)
            if self.mask is not None:
                maps.write_map(temporary / "mask", self.mask)
            if self.detected_tissue is not None:
                maps.write_map(temporary / "detected_tissue", self.detected_tissue)
            if self.ignored is not None:
                maps.write_map(temporary / "ignored", self.ignored)
            members = [
                {"view": view} | _write_score(temporary, f"member{index}_", score)
                for index, (view, score) in enumerate(self.members.items())
            ]
            facts = {name: getattr(self, name) for name in Provenance.model_fields}
            facts |= _write_score(temporary, "", self)
            facts |= {
                "format": RESULTS_FORMAT,
                "written_in": str(Path(folder).resolve()),
                "members": members,
                "mask": self.mask is not None,
                "detected_tissue": self.detected_tissue is not None,
                "ignored": self.ignored is not None,
                "task": self.task.recorded(),
            }
            zarr.open_group(temporary, mode="a", attributes={KEY: facts})

    def open_slide(self, path: PathLike | None = None) -> Slide:
        """Open the slide from where it was, or from `path`, at the result's µm/px. No other file will do."""
        slide = open_slide(path or self.slide, corrections=self.corrections)
        if not slide.is_known_as(self.fingerprint):
            raise SlideError(f"{slide.path}: this is not the slide that the result was made from.")
        return (
            slide if slide.mpp == self.mpp else open_slide(slide.path, self.mpp, corrections=self.corrections)
        )

    def is_outdated(self, slide: Slide, regions: Map | None) -> bool:
        """Whether the slide's tissue or its regions have been edited since it was scored."""
        now = slide.correction.content(), regions_key(regions)
        return self.regions is not None and (self.corrected_tissue, self.regions) != now

    def _carry_over(self, folder: Path, temporary: Path) -> None:
        """The slide's alignments stay, and so does its agreement with IHC if the answer is the same."""
        if (earlier := _facts(folder)).get("fingerprint") != self.fingerprint:
            return
        check_folder(folder)
        for alignment in folder.glob("alignment-*"):
            shutil.copytree(alignment, temporary / alignment.name)
        with suppress(FileNotFoundError, KeyError, TypeError):
            gaps = [abs(earlier["probabilities"][name] - p) for name, p in self.probabilities.items()]
            if self.model and earlier["model"] == self.model and max(gaps, default=1) < 1e-5:
                shutil.copyfile(folder / AGREEMENT, temporary / AGREEMENT)


def regions_key(regions: Map | None) -> str:
    return "" if regions is None else digest(regions)


def load_result(folder: PathLike) -> Result:
    """Return the result, with its maps, that `predict` or `segment` wrote as the zarr `folder`."""
    with _opened(folder) as facts:
        check_folder(folder := Path(folder))
        result = _from_facts(facts, folder)
        if (folder / CORRECTION).exists():
            result.corrected_tissue = (folder / CORRECTION).read_bytes()
        _read_maps(folder, "", facts, result)
        for index, member in enumerate(facts.members):
            _read_maps(folder, f"member{index}_", member, result.members[member.view])
        result.mask = maps.read_map(folder / "mask") if facts.mask else None
        result.detected_tissue = maps.read_map(folder / "detected_tissue") if facts.detected_tissue else None
        result.ignored = maps.read_map(folder / "ignored") if facts.ignored else None
        return result


def load_scores(folder: PathLike, *, follow: bool = True) -> Result:
    """Return a result without its maps, from one small file. `follow` finds a slide that moved with it."""
    with _opened(folder) as facts:
        return _from_facts(facts, folder if follow else None)


def is_result(folder: PathLike) -> bool:
    return bool(_facts(folder))


def result_key(slide: Path) -> str:
    """Return the name that a slide's result first gets. Namesakes in different folders differ in it."""
    return f"{slide.stem.lstrip('.')}-{hashlib.sha256(bytes(slide.resolve())).hexdigest()[:8]}"


def result_path(out: PathLike, slide: Path) -> Path:
    """Return where a single result goes. Within a folder of results, ask `ResultsFolder.path_of`."""
    return Path(out) / f"{result_key(slide)}{SUFFIX}"


def find_result(folder: PathLike, slide: Slide) -> Path | None:
    """Return the slide's result: `folder` itself or one in it. It is found even if the slide has moved."""
    for path in (Path(folder), result_path(folder, slide.path), *results_in(folder)):
        if slide.is_known_as(str(_facts(path).get("fingerprint"))):
            return path
    return None


def results_in(folder: PathLike) -> list[Path]:
    return [Path(folder) / f"{key}{SUFFIX}" for key in sorted(result_keys(folder))]


def result_keys(folder: PathLike) -> list[str]:
    """Return the names of a folder's results. One that a kill left aside is put back first."""
    names = os.listdir(folder) if Path(folder).is_dir() else []  # noqa: PTH208, it is faster
    for index, name in enumerate(names):
        if name.startswith(ASIDE) and name.removeprefix(ASIDE) not in names:
            recover(path := Path(folder) / name.removeprefix(ASIDE))
            names[index] = path.name if path.exists() else name
    return [name.removesuffix(SUFFIX) for name in names if name.endswith(SUFFIX) and not name.startswith(".")]


def change_fingerprint(folder: Path, former: str, fingerprint: str) -> None:
    """Make a result of the slide that was known as `former` say its present fingerprint."""
    if load_scores(folder).fingerprint == former != fingerprint:
        content = read_json(folder / "zarr.json")
        content["attributes"][KEY] |= {"fingerprint": fingerprint, "format": RESULTS_FORMAT}
        write_file(folder / "zarr.json", json.dumps(content))


def _facts(folder: PathLike) -> dict[str, Any]:
    folder = folder if isinstance(folder, Path) else Path(folder)
    recover(folder)
    try:
        return dict(read_json(folder / "zarr.json")["attributes"][KEY])
    except (OSError, ValueError, KeyError, TypeError):
        return {}


@contextmanager
def _opened(folder: PathLike) -> Iterator[ResultFacts]:
    if not (facts := _facts(folder)):
        raise InputError(f"{folder} is not a slide's result folder.")
    check_format(facts.get("format"), folder, RESULTS_FORMAT)
    with reporting_damage(folder, "result"):
        yield ResultFacts.model_validate(facts)


def _from_facts(facts: ResultFacts, folder: PathLike | None) -> Result:
    task = recorded_task(facts.task, list(facts.probabilities))
    members = {
        each.view: Score(probabilities=each.probabilities, attends=each.attends, task=task)
        for each in facts.members
    }
    stored = {name: getattr(facts, name) for name in Provenance.model_fields}
    if folder:
        stored["slide"] = followed(facts.slide, facts.written_in, folder)
    return Result(
        probabilities=facts.probabilities, attends=facts.attends, members=members, task=task, **stored
    )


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
