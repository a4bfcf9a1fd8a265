"""`Model`: a weighted list of members, and its folder. The folder holds no names, paths or patient IDs."""

import json
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import PathLike, atomic_folder, refuse_existing
from napari_msdamil.core.keys import digest
from napari_msdamil.encoding.backbones import Backbone, recorded_backbone
from napari_msdamil.evaluation.summary import describe
from napari_msdamil.methods.ensemble import Member
from napari_msdamil.methods.familiarity import Spread
from napari_msdamil.methods.network import Network, new_extractor, new_predictor
from napari_msdamil.methods.seeding import seeded
from napari_msdamil.methods.settings import Settings
from napari_msdamil.segmentation.segmenter import Segmenter, load_segmenter
from napari_msdamil.storage.version import FORMAT, check_format

FACTS_FILE, WEIGHTS_FILE, SEGMENTER_FILE = "model.json", "weights.safetensors", "segmenter.safetensors"
FACTS = ("classes", "held_out", "notes", "treatment", "fingerprints")


@dataclass(eq=False, kw_only=True)
class Model:
    """`encoder` has the backbone's `name` and `hash`, and `fingerprints` are the training slides'.

    `treatment` counts the training slides by where their regions and masks came from. `failures` and
    `encoder_source` may name files, so they are not saved.
    """

    classes: list[str]
    members: list[Member]
    settings: Settings
    encoder: dict[str, str]
    spreads: dict[str, Spread] = field(default_factory=dict)
    segmenter: Segmenter | None = None
    held_out: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    treatment: dict[str, dict[str, int]] = field(default_factory=dict)
    fingerprints: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    encoder_source: str | None = None

    @cached_property
    def fingerprint(self) -> str:
        weights = [member.weight for member in self.members]
        return digest(self.classes, self.encoder["hash"], weights, *self._arrays().values())

    def backbone(self) -> Backbone:
        name, hashed = self.encoder["name"], self.encoder["hash"]
        return recorded_backbone(name, hashed, self.settings.patch_size, self.encoder_source)

    def summary(self) -> str:
        """Return what the model is and how it did on held-out patients, as plain text."""
        settings = self.settings
        scales = ", ".join(f"{scale:g}" for scale in settings.scales or ())
        lines = [f"{settings.method} ({settings.preset}) on {self.encoder['name']} at {scales} µm/px"]
        if settings.recipe.adversary:
            alphas = sorted({alpha for member in self.members for alpha in member.alphas})
            lines[0] += ", α " + ", ".join(f"{alpha:g}" for alpha in alphas)
        if len(self.members) > 1:
            lines.append("Weights: " + ", ".join(f"{each.view} {each.weight:.2f}" for each in self.members))
        return "\n".join([*lines, describe(self.held_out), *self.notes])

    def save(self, folder: PathLike, *, overwrite: bool = False) -> None:
        """Write the model's folder. Only another model is ever overwritten."""
        check_target(folder, overwrite=overwrite)
        settings = replace(self.settings, encoder=self.encoder["name"], segmenter=None, device="auto")
        members = [
            {"view": each.view, "weight": each.weight, "alphas": list(each.alphas)} for each in self.members
        ]
        facts = {"format": FORMAT, "encoder": self.encoder, "members": members, "settings": asdict(settings)}
        facts |= {name: getattr(self, name) for name in FACTS}
        with atomic_folder(folder) as draft:
            save_file(self._arrays(), draft / WEIGHTS_FILE)
            if self.segmenter:
                self.segmenter.save(draft / SEGMENTER_FILE)
            text = json.dumps(facts | {"fingerprint": self.fingerprint}, indent=1, ensure_ascii=False)
            (draft / FACTS_FILE).write_text(text, encoding="utf-8")

    def _arrays(self) -> dict[str, np.ndarray]:
        arrays = {
            f"{member.view}.{index}.{name}": tensor.cpu().contiguous().numpy()
            for member in self.members
            for index, network in enumerate(member.networks)
            for name, tensor in network.state_dict().items()
        }
        for aspect, spread in self.spreads.items():
            arrays |= {
                f"spread.{aspect}.{name}": np.ascontiguousarray(each) for name, each in vars(spread).items()
            }
        return dict(sorted(arrays.items()))


def check_target(folder: PathLike, *, overwrite: bool) -> None:
    """Raise unless a model may be written there."""
    others = {each.name for each in Path(folder).glob("[!.]*")} - {FACTS_FILE, WEIGHTS_FILE, SEGMENTER_FILE}
    if others or Path(folder).is_file():
        raise InputError(f"{folder} holds something other than a model. Choose a new or empty folder.")
    refuse_existing(folder, overwrite=overwrite)


def load_model(folder: PathLike, encoder: PathLike | None = None) -> Model:
    """Open a model's folder. `encoder` says where its backbone's weights are, if they are local."""
    folder = Path(folder)
    if not (folder / FACTS_FILE).is_file():
        raise InputError(f"{folder} is not a model's folder: it has no {FACTS_FILE}.")
    try:
        facts = json.loads((folder / FACTS_FILE).read_bytes())
        check_format(facts["format"], folder)
        settings, arrays = Settings(**facts["settings"]), load_file(folder / WEIGHTS_FILE)
        spreads = {
            each: Spread(**_under(arrays, f"spread.{each}."))
            for each in {name.split(".")[0] for name in _under(arrays, "spread.")}
        }
        model = Model(
            members=[],
            settings=settings,
            encoder=facts["encoder"],
            spreads=dict(sorted(spreads.items())),
            segmenter=load_segmenter(folder / SEGMENTER_FILE) if settings.recipe.near_tumor else None,
            encoder_source=None if encoder is None else str(encoder),
            **{name: facts[name] for name in FACTS},
        )
        for member in facts["members"]:
            states = [_under(arrays, f"{member['view']}.{index}.") for index in range(len(member["alphas"]))]
            model.members.append(Member(networks=[_network(model, state) for state in states], **member))
        if model.fingerprint != facts["fingerprint"]:
            raise ValueError("its weights or classes have changed since it was saved")
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, RuntimeError, OSError, SafetensorError) as error:
        raise InputError(f"{folder}: the model is damaged ({error}).") from error
    return model


def _under(arrays: dict[str, np.ndarray], prefix: str) -> dict[str, np.ndarray]:
    return {name.removeprefix(prefix): each for name, each in arrays.items() if name.startswith(prefix)}


def _network(model: Model, state: dict[str, np.ndarray]) -> Network:
    settings = model.settings
    source = model.backbone() if settings.reads_pixels else len(state["extractors.0.mean"])
    with seeded():
        extractors = [new_extractor(settings, source) for _ in settings.scales or ()]
        predictor = new_predictor(settings, extractors[0].width, len(model.classes))
    network = Network(extractors, predictor, settings)
    network.load_state_dict({name: torch.from_numpy(each) for name, each in state.items()})
    return network.eval()
