import copy
from dataclasses import replace

import numpy as np
import pytest
from toys import toy_slide

import napari_msdamil as msd


@pytest.fixture(scope="module")
def biased(toy_model):
    """A model that calls every slide dotted, as at a site where its threshold does not hold."""
    members = copy.deepcopy(toy_model.members)
    for network in members[0].networks:
        network.recalibrate(1.0, np.array([4.0, -4.0]))
    return replace(toy_model, members=members)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    labels = ["dotted", "plain"] * 3
    slides = [toy_slide(folder / f"{i}.tiff", 200 + i, label == "dotted") for i, label in enumerate(labels)]
    return [msd.Case(path, label, path.stem) for path, label in zip(slides, labels, strict=True)]


def test_adapting_moves_the_threshold_and_says_what_it_gained(biased, site, run, tmp_path):
    biased.save(tmp_path / "old")
    table = tmp_path / "site.csv"
    table.write_text("slide,label,patient\n" + "".join(f"{c.slide},{c.label},{c.patient}\n" for c in site))
    status, printed = run("adapt", tmp_path / "old", table, "--out", tmp_path / "new")
    assert status == 0 and "balanced accuracy is 1.00; before adapting it was 0.50" in printed
    adapted = msd.load_model(tmp_path / "new")
    plain = toy_slide(tmp_path / "plain.tiff", 300)
    msd.predict(adapted, plain).save(tmp_path / "result.zarr")
    result = msd.load_result(tmp_path / "result.zarr")
    assert (msd.predict(biased, plain).prediction, result.prediction) == ("dotted", "plain")
    assert result.all_outputs[0].probabilities() == pytest.approx(list(result.probabilities.values()))
    assert msd.predict(adapted, site[0].slide).trained_on


def test_adapting_needs_new_patients_of_every_class(toy_model, toy_cohort, site):
    with pytest.raises(msd.InputError, match="dotted has 2, plain has 1"):
        msd.adapt(toy_model, site[:3])
    with pytest.raises(msd.InputError, match="the model has seen these"):
        msd.adapt(toy_model, [*site, toy_cohort[0]])
