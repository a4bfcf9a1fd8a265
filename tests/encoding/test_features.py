import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
import timm
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file
from toys import toy_slide

from napari_msdamil import InputError, Map, Progress, open_slide
from napari_msdamil.core.errors import Cancelled
from napari_msdamil.encoding.accelerate.fused import Convolution
from napari_msdamil.encoding.backbones import Backbone, load_backbone, recorded_backbone
from napari_msdamil.encoding.device import choose_device
from napari_msdamil.encoding.encoder import Encoder, like_tissue
from napari_msdamil.encoding.features import batches_of, missing, sampled_features, stream_features
from napari_msdamil.encoding.trial import frozen_encoder
from napari_msdamil.tissues.detection import find_tissue
from napari_msdamil.tissues.grid import grid_over
from napari_msdamil.tissues.patches import SlidePatches

CPU = torch.device("cpu")


@pytest.fixture
def encoder(tiny_encoder):
    return Encoder(load_backbone(tiny_encoder, 224), 224, None, CPU, torch.float32)


@pytest.fixture
def patches(tmp_path):
    slide = open_slide(toy_slide(tmp_path / "a.tiff", 0, dotted=True))
    return SlidePatches(grid_over(find_tissue(slide), slide.extent, 0.5, 224), slide)


def feature_key(patches, encoder):
    return encoder.store_of(patches).folder


def encode(patches, encoder):
    return sampled_features([(patches, np.arange(len(patches)))], encoder, Progress())[0]


def test_features_equal_plain_timm(patches, tmp_path):
    network = timm.create_model("test_resnet", num_classes=0, zero_init_last=False)
    network(torch.randn(4, 3, 64, 64) + 1)  # gives batch norm statistics that folding must keep
    save_file(network.state_dict(), tmp_path / "weights.safetensors")
    backbone = load_backbone(f"test_resnet={tmp_path / 'weights.safetensors'}", 224)
    mean, deviation = (np.array(network.pretrained_cfg[name]) for name in ("mean", "std"))
    images = torch.tensor((patches[np.arange(16)] / 255 - mean) / deviation).permute(0, 3, 1, 2).float()
    found = encode(patches, Encoder(backbone, 224, None, CPU, torch.float32))
    np.testing.assert_allclose(found, network.eval()(images).detach(), rtol=2e-3, atol=1e-4)


def test_the_second_time_reads_no_pixels(patches, encoder, monkeypatch):
    first = encode(patches, encoder)
    monkeypatch.delattr(SlidePatches, "__getitem__")
    np.testing.assert_array_equal(encode(patches, encoder), first)
    some = sampled_features([(patches, np.array([3, 9]))], encoder, Progress())[0]
    np.testing.assert_array_equal(some, first[[3, 9]])


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(kept=st.sets(st.integers(0, 15), min_size=1), count=st.integers(1, 16))
def test_a_sample_holds_smaller_ones_and_outlasts_another_outline(patches, kept, count):
    rows = np.array(sorted(kept))
    sample = set(patches.sample(count))
    assert len(sample) == count and sample <= set(patches.sample(count + 1))
    assert sample & kept <= set(rows[patches.take(rows).sample(count)])


def test_no_patch_is_encoded_twice(patches, encoder, encoded):
    expected = encoder(patches[np.arange(16)])
    encoded.clear()
    small, larger = patches.sample(3), patches.sample(6)
    region = np.array([15, 2, 7])
    for rows, in_all in ((small, 3), (larger, 6), (region, len({*larger, *region})), (np.arange(16), 16)):
        assert missing(patches.take(rows), encoder) == in_all - len(encoded)
        np.testing.assert_array_equal(encode(patches.take(rows), encoder), expected[rows])
        assert len(encoded) == len(set(encoded)) == in_all


