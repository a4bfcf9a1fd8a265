"""What differs on a GPU. The other tests also use it, where there is one."""

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file
from toys import toy_pixels

import napari_msdamil as msd
from napari_msdamil.encoding.backbones import load_backbone
from napari_msdamil.encoding.device import choose_device
from napari_msdamil.encoding.encoder import Encoder

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")


@pytest.mark.parametrize("name", ["resnet50", "vit_small_patch14_dinov2"])
def test_half_precision_agrees_with_the_cpu_wherever_a_patch_lies_in_its_batch(tmp_path, name):
    save_file(timm.create_model(name).state_dict(), tmp_path / f"{name}.safetensors")
    backbone = load_backbone(str(tmp_path / f"{name}.safetensors"), 224)
    pixels = np.stack([toy_pixels(i, dotted=i % 2)[:224, :224] for i in range(5)])
    assert choose_device().type == "cuda"
    gpu = Encoder(backbone, 224, None, choose_device(), torch.float16)
    cpu = Encoder(backbone, 224, None, torch.device("cpu"), torch.float32)
    assert (
        torch.cosine_similarity(*(torch.tensor(each(pixels)).float() for each in (gpu, cpu))).min() > 0.9999
    )
    np.testing.assert_array_equal(gpu(pixels[3:4])[0], gpu(pixels)[3])


@pytest.mark.parametrize("choice", [{"head": "ridge"}, {"head": "network"}, {"preset": "paper"}], ids=str)
def test_training_repeats_and_the_model_answers_the_same_on_the_cpu(
    toy_cohort, tiny_encoder, tmp_path, choice
):
    options = {"encoder": tiny_encoder, "folds": 3, "epochs": 2, "device": "cuda", **choice}
    model = msd.train(toy_cohort, **options)
    assert model.fingerprint == msd.train(toy_cohort, **options).fingerprint
    model.save(tmp_path / "model")
    on_gpu = msd.predict(model, toy_cohort[1].slide, device="cuda")
    on_cpu = msd.predict(msd.load_model(tmp_path / "model"), toy_cohort[1].slide, device="cpu")
    assert on_gpu.probabilities == pytest.approx(on_cpu.probabilities, abs=0.02)
