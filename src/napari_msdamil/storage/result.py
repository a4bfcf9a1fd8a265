"""`Result`: what is known of one slide, and its zarr folder."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from scipy.special import logsumexp

from napari_msdamil.cohort.names import find_class
from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import PathLike, atomic_folder, refuse_existing
from napari_msdamil.core.maps import Map
from napari_msdamil.methods.outputs import Outputs, known_values, mean_maps
from napari_msdamil.slides.slide import Slide
from napari_msdamil.storage.maps import read_map, read_outputs, write_map, write_outputs
from napari_msdamil.storage.version import FORMAT, check_format

KEY = "msdamil"
FACTS = (
    *("slide", "fingerprint", "mpp", "model", "inputs", "held_out", "notes"),
    *("unfamiliar", "trained_on", "out_of_fold", "damaged"),
)


@dataclass(eq=False, kw_only=True)
class Score:
    """The answer of a model, or of one of its members.

    `attention` has a map of raw logits for each scale in µm/px; one softmax over all of them gives the
    weights. Unless the method `attends`, it has the evidence for the predicted class instead.
    A member's score has its `outputs`.
    """

    probabilities: dict[str, float] = field(default_factory=dict)
    attention: dict[float, Map] = field(default_factory=dict)
    attends: bool = True
    outputs: Outputs | None = None

    @property
    def prediction(self) -> str | None:
        return max(self.probabilities, key=self.probabilities.__getitem__, default=None)

    @property
    def shares(self) -> dict[float, float]:
        """Each scale's share of the attention."""
        return {scale: float(np.nansum(each.values, dtype=float)) for scale, each in self.weights.items()}

    @property
    def weights(self) -> dict[float, Map]:
        """Each patch's share of the attention."""
        if not (known := known_values(self.attention)).size:
            return {}
        total = logsumexp(known.astype(float))
        return {
            scale: replace(each, values=np.exp(each.values - total)) for scale, each in self.attention.items()
        }

    @property
    def all_outputs(self) -> list[Outputs]:
        return [self.outputs] if self.outputs else []

    def evidence(self, name: str | None = None) -> dict[float, Map]:
        """Return, for each scale, each patch's log-odds for a class: by default the predicted one."""
        if not self.all_outputs:
            return {}
        classes = list(self.probabilities)
        index = classes.index(find_class(name or self.prediction or "", classes))
        return mean_maps([each.evidence(index) for each in self.all_outputs], of_attention=False)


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
                {"view": view} | _write_score(group, f"member{index}_", score)
                for index, (view, score) in enumerate(self.members.items())
            ]
            facts = {name: getattr(self, name) for name in FACTS} | _write_score(group, "", self)
            group.attrs[KEY] = {"format": FORMAT, "members": members, "mask": self.mask is not None} | facts


def load_result(folder: PathLike) -> Result:
    with _opened(folder) as facts:
        result, group = _without_maps(facts), zarr.open_group(Path(folder), mode="r")
        _read_maps(group, "", facts, result)
        for index, member in enumerate(facts["members"]):
            _read_maps(group, f"member{index}_", member, result.members[member["view"]])
        result.mask = read_map(group, "mask") if facts["mask"] else None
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
    try:
        return dict(json.loads((Path(folder) / "zarr.json").read_bytes())["attributes"][KEY])
    except (OSError, ValueError, KeyError, TypeError):
        return {}


@contextmanager
def _opened(folder: PathLike) -> Iterator[dict[str, Any]]:
    if not (facts := _facts(folder)):
        raise InputError(f"{folder} is not a slide's result folder.")
    check_format(facts.get("format"), folder)
    try:
        yield facts
    except (LookupError, TypeError, ValueError, RuntimeError, AttributeError) as error:
        raise InputError(f"{folder}: the result is damaged ({error}).") from error


def _without_maps(facts: dict[str, Any]) -> Result:
    def score(facts: dict[str, Any]) -> dict[str, Any]:
        probabilities = {name: float(p) for name, p in facts["probabilities"].items()}
        return {"probabilities": probabilities, "attends": facts["attends"]}

    members = {member["view"]: Score(**score(member)) for member in facts["members"]}
    return Result(members=members, **score(facts), **{name: facts[name] for name in FACTS})


def _write_score(group: zarr.Group, prefix: str, score: Score) -> dict[str, Any]:
    for scale, found in score.attention.items():
        write_map(group, f"{prefix}attention_{scale:g}", found)
    facts = {"probabilities": score.probabilities, "scales": list(score.attention), "attends": score.attends}
    return facts | {"outputs": score.outputs and write_outputs(group, prefix, score.outputs)}


def _read_maps(group: zarr.Group, prefix: str, facts: dict[str, Any], score: Score) -> None:
    score.attention = {
        float(each): read_map(group, f"{prefix}attention_{each:g}") for each in facts["scales"]
    }
    score.outputs = facts["outputs"] and read_outputs(group, prefix, facts["outputs"])