def test_a_cancelled_slide_goes_on_where_it_stopped(patches, encoder, encoded):
    progress = Progress(lambda step: step.done >= 4 and progress.cancel())
    with pytest.raises(Cancelled):
        list(stream_features([patches], encoder, progress))
    encoded.clear()
    resumed = encode(patches, encoder)
    assert len(encoded) == 8
    np.testing.assert_array_equal(resumed, encoder(patches[np.arange(16)]))


def test_everything_that_changes_features_changes_the_key(patches, encoder, tiny_encoder):
    path, backbone = patches.slide.path, load_backbone(tiny_encoder, 224)
    changed = [
        patches,
        replace(patches, slide=open_slide(path, mpp=0.49)),
        replace(patches, grid=replace(patches.grid, scale=1.0)),
        replace(patches, colour=np.eye(3, 4)),
        replace(patches, keep=Map(np.ones((2, 2), bool), 8)),
        replace(patches, variant=1),
    ]
    keys = [feature_key(each, encoder) for each in changed]
    keys += [feature_key(patches, Encoder(backbone, 224, 2, CPU, torch.float32))]
    keys += [feature_key(patches, Encoder(backbone, 224, None, CPU, torch.bfloat16))]
    keys += [feature_key(patches, Encoder(replace(backbone, hash="x"), 224, None, CPU, torch.float32))]
    os.utime(path, (0, 0))
    keys += [feature_key(replace(patches, slide=open_slide(path)), encoder)]
    assert len(set(keys)) == len(keys)


@pytest.mark.parametrize("damage", ["flip", "delete"])
def test_a_damaged_entry_is_recomputed(patches, encoder, damage):
    first = encode(patches, encoder)
    chunk = next(encoder.store_of(patches).folder.glob("*/c/0/0"))
    chunk.write_bytes(b"12" + chunk.read_bytes()[2:]) if damage == "flip" else chunk.unlink()
    np.testing.assert_array_equal(encode(patches, encoder), first)


def test_the_order_changes_no_feature(patches, encoder):
    plain = encode(patches, encoder)
    shutil.rmtree(encoder.store_of(patches).folder)
    rows = np.random.default_rng(0).permutation(len(patches))
    stream = list(
        stream_features([patches], encoder, Progress(), lambda _, size: iter(batches_of(0, rows, size)))
    )
    assert stream[0][0].rows.tolist() == rows[: encoder.batch].tolist()
    np.testing.assert_array_equal(stream[-1][1], plain)


@pytest.mark.parametrize("error", [torch.OutOfMemoryError(), RuntimeError("MPS backend out of memory")])
def test_running_out_of_memory_shrinks_the_batch(patches, encoder, monkeypatch, error):
    pixels, real = patches[np.arange(4)], encoder._encode
    expected = encoder(pixels)

    def cramped(some, size):
        if len(some) > 1:
            raise error
        return real(some, size)

    monkeypatch.setattr(encoder, "_encode", cramped)
    np.testing.assert_allclose(encoder(pixels), expected, rtol=2e-3, atol=1e-4)


def test_reduced_precision_agrees_with_fp32_on_real_tissue(data):
    slide = open_slide(data / "colon" / "slides" / "c002.tiff")
    pixels = SlidePatches(grid_over(find_tissue(slide), slide.extent, 0.5, 224), slide)[np.arange(8)]
    backbone, device = load_backbone("resnet50.a1_in1k", 224), choose_device()
    auto, full = (
        torch.tensor(frozen_encoder(backbone, 224, None, device, p)(pixels)) for p in ("auto", "fp32")
    )
    assert torch.cosine_similarity(auto.float(), full.float()).min() > 0.997


def test_other_weights_than_the_recorded_ones_are_refused(tiny_encoder, tmp_path):
    recorded = load_backbone(tiny_encoder, 224)
    assert recorded_backbone(recorded.name, recorded.hash, 224).hash == recorded.hash
    other = {name: tensor + 1 for name, tensor in load_file(tiny_encoder).items()}
    save_file(other, tmp_path / "test_resnet.safetensors")
    with pytest.raises(InputError, match="not the one that the model was trained on"):
        recorded_backbone(recorded.name, recorded.hash, 224, str(tmp_path / "test_resnet.safetensors"))


