from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep in one process a file's tests, which share fixtures, and the GUI's, which share the focus."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group("gui" if item.path.parent.name == "gui" else item.path.stem))


@pytest.fixture(scope="session")
def data():
    """The folder of real tissue."""
    if not (SHARED / "data").is_dir():
        pytest.skip("the real tissue in ../shared/data is absent")
    return SHARED / "data"


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    """One cache and one data folder for the whole run, apart from the user's."""
    with pytest.MonkeyPatch.context() as patch:
        folder = tmp_path_factory.mktemp("cache")
        patch.setenv("MSDAMIL_CACHE", str(folder))
        patch.setenv("MSDAMIL_DATA", str(tmp_path_factory.mktemp("data")))
        yield folder


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    """The path of a very small network's random weights."""
    import timm
    import torch
    from safetensors.torch import save_file

    torch.manual_seed(0)
    path = tmp_path_factory.mktemp("encoder") / "test_resnet.safetensors"
    save_file(timm.create_model("test_resnet", zero_init_last=False).state_dict(), path)
    return str(path)


@pytest.fixture(scope="session")
def toy_cohort(tmp_path_factory):
    """Twelve patients with a slide each; every second slide is "dotted" in one corner, the others "plain"."""
    from toys import toy_slide

    from napari_msdamil.cohort.case import Case

    folder = tmp_path_factory.mktemp("toys")
    return [
        Case(toy_slide(folder / f"s{i}.tiff", i, dotted=i % 2), ["plain", "dotted"][i % 2], f"patient{i}")
        for i in range(12)
    ]


@pytest.fixture(scope="session")
def toy_model(toy_cohort, tiny_encoder):
    import napari_msdamil as msd

    return msd.train(toy_cohort, encoder=tiny_encoder, folds=3, epochs=5, augment=0, normalise=False)


@pytest.fixture
def encoded(monkeypatch, tmp_path):
    """With an empty cache: the slide, scale, variant and cell of each patch that is read for the encoder."""
    from napari_msdamil.tissues.patches import SlidePatches

    seen = []
    read = SlidePatches.__getitem__

    def counted(patches, rows):
        place = patches.slide.path.name, patches.grid.scale, patches.variant
        seen.extend([(*place, *cell) for cell in patches.grid.cells[rows].tolist()])
        return read(patches, rows)

    monkeypatch.setenv("MSDAMIL_CACHE", str(tmp_path / "empty cache"))
    monkeypatch.setattr(SlidePatches, "__getitem__", counted)
    return seen


@pytest.fixture
def small_drafts(monkeypatch):
    """A draft takes 3 of a toy slide's 16 patches, and 1 of the 4 at the coarse scale."""
    monkeypatch.setattr("napari_msdamil.methods.settings.DRAFT_PATCHES", 3)
    monkeypatch.setattr("napari_msdamil.workflows.sources.base.SIGNATURE_PATCHES", 3)


@pytest.fixture
def toy_masks(monkeypatch):
    """The starter without its encoder, for tests that need any mask: dark tissue is tumor, pale is stroma."""
    import cv2
    import numpy as np

    from napari_msdamil.segmentation import inference, reading

    def by_brightness(self, pixels):
        light = np.array([cv2.resize(each, (16, 16), interpolation=cv2.INTER_AREA) for each in pixels])[
            ..., 1:2
        ]
        logits = np.concatenate([light - 225.0, 140.0 - light, 0 * light, 0 * light - 9.0], axis=3)
        features = light.repeat(9 * reading.CELL_FEATURES + reading.TOKEN_FEATURES, axis=3) / 255
        return np.concatenate([logits.repeat(9, axis=3), features], axis=3)

    monkeypatch.setattr(reading, "TokenEncoder", lambda device: None)
    monkeypatch.setattr(reading.Reader, "_encode", by_brightness)
    monkeypatch.setattr(inference, "_reader", reading.Reader)


@pytest.fixture
def run(monkeypatch, capsys):
    """Run `msdamil` in this process; returns its exit status and all that it printed."""
    from napari_msdamil.cli import main

    def call(*arguments):
        monkeypatch.setattr("sys.argv", ["msdamil", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code or 0, "".join(capsys.readouterr())

    return call
