"""`Model`: a weighted list of members, and its folder. The folder holds no names, paths or patient IDs."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.numpy import load_file, save

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import PathLike, atomic_folder, refuse_existing, write_file
from napari_msdamil.core.keys import digest
from napari_msdamil.encoding.backbones import Backbone, recorded_backbone, recorded_source
from napari_msdamil.encoding.imported.kinds import is_imported
from napari_msdamil.evaluation.charts import Chart
from napari_msdamil.evaluation.metrics.summary import (
    caveats,
    describe,
    heading,
    main_figure,
    summary_rows,
    whom,
)
from napari_msdamil.evaluation.report.small import small_page
from napari_msdamil.evaluation.report.tables import ReportTable
from napari_msdamil.methods.ensemble import Member
from napari_msdamil.methods.familiarity import Gaussian
from napari_msdamil.methods.heads.former import former_head
from napari_msdamil.methods.networks.network import Network
from napari_msdamil.methods.networks.seeding import seeded
from napari_msdamil.methods.protocols import protocol_for
from napari_msdamil.methods.protocols.base import Protocol
from napari_msdamil.methods.settings import Resolved, Settings
from napari_msdamil.methods.tasks import Task
from napari_msdamil.segmentation.segmenter import Segmenter, load_segmenter
from napari_msdamil.segmentation.teaching import without_labels_of
from napari_msdamil.storage.layout import MODEL_FILE
from napari_msdamil.storage.models.facts import MemberFacts, ModelFacts, opened_facts

WEIGHTS_FILE, SEGMENTER_FILE = "weights.safetensors", "segmenter.safetensors"
FACTS = (
    "encoder",
    "held_out",
    "charts",
    "notes",
    "treatment",
    "folds",
    "cutoffs",
    "training",
    "versions",
    "left_out",
)
MOST_FEATURES = 2**16
SCORING = ("method", "scales", "normalise", "stage", "trains_encoder")
"""The settings that an answer depends on."""


@dataclass(eq=False, kw_only=True, repr=False)
class Model:
    """`encoder` has the backbone's `name` and `hash`, and `folds` the weight of each view in each fold kept.

    `training` has, by each training slide's fingerprint, the `fold` that held it out, from 0, and that fold's
    `probabilities` by view and for `all`, with its `split` and tissue `area`. `cutoffs` has each fold's own.
    `treatment` counts the training slides by where their regions and masks came from.
    `cohort` has the training cases, each with its `split`. It, `failures`, `encoder_source` and the
    `folder` that it was loaded from may name files, so they are not saved.
    `versions` are those of the software that trained it, and `left_out` counts the slides that it was
    given and did not use, by the reason. Formats 1 and 2 have neither.
    """

    task: Task
    members: list[Member]
    settings: Resolved
    encoder: dict[str, str]
    gaussians: dict[str, Gaussian] = field(default_factory=dict)
    segmenter: Segmenter | None = None
    held_out: dict[str, Any] = field(default_factory=dict)
    charts: list[Chart] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    treatment: dict[str, dict[str, int]] = field(default_factory=dict)
    folds: list[dict[str, float]] = field(default_factory=list)
    cutoffs: list[float] = field(default_factory=list)
    training: dict[str, dict[str, Any]] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, int] = field(default_factory=dict)
    cohort: list[Case] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    encoder_source: str | None = None
    folder: Path | None = None
    loaded: Backbone | None = None

    def __repr__(self) -> str:
        figure = f", {main_figure(self.held_out)} on {whom(self.held_out)}" if self.held_out else ""
        return f"<Model {self.settings.title} for {self.task.title:.80}{figure}>"

    def _repr_html_(self) -> str:
        from napari_msdamil.evaluation.report.drawing import picture

        about = self.summary().partition("\n")[0]
        caption = f"{self.trained_text()} {heading(self.held_out)}"
        table = ReportTable(about, caption, (), summary_rows(self.held_out))
        png = picture(self.charts, "png", (3.4 * len(self.charts), 3.2), 80) if self.charts else b""
        notes = [*caveats(self.held_out), *self.task.wording.notes(), *self.notes]
        return small_page([table], notes, png)

    @cached_property
    def fingerprint(self) -> str:
        weights = [member.weight for member in self.members]
        scoring = (
            [getattr(self.settings, name) for name in SCORING],
            self.segmenter and self.segmenter.fingerprint,
        )
        parts = self.task.fingerprint_parts + ("clean",) * self.settings.clean_patches
        parts += tuple(digest(each.numbers) for each in self.settings.ignore or ())
        return digest(self.classes, self.encoder["hash"], weights, scoring, *parts, *self._arrays().values())

    @property
    def protocol(self) -> Protocol:
        return protocol_for(self.settings)

    @property
    def classes(self) -> list[str]:
        """The names of the outputs, and so of the evidence maps. A number has a low and a high one."""
        return self.task.outputs

    @cached_property
    def fold_models(self) -> list["Model"]:
        """Each kept fold's networks, as a model of their own, with the segmenter of their training."""
        left = {each.view: iter(each.folds) for each in self.members}

        def member(view: str, weight: float) -> Member:
            return Member(view, weight, [next(left[view])], self.protocol)

        def segmenter(number: int) -> Segmenter | None:
            tested = {slide for slide, item in self.training.items() if item["fold"] == number}
            return self.segmenter and without_labels_of(self.segmenter, tested)

        return [
            replace(
                self,
                segmenter=segmenter(number),
                task=self.task.of_fold(self.cutoffs, number),
                members=[member(*each) for each in fold.items()],
                folds=[fold],
                training={},
            )
            for number, fold in enumerate(self.folds)
        ]

    def backbone(self) -> Backbone:
        """Once it is loaded it stays with the model, so that a cluster's workers need no weights."""
        self.loaded = self.loaded or recorded_backbone(
            self.encoder["name"], self.encoder["hash"], self.settings.patch_size, self.encoder_source
        )
        return self.loaded

    def trained_text(self) -> str:
        return self.facts().trained_text()

    def summary(self) -> str:
        """Return what the model is and how it did on held-out patients, as plain text."""
        settings = self.settings
        scales = ", ".join(f"{scale:g}" for scale in settings.scales)
        lines = [f"{settings.title} ({settings.preset}) on {self.encoder['name']}"]
        if not is_imported(self.encoder["name"]):  # that name says what is known of its scales
            lines[0] += f" at {scales} µm/px"
        if len(self.members) > 1:
            lines.append("Weights: " + ", ".join(f"{each.view} {each.weight:.2f}" for each in self.members))
        lines += [describe(self.held_out), self.trained_text()]
        return "\n".join([*lines, *self.task.wording.notes(), *self.notes])

    def plot(self, path: PathLike) -> None:
        """Draw how the model did on held-out patients, into a PNG, SVG or PDF file."""
        from napari_msdamil.evaluation.report.drawing import picture

        if (kind := Path(path).suffix.lower()[1:]) not in ("png", "svg", "pdf"):
            raise InputError(f"{path}: the name must end in .png, .svg or .pdf.")
        if not self.charts:
            raise InputError("This model keeps no plots. Train it again to have them.")
        write_file(path, picture(self.charts, kind, (4.4 * len(self.charts), 4)))

    def facts(self) -> ModelFacts:
        """Return what model.json holds."""
        settings = replace(self.settings, encoder=self.encoder["name"], segmenter=None, device="auto")
        return ModelFacts(
            members=[*map(_member_facts, self.members)],
            settings=settings.recorded(),
            fingerprint=self.fingerprint,
            classes=self.classes,
            task=self.task.recorded(),
            **{name: getattr(self, name) for name in FACTS},
        )

    def save(self, folder: PathLike, *, overwrite: bool = False) -> None:
        """Write the model's folder. Only another model is ever overwritten."""
        check_target(folder, overwrite=overwrite)
        facts = self.facts()
        with atomic_folder(folder) as temporary:
            (temporary / WEIGHTS_FILE).write_bytes(save(self._arrays()))
            if self.segmenter:
                replace(self.segmenter, patients={}).save(temporary / SEGMENTER_FILE)
            (temporary / MODEL_FILE).write_text(facts.model_dump_json(indent=1), encoding="utf-8")

    def _arrays(self) -> dict[str, np.ndarray]:
        arrays = {
            f"{member.view}.{index}.{name}": tensor.cpu().contiguous().numpy()
            for member in self.members
            for index, network in enumerate(member.networks)
            for name, tensor in network.state_dict().items()
        }
        for aspect, gaussian in self.gaussians.items():
            arrays |= {
                f"spread.{aspect}.{name}": np.ascontiguousarray(each) for name, each in vars(gaussian).items()
            }
        return dict(sorted(arrays.items()))


