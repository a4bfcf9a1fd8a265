"""The tuned path falls back without a word, so these fail if a release of torch or timm ends its use."""

import numpy as np
import pytest
import timm
import torch

from napari_msdamil.encoding import trial
from napari_msdamil.encoding.accelerate.onednn import has_onednn
from napari_msdamil.encoding.backbones import Backbone
from napari_msdamil.encoding.encoder import like_tissue

pytestmark = pytest.mark.skipif(
    not torch.backends.cpu.get_cpu_capability().startswith("AVX"), reason="oneDNN's kernels are for x86"
)


@pytest.mark.parametrize(
    ("name", "size", "tuned", "plain"),
    [
        ("resnet26", 64, "mkldnn::_convolution_pointwise", "aten::conv2d"),
        ("test_convnext", 64, "mkldnn::_linear_pointwise", "aten::linear"),
        ("test_vit", 160, "mkldnn::_linear_pointwise", "aten::linear"),
    ],
)
def test_the_chosen_encoder_runs_only_tuned_kernels(monkeypatch, name, size, tuned, plain):
    monkeypatch.setattr(trial, "process_time", iter(np.arange(1000.0) / 8).__next__)  # every way is as fast
    monkeypatch.setattr("napari_msdamil.encoding.encoder.dense_is_faster", has_onednn)
    network = timm.create_model(name, num_classes=0).eval().requires_grad_(False)
    backbone = Backbone(name, f"tuned {name}", network, (0.5,) * 3, (0.5,) * 3)
    encoder = trial.frozen_encoder(backbone, size, None, torch.device("cpu"), "fp32")
    with torch.profiler.profile() as profile:
        encoder(like_tissue(size)[None])
    called = {event.name for event in profile.events()}
    assert has_onednn()
    assert tuned in called
    assert plain not in called