def test_a_recorded_name_is_never_followed_as_a_path(tiny_encoder):
    for name in (tiny_encoder, f"local-dir:{tiny_encoder}", "hf-hub:../x"):
        with pytest.raises(InputError, match="Give its weights"):
            recorded_backbone(name, "unknown", 224)


def test_a_failed_download_says_how_to_supply_the_weights(monkeypatch):
    def offline(*args, **kwargs):
        raise OSError("no network")

    monkeypatch.setattr(timm, "create_model", offline)
    with pytest.raises(InputError, match=r"huggingface.co/timm/resnet34.a1_in1k.*resnet34.a1_in1k=PATH"):
        load_backbone("resnet34.a1_in1k", 224)


def test_a_vision_transformer_takes_patches_of_another_size_unresized(patches, tmp_path):
    save_file(timm.create_model("test_vit").state_dict(), tmp_path / "test_vit.safetensors")
    backbone = load_backbone(str(tmp_path / "test_vit.safetensors"), 224)
    assert backbone.network.patch_embed.grid_size == (14, 14)
    features = encode(patches, Encoder(backbone, 224, None, CPU, torch.float32)).astype(float)
    dotted, plain, also_plain = features[[0, 14, 15]]
    assert np.linalg.norm(dotted - plain) > 3 * np.linalg.norm(also_plain - plain)


def test_a_hub_name_gives_the_same_weights_as_the_timm_name():
    by_name, by_hub = (load_backbone(prefix + "resnet18.a1_in1k", 224) for prefix in ("", "hf-hub:timm/"))
    assert by_name.hash == by_hub.hash == recorded_backbone(by_hub.name, by_hub.hash, 224).hash


@pytest.mark.parametrize(
    "name", ["resnet26", "resnet18", "resnet10t", "test_vit", "test_efficientnet", "test_convnext"]
)
def test_every_kind_of_network_keeps_its_features(name):
    torch.manual_seed(0)
    network = timm.create_model(name, num_classes=0).requires_grad_(False)
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.weight.uniform_(0.5, 1), module.bias.normal_(std=0.2)
        if getattr(module, "gamma", None) is not None:
            module.gamma.fill_(1)
    size = 160 if name == "test_vit" else 64
    pixels = np.random.default_rng(0).integers(0, 256, (3, size, size, 3), np.uint8)
    expected = network.eval()(torch.tensor(pixels / 127.5 - 1).permute(0, 3, 1, 2).float())
    encoder = Encoder(Backbone(name, name, network, (0.5,) * 3, (0.5,) * 3), size, None, CPU, torch.float32)
    np.testing.assert_allclose(encoder(pixels), expected, rtol=2e-3, atol=1e-3)
    np.testing.assert_array_equal(encoder(pixels[1:2])[0], encoder(pixels)[1])


@pytest.mark.parametrize("fault", ["missing", "wrong"])
def test_a_kernel_that_fails_its_trial_is_not_used(monkeypatch, fault):
    real = Convolution.forward

    def faulty(*arguments):
        if fault == "missing":
            raise RuntimeError("no such kernel")
        return real(*arguments).flip(1)

    monkeypatch.setattr(Convolution, "forward", faulty)
    network = timm.create_model("resnet18", num_classes=0, zero_init_last=False).eval().requires_grad_(False)
    backbone, pixels = Backbone(fault, fault, network, (0.0,) * 3, (1.0,) * 3), like_tissue(64)[None]
    expected = network(torch.tensor(pixels / 255).permute(0, 3, 1, 2).float())
    np.testing.assert_allclose(
        frozen_encoder(backbone, 64, None, CPU, "fp32")(pixels), expected, rtol=2e-3, atol=1e-3
    )
