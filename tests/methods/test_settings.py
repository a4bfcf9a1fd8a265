import subprocess
import sys

import pytest

import napari_msdamil as msd
from napari_msdamil.methods.settings import Resolved


def test_typed_text_becomes_values():
    settings = msd.Settings(scales="20x, 10x", folds="3", alpha="0.1,1", normalise="no")
    assert (settings.scales, settings.folds, settings.alpha, settings.normalise) == (
        (0.5, 1),
        3,
        (0.1, 1),
        False,
    )


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("folds", 1, "greater than or equal to 2"),
        ("folds", None, "a valid integer"),
        ("epochs", 2.5, "a valid integer"),
        ("preset", "slow", "'fast' or 'paper'"),
    ],
)
def test_a_bad_value_is_named_with_its_rule(name, value, words):
    with pytest.raises(msd.InputError, match=f"^{name} must be {words}"):
        msd.Settings(**{name: value})


def test_resolving_keeps_what_was_chosen_and_fills_in_the_rest():
    settings = msd.Settings(method="direct", preset="paper", epochs=3).resolved()
    assert isinstance(settings, Resolved)
    assert (settings.epochs, settings.scales, settings.patch_size, settings.alpha) == (3, (0.91,), 256, (0,))
    assert settings.resolved() == settings


def test_help_loads_no_heavy_library():
    code = "import sys; from napari_msdamil.cli import app; app(standalone_mode=False)"
    code += "; print({'numpy', 'torch'} & {*sys.modules})"
    printed = subprocess.check_output([sys.executable, "-c", code, "train", "--help"], text=True)
    assert "--no-normalise" in printed and printed.strip().endswith("set()")


def test_every_public_name_loads():
    assert [getattr(msd, name).__name__ for name in msd.__all__] == msd.__all__
    assert callable(msd.export) and callable(msd.tissue)