def check_target(folder: PathLike, *, overwrite: bool) -> None:
    """Raise unless a model may be written there."""
    names = {each.name for each in Path(folder).glob("*")} - {MODEL_FILE, WEIGHTS_FILE, SEGMENTER_FILE}
    if Path(folder).is_file() or not all(name.startswith((".DS_Store", "._")) for name in names):
        raise InputError(f"{folder} holds something other than a model. Choose a new or empty folder.")
    refuse_existing(folder, overwrite=overwrite)


def load_model(folder: PathLike, encoder: PathLike | None = None) -> Model:
    """Open a saved model.

    Args:
        folder: The folder that `Model.save` or `msdamil train` wrote.
        encoder: Where the encoder's weights are, if they are a local file or folder.
    """
    folder = Path(folder)
    with opened_facts(folder) as facts:
        settings = facts.resolved()
        arrays = load_file(folder / WEIGHTS_FILE)
        gaussians = {
            each: Gaussian(**_under(arrays, f"spread.{each}."))
            for each in {name.split(".")[0] for name in _under(arrays, "spread.")}
        }
        model = Model(
            task=facts.read_task(),
            members=[],
            settings=settings,
            gaussians=dict(sorted(gaussians.items())),
            segmenter=load_segmenter(_segmenter_file(folder)) if settings.recipe.near_tumor else None,
            encoder_source=None if encoder is None else str(encoder),
            folder=folder.resolve(),
            **{name: getattr(facts, name) for name in FACTS},
        )
        for member in facts.members:
            heads = facts.heads_of(member)
            networks = (
                _network(model, head, alpha, _under(arrays, f"{member.view}.{index}."))
                for index, (head, alpha) in enumerate(zip(chain(*heads), member.alphas, strict=True))
            )
            folds = [[next(networks) for _ in fold] for fold in heads]
            model.members.append(Member(member.view, member.weight, folds, model.protocol))
        if model.fingerprint != facts.fingerprint:
            raise ValueError("its weights, classes or settings have changed since it was saved")
        model.summary()
    return model


