"""The schema of model.json, which is checked before anything is built from it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from platform import python_version
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import recover
from napari_msdamil.core.untrusted import check_folder, read_json, reporting_damage
from napari_msdamil.evaluation.charts import Chart
from napari_msdamil.methods.patterns.rule import Rule
from napari_msdamil.methods.settings import MOST_FOLDS, Resolved, Settings
from napari_msdamil.methods.tasks import Task, recorded_task
from napari_msdamil.methods.tasks.classification import MOST_CLASSES
from napari_msdamil.storage.layout import FORMAT, MODEL_FILE, check_format

SOFTWARE = ("napari-msdamil", "torch", "timm", "scikit-learn", "scipy", "numpy")
ADAPTED = "This model was adapted"
OWN_SEGMENTER = "The masks are not the starter's, but those of your segmenter."
"""A model's notes start with these."""
UNLABELLED, UNUSABLE = "no label", "could not be read, or had no tissue to score"
"""Why slides are left out."""


def versions() -> dict[str, str]:
    """Return those of the software that is running."""
    return {"Python": python_version()} | {name: version(name) for name in SOFTWARE}


class MemberFacts(BaseModel):
    """`alphas` has one for each network, and `heads` each fold's names. Formats 1 and 2 have no `heads`."""

    view: str
    weight: float
    alphas: Annotated[list[float], Field(min_length=1, max_length=2 * MOST_FOLDS)]
    heads: list[Annotated[list[Literal["ridge", "network"]], Field(min_length=1, max_length=2)]] = []


class ModelFacts(BaseModel, hide_input_in_errors=True):
    format: int = FORMAT
    encoder: dict[str, str]
    members: Annotated[list[MemberFacts], Field(min_length=1)]
    settings: dict[str, Any]
    classes: Annotated[list[str], Field(min_length=2, max_length=MOST_CLASSES)]
    held_out: dict[str, Any]
    notes: list[str]
    treatment: dict[str, dict[str, int]]
    folds: list[dict[str, float]]
    training: dict[str, dict[str, Any]]
    fingerprint: str
    task: dict[str, Any] | None = None
    cutoffs: list[float] = []
    charts: list[Chart] = []
    versions: dict[str, str] = {}
    left_out: dict[str, int] = {}

    def read_task(self) -> Task:
        """Format 1 knew only classes."""
        plain = {"name": "classification", "outputs": self.classes, "positive": self.held_out.get("positive")}
        return recorded_task(self.task or plain, self.classes)

    def resolved(self) -> Resolved:
        """The file cannot choose which other files are read, or where the work is sent."""
        own: dict[str, Any] = {
            "encoder": self.encoder["name"],
            "segmenter": None,
            "device": "auto",
            "scheduler": None,
            "features": None,
            "ignore": [*map(Rule.of, self.settings.get("ignore") or ())] or None,
        }
        former: dict[str, Any] = {"clean_patches": False}  # formats 1 and 2 were trained on every patch
        return Settings(**former | self.settings | own).resolved()

    @property
    def is_adapted(self) -> bool:
        return any(note.startswith(ADAPTED) for note in self.notes)

    @property
    def own_cohort(self) -> str:
        """Whom its own figures are about."""
        return "Adaptation cohort" if self.is_adapted else "Training cohort"

    def heads_of(self, member: MemberFacts) -> Sequence[Sequence[str]]:
        """Return the names of each fold's heads. Format 2 had the ridge wherever the encoder was frozen."""
        is_ridge = self.format > 1 and not self.resolved().trains_encoder
        return member.heads or [["ridge" if is_ridge else "network"]] * len(member.alphas)

    def trained_text(self) -> str:
        """Say which heads and which adversary ran."""
        heads = [fold for member in self.members for fold in self.heads_of(member)]
        return trained_text(self.resolved(), heads, [a for member in self.members for a in member.alphas])

    @model_validator(mode="after")
    def _members_match_folds(self) -> Self:
        views = self.resolved().recipe.views
        kept = [(view, count) for view in views if (count := sum(view in fold for fold in self.folds))]
        if sorted(kept) != sorted((each.view, len(self.heads_of(each))) for each in self.members):
            raise ValueError("its members do not match its method and folds")
        return self


@contextmanager
def opened_facts(folder: Path) -> Iterator[ModelFacts]:
    """Yield the facts. Whatever they then fail to do is reported as damage."""
    recover(folder)
    if not (folder / MODEL_FILE).exists():
        raise InputError(f"{folder} is not a model's folder: it has no {MODEL_FILE}.")
    check_folder(folder)
    with reporting_damage(folder, "model"):
        facts = read_json(folder / MODEL_FILE)
        check_format(facts["format"], folder)
        yield ModelFacts.model_validate(facts)


def trained_text(settings: Settings, heads: Sequence[Sequence[str]], alphas: Sequence[float]) -> str:
    """`heads` has the names of each fold's, and `alphas` the α of each of those."""
    names = [name for fold in heads for name in fold]
    counts = Counter(" and ".join(fold) + " averaged" * (len(fold) > 1) for fold in heads)
    kinds = [f"{kind} in {count} of {len(heads)} folds" for kind, count in counts.most_common()]
    text = f"Head: {', '.join(kinds if len(counts) > 1 else counts)}."
    if not settings.recipe.adversary:
        return text
    if not any(alphas):
        return f"{text} The adversary is off."
    strengths = []
    for name in sorted(set(names), reverse=True):
        own = sorted({alpha for alpha, each in zip(alphas, names, strict=True) if each == name})
        strengths.append(" or ".join(f"{alpha:g}" for alpha in own) + f" ({name})" * (len(set(names)) > 1))
    return f"{text} The adversary hides the {settings.domain}, with α {' and '.join(strengths)}."
