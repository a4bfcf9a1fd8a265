"""A model's folder may come from anyone."""

import json
import socket
from dataclasses import replace

import pytest
import timm
import torch
from safetensors.torch import save_file

import napari_msdamil as msd
from napari_msdamil.encoding.backbones import load_backbone, recorded_backbone
from napari_msdamil.methods.training.checkpoint import resume, save_checkpoint
from napari_msdamil.storage.models.model import settings_of


@pytest.fixture
def folder(toy_model, tmp_path):
    toy_model.save(tmp_path / "model")
    return tmp_path / "model"


@pytest.fixture
def offline(monkeypatch):
    attempts = []

    def refuse(*address):
        attempts.append(address)
        raise AssertionError("the network was used")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    yield
    assert not attempts


def alter(folder, part, change):
    facts = json.loads((folder / "model.json").read_bytes())
    (facts[part] if part else facts).update(change)
    (folder / "model.json").write_text(json.dumps(facts))


@pytest.mark.parametrize(
    ("part", "change"),
    [
        ("settings", {"scales": [0.25, 1.0]}),
        ("settings", {"scales": [0.5] * 10**4}),
        ("settings", {"regions": 10**12}),
        (None, {"classes": [str(number) for number in range(10**5)]}),
        (None, {"members": [{"view": "whole", "weight": 1, "alphas": [0] * 10**6}]}),
        (None, {"members": [{"view": "../other", "weight": 1, "alphas": [0]}]}),
        (None, {"held_out": {}}),
        (None, {"notes": [1]}),
    ],
)
def test_changed_or_huge_claims_are_refused(folder, part, change):
    alter(folder, part, change)
    with pytest.raises(msd.InputError, match="model: the model is damaged"):
        msd.load_model(folder)


def test_a_model_cannot_choose_a_file_a_device_or_a_scheduler(folder, toy_model, tiny_encoder):
    alter(
        folder,
        "settings",
        {"scheduler": "127.0.0.1:1", "segmenter": "../x", "encoder": "../y", "device": "mps"},
    )
    assert msd.load_model(folder).settings == replace(toy_model.settings, encoder="local test_resnet")
    assert settings_of(folder) == replace(
        toy_model.settings, task="classification", encoder=f"test_resnet={tiny_encoder}"
    )


def test_a_link_out_of_the_folder_is_not_followed(folder, tmp_path):
    (folder / "weights.safetensors").rename(tmp_path / "elsewhere")
    (folder / "weights.safetensors").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(msd.InputError, match="is a link"):
        msd.load_model(folder)


def test_hidden_files_of_the_user_are_not_overwritten_with_a_model(folder, toy_model):
    (folder / ".git").mkdir()
    with pytest.raises(msd.InputError, match="something other than a model"):
        toy_model.save(folder, overwrite=True)


@pytest.mark.parametrize(
    "name", ["{}", "test_resnet={}", "local-dir:..", "hf-hub:someone/net", "test_resnet.pth"]
)
def test_a_recorded_encoder_leads_to_no_path_and_no_strangers_repository(offline, tiny_encoder, name):
    with pytest.raises(msd.InputError, match=r"trained on the encoder .* with --encoder"):
        recorded_backbone(name.format(tiny_encoder), "unknown", 224)


def test_other_weights_are_refused(folder, toy_cohort, tmp_path):
    save_file(timm.create_model("test_resnet").state_dict(), other := tmp_path / "test_resnet.safetensors")
    with pytest.raises(msd.InputError, match="not the one that the model was trained on"):
        msd.predict(msd.load_model(folder, other), toy_cohort[0].slide)


@pytest.mark.parametrize("name", ["test_resnet.r160_in1k", "hf-hub:timm/test_resnet.r160_in1k"])
def test_downloaded_weights_need_no_network(offline, tiny_encoder, toy_cohort, tmp_path, monkeypatch, name):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    repository = tmp_path / "models--timm--test_resnet.r160_in1k"
    local = load_backbone(tiny_encoder, 224)
    network = timm.create_model("test_resnet")
    network.load_state_dict(local.network.state_dict(), strict=False)
    timm.models.save_for_hf(network, repository / "snapshots" / "abc", safe_serialization=True)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text("abc")
    model = msd.train(toy_cohort[:4], encoder=name, folds=2, epochs=1, augment=0, normalise=False)
    assert model.encoder == {"name": name, "hash": local.hash}


def test_a_damaged_checkpoint_is_not_resumed(tmp_path):
    layer, path = torch.nn.Linear(4, 4), tmp_path / "checkpoint"
    optimiser = torch.optim.SGD(layer.parameters(), 0.1)
    save_checkpoint(path, layer, optimiser, [[1, 2]])
    assert resume(path, layer, optimiser) == [[1, 2]]
    path.write_bytes(path.read_bytes()[:-8] + bytes(8))
    assert resume(path, layer, optimiser) == []


def test_more_classes_than_the_limit_are_refused_before_any_slide_is_read():
    cases = [msd.Case(f"{number}.svs", f"class {number // 2}", f"p{number}") for number in range(202)]
    with pytest.raises(msd.InputError, match="101 classes, and the limit is 100"):
        msd.train(cases)
