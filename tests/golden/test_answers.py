"""The probabilities and maps of a seeded run of each method and preset, and of a format 1 model.

`answers.json` changes only with a change of method that the changelog names. To write it again, run these
tests with MSDAMIL_PIN set to the start of the names to replace, such as `fast`.
"""

import json
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from toys import toy_slide

import napari_msdamil as msd

ANSWERS = Path(__file__).with_name("answers.json")
FORMAT_1 = Path(__file__).parents[1] / "storage" / "format1" / "model"
HALVES = np.array([[1, 1, 0], [2, 2, 0]], np.uint8)
WHOLE_TISSUE = ("ms-da-mil", "da-mil", "attention-mil", "patch")
NEAR_TUMOR = ("direct", "tumor", "stroma", "ts-ensemble", "ts-ms-da-mil")
PRESETS = {
    "fast": {"preset": "fast", "folds": 3, "epochs": 3, "augment": 1},
    "paper": {"preset": "paper", "folds": 2, "epochs": 1, "regions": 3, "alpha": 0.5},
}


@pytest.fixture(scope="module")
def cohort(toy_cohort, tmp_path_factory):
    path = tmp_path_factory.mktemp("mask") / "mask.png"
    Image.fromarray(np.kron(HALVES, np.ones((56, 56), np.uint8))).save(path)
    return [replace(case, mask=path) for case in toy_cohort[:6]]


@pytest.fixture(scope="module")
def unseen(tmp_path_factory):
    return toy_slide(tmp_path_factory.mktemp("unseen") / "unseen.tiff", 99, dotted=True)


def numbers_of(result):
    numbers = {"probabilities": list(result.probabilities.values())}
    for kind, maps in (("attention", result.attention), ("evidence", result.evidence("dotted"))):
        for scale, each in maps.items():
            numbers[f"{kind} {scale:g}"] = each.values.ravel().tolist()
    return numbers


def check(name, numbers, tolerance):
    answers = json.loads(ANSWERS.read_text("utf-8"))
    if name.startswith(os.environ.get("MSDAMIL_PIN") or "\0"):
        answers[name] = {
            key: [None if np.isnan(value) else round(value, 6) for value in values]
            for key, values in numbers.items()
        }
        lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in sorted(answers.items())]
        ANSWERS.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")
    assert list(numbers) == list(answers[name])
    for key, values in numbers.items():
        np.testing.assert_allclose(values, np.array(answers[name][key], float), atol=tolerance, err_msg=key)


@pytest.mark.parametrize("method", WHOLE_TISSUE + NEAR_TUMOR)
@pytest.mark.parametrize("preset", PRESETS)
def test_a_seeded_run_gives_the_pinned_answer(preset, method, cohort, unseen, tiny_encoder):
    model = msd.train(cohort, method=method, encoder=tiny_encoder, precision="fp32", **PRESETS[preset])
    mask = msd.Map(HALVES, 224) if method in NEAR_TUMOR else None
    check(f"{preset} {method}", numbers_of(msd.predict(model, unseen, mask=mask)), 5e-4)


def test_a_format_1_model_predicts_a_slide(unseen, tiny_encoder):
    """Its precision is `auto`, so a processor with bfloat16 rounds its features otherwise."""
    result = msd.predict(msd.load_model(FORMAT_1, tiny_encoder), unseen)
    numbers = numbers_of(result)
    check("format 1 probabilities", {"probabilities": numbers.pop("probabilities")}, 2e-3)
    check("format 1 maps", numbers, 0.15)
