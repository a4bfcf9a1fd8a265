"""Each row against its maker's recipe, on a reduced network with random weights from a mock of the hub."""

import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import timm
import torch
from huggingface_hub import constants
from safetensors.torch import load_file, save_file
from timm.layers import SwiGLUPacked

from napari_msdamil import InputError, Settings
from napari_msdamil.core.keys import digest
from napari_msdamil.encoding.accelerate.onednn import has_onednn
from napari_msdamil.encoding.backbones import load_backbone, recorded_backbone
from napari_msdamil.encoding.encoder import Encoder, like_tissue
from napari_msdamil.encoding.table import ENCODERS, ROWS, find_row

CPU = torch.device("cpu")
PIXELS = np.stack([like_tissue(224), like_tissue(224)[::-1] // 2])
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
HALVES = (0.5,) * 3, (0.5,) * 3
BIOPTIMUS = (0.707223, 0.578729, 0.703617), (0.211883, 0.230117, 0.177517)
LUNIT = (0.70322989, 0.53606487, 0.66096631), (0.21716536, 0.26081574, 0.20723464)
SMALL = {"embed_dim": 48, "depth": 2, "num_heads": 3}
SWIGLU = {"mlp_layer": SwiGLUPacked, "act_layer": torch.nn.SiLU}
DYNAMIC = {"dynamic_img_size": True}
PAIGE = {"img_size": 224, "init_values": 1e-5, "mlp_ratio": 5.3375, "global_pool": ""} | DYNAMIC
UNI2 = {"img_size": 224, "patch_size": 14, "init_values": 1e-5, "mlp_ratio": 2.66667 * 2, "reg_tokens": 8}
KAIKO = "1aurent/{}.kaiko_ai_towards_large_pathology_fms"


def as_given(output):
    return output


def first(tokens):
    return tokens[:, 0]


def first_and_mean(start):
    return lambda tokens: torch.cat([tokens[:, 0], tokens[:, start:].mean(1)], dim=-1)


# The repository, its architecture and model_args, what the maker passes to timm, the pooling and the scaling.
# fmt: off
TIMM = {
    "uni": (
        "MahmoodLab/UNI", "vit_large_patch16_224", {}, {"init_values": 1e-5} | DYNAMIC, as_given, IMAGENET,
    ),
    "uni2-h": (
        "MahmoodLab/UNI2-h", "vit_giant_patch14_224", {}, UNI2 | SWIGLU | DYNAMIC | {"no_embed_class": True},
        as_given, IMAGENET,
    ),
    "virchow": ("paige-ai/Virchow", "vit_huge_patch14_224", PAIGE, SWIGLU, first_and_mean(1), IMAGENET),
    "virchow2": (
        "paige-ai/Virchow2", "vit_huge_patch14_224", PAIGE | {"reg_tokens": 4}, SWIGLU,
        first_and_mean(5), IMAGENET,
    ),
    "h-optimus-0": (
        "bioptimus/H-optimus-0", "vit_giant_patch14_reg4_dinov2", {"img_size": 224}, {"init_values": 1e-5},
        as_given, BIOPTIMUS,
    ),
    "h0-mini": (
        "bioptimus/H0-mini", "vit_base_patch14_reg4_dinov2",
        {"img_size": 224, "mlp_ratio": 5.33334, "global_pool": ""}, SWIGLU, first, BIOPTIMUS,
    ),
    "prov-gigapath": (
        "prov-gigapath/prov-gigapath", "vit_giant_patch14_dinov2",
        {"img_size": 224, "patch_size": 16, "mlp_ratio": 5.33334}, {}, as_given, IMAGENET,
    ),
    **{
        f"kaiko-{short}": (KAIKO.format(name), name, {}, DYNAMIC, as_given, HALVES)
        for short, name in {
            "s16": "vit_small_patch16_224", "s8": "vit_small_patch8_224", "b16": "vit_base_patch16_224",
            "b8": "vit_base_patch8_224", "l14": "vit_large_patch14_reg4_dinov2",
        }.items()
    },
    **{
        f"lunit-{short}": (f"1aurent/{name}.lunit_dino", name, {}, {}, as_given, LUNIT)
        for short, name in {"s16": "vit_small_patch16_224", "s8": "vit_small_patch8_224"}.items()
    },
}
TRANSFORMERS = {
    "phikon": ("owkin/phikon", "vit", {"intermediate_size": 96}, first, IMAGENET),
    "phikon-v2": ("owkin/phikon-v2", "dinov2", {"patch_size": 16, "image_size": 224}, first, IMAGENET),
    "midnight": (
        "kaiko-ai/midnight", "dinov2", {"patch_size": 14, "image_size": 518, "use_swiglu_ffn": True},
        first_and_mean(1), HALVES,
    ),
}
# fmt: on


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A folder that is served on the loopback as the hub. A repository with a file GATED is refused.

    If that file says 403, so does the hub, as it does for a token that lacks the permission.
    """
    root = tmp_path / "hub"

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            repo, _, name = self.path.lstrip("/").partition("/resolve/")
            path = root / repo / name.partition("/")[2]
            gated = (root / repo / "GATED").exists()
            data = path.read_bytes() if path.is_file() and not gated else b""
            forbidden = gated and (root / repo / "GATED").read_text() == "403"
            self.send_response(403 if forbidden else 401 if gated else 200 if data else 404)
            if not (data or forbidden):
                self.send_header("X-Error-Code", "GatedRepo" if gated else "EntryNotFound")
            self.send_header("X-Repo-Commit", "0" * 40)
            self.send_header("ETag", hashlib.sha256(data).hexdigest())
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            return data

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "downloads"))
        yield root
        server.shutdown()


def shaken(network):
    """Fresh LayerScale is nearly zero and fresh tokens are alike, which would hide a wrong recipe."""
    torch.manual_seed(0)
    for name, each in network.requires_grad_(False).named_parameters():
        each.normal_(std=0.15 if each.ndim in (2, 4) else 1.0)
        if "norm" in name and name.endswith("weight"):
            each.fill_(1)
    return network.eval()


def scaled(normalisation):
    mean, deviation = normalisation
    return torch.tensor((PIXELS / 255 - mean) / deviation).permute(0, 3, 1, 2).float()


def publish(name, folder):
    """Save a row's reduced network as its maker does, and return the features of the maker's recipe."""
    folder.mkdir(parents=True)
    if name in TRANSFORMERS:
        from transformers import AutoConfig, AutoModel

        _, kind, extra, pool, normalisation = TRANSFORMERS[name]
        sizes = {"hidden_size": 48, "num_hidden_layers": 2, "num_attention_heads": 3}
        shaken(AutoModel.from_config(AutoConfig.for_model(kind, **sizes, **extra))).save_pretrained(folder)
        return pool(AutoModel.from_pretrained(folder)(scaled(normalisation)).last_hidden_state).detach()
    _, architecture, configured, passed, pool, normalisation = TIMM[name]
    config = {"architecture": architecture, "num_classes": 0, "model_args": configured | SMALL}
    side = 518 if name == "kaiko-l14" else 224
    config["pretrained_cfg"] = {"input_size": [3, side, side], "fixed_input_size": True, "num_classes": 0}
    (folder / "config.json").write_text(json.dumps(config))
    network = shaken(timm.create_model(f"local-dir:{folder}", **passed))
    torch.save(network.state_dict(), folder / "pytorch_model.bin")
    return pool(network(scaled(normalisation)))


def least_cosine(backbone, expected, *, tuned=False):
    features = Encoder(backbone, 224, None, CPU, torch.float32, tuned)(PIXELS)
    return float(torch.cosine_similarity(torch.tensor(features).float(), expected).min())


def test_every_pathology_row_has_its_makers_recipe_here():
    assert {row.name for row in ROWS if row.pathology} == {*TIMM, *TRANSFORMERS}


@pytest.mark.parametrize("name", [*TIMM, *TRANSFORMERS])
def test_a_row_gives_the_features_of_its_makers_recipe(name, hub, monkeypatch):
    monkeypatch.setattr("napari_msdamil.encoding.encoder.dense_is_faster", has_onednn)
    repo = (TIMM | TRANSFORMERS)[name][0]
    expected = publish(name, hub / repo)
    backbone = load_backbone(name, 224)
    assert least_cosine(backbone, expected) >= 0.99999
    assert least_cosine(backbone, expected, tuned=True) >= 0.99999
    assert load_backbone(f"{name}={hub / repo}", 224).hash == backbone.hash
    shutil.rmtree(hub)
    assert load_backbone(f"hf-hub:{repo}", 224).hash == backbone.hash


@pytest.mark.parametrize(
    "name", ["uni2-h", "virchow2", "h-optimus-0", "h0-mini", "prov-gigapath", "kaiko-l14"]
)
def test_weights_without_a_config_get_the_same_network(name, tmp_path, monkeypatch):
    expected = publish(name, tmp_path / "maker")
    (tmp_path / "maker" / "pytorch_model.bin").rename(tmp_path / f"{name}.pth")
    create = timm.create_model
    monkeypatch.setattr(timm, "create_model", lambda name, **given: create(name, **given | SMALL))
    assert least_cosine(load_backbone(str(tmp_path / f"{name}.pth"), 224), expected) >= 0.99999


@pytest.mark.parametrize("name", TIMM)
def test_a_row_has_its_stated_size(name):
    row = ENCODERS[name]
    arguments = {**row.arguments, **row.configured} | (SWIGLU if "mlp_layer" in row.arguments else {})
    with torch.device("meta"):
        network = timm.create_model(row.architecture, num_classes=0, weight_init="skip", **arguments)
    assert sum(each.numel() for each in network.parameters()) / 1e6 == pytest.approx(row.millions, abs=1)
    assert network.embed_dim * (2 if row.pooling == "class+mean" else 1) == row.width


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("UNI2-h", "uni2-h"),
        ("hf_hub:MahmoodLab/uni@main", "uni"),
        ("virchow=any/where.bin", "virchow"),
        ("weights/Virchow2/model.safetensors", "virchow2"),
        ("hub/models--owkin--phikon-v2/snapshots/abc", "phikon-v2"),
        ("vit_large_patch16_224=UNI/pytorch_model.bin", None),
        ("hf-hub:someone/UNI", None),
        ("university/weights.pth", None),
    ],
)
def test_names_and_paths_find_their_row(source, name):
    assert find_row(source) is ENCODERS.get(name)


def test_a_pathology_encoder_gets_raw_slides_unless_asked():
    raw, asked = Settings(encoder="uni=w.bin").resolved(), Settings(encoder="uni", augment=1).resolved()
    assert (raw.normalise, raw.augment, asked.augment) == (False, 0, 1)


def test_real_weights_through_transformers_agree_with_timms_copy():
    by_timm, by_transformers = (
        Encoder(load_backbone(name, 224), 224, None, CPU, torch.float32)(PIXELS[:1]).astype(np.float32)
        for name in ("vit_small_patch14_dinov2.lvd142m", "hf-hub:facebook/dinov2-small")
    )
    assert torch.cosine_similarity(torch.tensor(by_timm), torch.tensor(by_transformers)) > 0.98


@pytest.mark.parametrize("status", ["401", "403"])
def test_a_gated_repository_gets_the_real_advice(hub, status):
    (hub / "someone/closed").mkdir(parents=True)
    (hub / "someone/closed/GATED").write_text(status)
    advice = r"accept the terms at https://huggingface.co/someone/closed, then log in"
    with pytest.raises(InputError, match=advice) as refusal:
        load_backbone("hf-hub:someone/closed", 224)
    assert "internet" not in str(refusal.value) and "reached" not in str(refusal.value)


def test_spare_tensors_are_refused_except_for_a_model_that_was_trained_without_them(tmp_path):
    state = shaken(timm.create_model("test_vit", num_classes=0)).state_dict()
    save_file(
        state | {"blocks.0.spare": torch.ones(1), "head.bias": torch.ones(1)}, tmp_path / "w.safetensors"
    )
    source = f"test_vit={tmp_path / 'w.safetensors'}"
    with pytest.raises(InputError, match=r"it has blocks\.0\.spare, which test_vit lacks"):
        load_backbone(source, 160)
    format_1_hash = digest(*HALVES, *(each.numpy() for each in state.values()))
    assert recorded_backbone("local test_vit", format_1_hash, 160, source).hash.startswith(format_1_hash)


@pytest.mark.parametrize(("name", "lost"), [("uni", "blocks.1.ls2.gamma"), ("phikon-v2", "layernorm.bias")])
def test_a_missing_tensor_is_refused(name, lost, tmp_path):
    publish(name, tmp_path / name)
    (file,) = (each for each in (tmp_path / name).iterdir() if each.suffix != ".json")
    state = torch.load(file) if file.suffix == ".bin" else load_file(file)
    save_file({key: state[key] for key in state.keys() - {lost}}, tmp_path / name / "model.safetensors")
    with pytest.raises(InputError, match=f"it has no {lost}"):
        load_backbone(str(tmp_path / name), 224)


def test_a_repositorys_own_code_is_never_run(tmp_path):
    config = {"model_type": "dinov2", "auto_map": {"AutoModel": "own.Model"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "model.safetensors").touch()
    with pytest.raises(InputError, match="own code, which is never run"):
        load_backbone(str(tmp_path), 224)


def unknown(folder, architecture, **arguments):
    folder.mkdir()
    config = {"architecture": architecture, "model_args": arguments, "pretrained_cfg": {"num_classes": 0}}
    (folder / "config.json").write_text(json.dumps(config))
    network = shaken(timm.create_model(f"local-dir:{folder}"))
    save_file(network.state_dict(), folder / "model.safetensors")
    return network


def test_an_unknown_network_that_returns_tokens_is_pooled_or_refused(tmp_path):
    network = unknown(tmp_path / "tokens", "test_vit", global_pool="", img_size=224)
    assert (
        least_cosine(load_backbone(str(tmp_path / "tokens"), 224), first(network(scaled(IMAGENET)))) > 0.99999
    )
    unknown(tmp_path / "maps", "test_resnet", global_pool="")
    with pytest.raises(InputError, match="does not say how to pool them"):
        load_backbone(str(tmp_path / "maps"), 224)


def test_the_same_weights_with_another_pooling_or_architecture_are_another_encoder(tmp_path):
    changes = [{}, {"global_pool": "avg", "fc_norm": False}, {"num_heads": 4}, {"act_layer": "relu"}]
    for index, arguments in enumerate(changes):
        unknown(tmp_path / str(index), "test_vit", img_size=224, **arguments)
    hashes = [load_backbone(str(tmp_path / str(index)), 224).hash for index in range(len(changes))]
    assert len({each.partition("-")[0] for each in hashes}) == 1
    assert len(set(hashes)) == len(changes)
    with pytest.raises(InputError, match="differs in architecture or pooling"):
        recorded_backbone("local test_vit", hashes[0], 224, str(tmp_path / "1"))
