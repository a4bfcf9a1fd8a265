"""Devices and the trial. No GPU is needed: its faults are imitated."""

import weakref

import numpy as np
import pytest
import timm
import torch

from napari_msdamil import InputError
from napari_msdamil.encoding import device, trial
from napari_msdamil.encoding import encoder as encoders
from napari_msdamil.encoding.backbones import Backbone
from napari_msdamil.encoding.encoder import Encoder, like_tissue

CPU = torch.device("cpu")
NARROW_TUNED, NARROW_PLAIN = (torch.bfloat16, True), (torch.bfloat16, False)
WIDE_TUNED, WIDE_PLAIN = (torch.float32, True), (torch.float32, False)


@pytest.fixture
def backbone(request):
    network = timm.create_model("test_resnet", num_classes=0).eval().requires_grad_(False)
    return Backbone("tiny", request.node.name, network, (0.5,) * 3, (0.5,) * 3)


@pytest.fixture
def outcomes(monkeypatch):
    """What each way gives in the trial: its seconds, "wrong" features, or an error."""
    planned = {}

    def run(way, size):
        if isinstance(outcome := planned[way], Exception):
            raise outcome
        return (torch.tensor([[0.0, 1]]), 0.01) if outcome == "wrong" else (torch.tensor([[1.0, 0]]), outcome)

    monkeypatch.setattr(trial, "fast_dtype", lambda device: torch.bfloat16)
    monkeypatch.setattr(trial, "Encoder", lambda *arguments: arguments[-2:])
    monkeypatch.setattr(trial, "_run", run)
    monkeypatch.setattr(trial, "_truth", lambda *arguments: torch.tensor([[1.0, 0]]))
    return planned


def chosen(backbone):
    return trial.frozen_encoder.__wrapped__(backbone, 64, None, CPU)


@pytest.mark.parametrize(
    ("planned", "expected"),
    [
        ((2, 1, 3, 4), NARROW_PLAIN),
        ((1, 2, 3, 4), NARROW_TUNED),
        ((8, 9, 1, 2), NARROW_TUNED),
        (("wrong", 9, 1, 2), NARROW_PLAIN),
        ((RuntimeError("no kernel"), "wrong", 1, 2), WIDE_TUNED),
        (("wrong", "wrong", 3, 2), WIDE_PLAIN),
    ],
)
def test_agreement_decides_the_precision_and_speed_the_rest(backbone, outcomes, planned, expected):
    outcomes.update(zip((NARROW_TUNED, NARROW_PLAIN, WIDE_TUNED, WIDE_PLAIN), planned, strict=True))
    assert chosen(backbone) == expected


def test_a_trial_is_remembered_for_one_model_of_device_and_not_after_running_out_of_memory(
    backbone, outcomes, monkeypatch
):
    outcomes.update({NARROW_TUNED: torch.OutOfMemoryError(), NARROW_PLAIN: 2, WIDE_PLAIN: 3})
    with pytest.raises(torch.OutOfMemoryError):
        chosen(backbone)
    outcomes[NARROW_TUNED] = 1
    assert chosen(backbone) == NARROW_TUNED
    outcomes[NARROW_TUNED] = 5
    assert chosen(backbone) == NARROW_TUNED
    monkeypatch.setattr(trial, "device_model", lambda device: "another")
    assert chosen(backbone) == NARROW_PLAIN


def test_a_gpu_holds_one_network_at_a_time_and_never_the_wide_one(backbone, monkeypatch):
    alive = weakref.WeakSet()
    built = []

    def on_gpu(backbone, size, stage, device, dtype, tuned):
        encoder = Encoder(backbone, size, stage, CPU, torch.float32, tuned=False)
        if device != CPU:
            built.append((dtype, len(alive)))
            alive.add(encoder)
        return encoder

    monkeypatch.setattr(trial, "Encoder", on_gpu)
    monkeypatch.setattr(trial, "device_model", str)
    trial.frozen_encoder.__wrapped__(backbone, 64, None, torch.device("cuda"))
    assert set(built) == {(torch.float16, 0)}


def test_float32_on_cuda_is_not_tf32(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(device, "fault_of", lambda name: None)
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = True
    assert device.choose_device().type == "cuda"
    assert not torch.backends.cudnn.allow_tf32 and not torch.backends.cuda.matmul.allow_tf32


def test_an_overflow_is_redone_on_the_cpu_if_the_gpu_is_full(backbone, monkeypatch):
    def cramped(backbone, size, stage, device, dtype, tuned):
        if device != CPU:
            raise torch.OutOfMemoryError
        return device, dtype

    monkeypatch.setattr(encoders, "Encoder", cramped)
    assert encoders._in_float32(backbone, 64, None, torch.device("cuda")) == (CPU, torch.float32)


def test_an_overflow_in_float16_is_redone_in_float32():
    layers = torch.nn.Conv2d(3, 2, 1, bias=False), torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten()
    network = torch.nn.Sequential(*layers, torch.nn.Linear(2, 2, bias=False)).requires_grad_(False)
    network[0].weight.fill_(30_000)
    network[3].weight.fill_(2**-10)
    backbone = Backbone("large", "large", network, (0.0,) * 3, (1.0,) * 3)
    pixels = np.stack([np.zeros_like(like_tissue(8)), np.full_like(like_tissue(8), 255)])
    encoder = Encoder(backbone, 8, None, CPU, torch.float16, tuned=False)
    assert np.isinf(encoder.as_it_is(pixels)[1]).all()
    np.testing.assert_allclose(encoder(pixels), [[0, 0], [180_000 / 1024] * 2], rtol=1e-3)


def test_a_gpu_without_kernels_is_passed_over_and_named(monkeypatch):
    def no_kernel(*arguments, **options):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nMore.")

    monkeypatch.setattr(device, "fault_of", device.fault_of.__wrapped__)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", no_kernel)
    assert device.choose_device() == CPU
    assert device.describe_device().startswith(
        "Computing on the CPU. This build of torch cannot compute on cuda"
    )
    with pytest.raises(InputError, match="no kernel image"):
        device.choose_device("cuda")


def test_running_out_of_memory_is_a_message_on_the_command_line(run, monkeypatch):
    def cramped():
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB")

    monkeypatch.setattr("napari_msdamil.cli.app", cramped)
    status, text = run("train")
    assert (status, text[:21]) == (2, "Error: Out of memory.")