def settings_of(folder: PathLike, encoder: PathLike | None = None) -> Settings:
    """Return the settings that train a saved model again, with its own encoder and segmenter."""
    with opened_facts(Path(folder)) as facts:
        settings = facts.resolved()
        return replace(
            settings,
            task=facts.read_task().name,
            clean_patches=facts.settings.get("clean_patches", True),
            encoder=str(encoder or recorded_source(facts.encoder["name"], facts.encoder["hash"])),
            segmenter=str(_segmenter_file(Path(folder))) if settings.recipe.near_tumor else None,
        )


def private_segmenter_file(model: Path) -> Path:
    """Return where the command line keeps a model's segmenter with its `patients`: beside the folder."""
    return Path(f"{model.resolve()}.private.safetensors")


def _segmenter_file(model: Path) -> Path:
    """Return the private copy, unless there is none or it is that of an earlier model."""
    own = model / SEGMENTER_FILE
    private = private_segmenter_file(model)
    is_copy = private.is_file() and load_segmenter(private).fingerprint == load_segmenter(own).fingerprint
    return private if is_copy else own


def _member_facts(member: Member) -> MemberFacts:
    alphas = [network.alpha for network in member.networks]
    heads: list[Any] = [[network.name for network in fold] for fold in member.folds]
    return MemberFacts(view=member.view, weight=member.weight, alphas=alphas, heads=heads)


def _under(arrays: dict[str, np.ndarray], prefix: str) -> dict[str, np.ndarray]:
    return {name.removeprefix(prefix): each for name, each in arrays.items() if name.startswith(prefix)}


def _network(model: Model, head: str, alpha: float, state: dict[str, np.ndarray]) -> Network:
    width = len(state.get("extractors.0.mean", ()))
    if width > MOST_FEATURES:
        raise ValueError(f"it claims more than {MOST_FEATURES:,} features")
    outputs = len(model.classes)
    with seeded():
        former = former_head(state, width, len(model.settings.scales), outputs)
        network = former or model.protocol.blank(head, model.backbone, width, outputs)
    network.alpha = alpha
    if "shift" in state:
        network.recalibrate(1.0, np.zeros(len(model.classes)))
    network.load_state_dict({name: torch.from_numpy(each) for name, each in state.items()})
    return network.eval()
