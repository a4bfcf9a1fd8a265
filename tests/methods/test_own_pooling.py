"""A pooling from outside the package trains and predicts with no other change."""

import numpy as np
import pytest
from toys import toy_slide

import napari_msdamil as msd
from napari_msdamil.methods.pooling import POOLINGS
from napari_msdamil.methods.table import METHODS


class Maximum(msd.Pooling):
    """The patch that speaks most for the first class decides."""

    name = "maximum"

    def logits(self, outputs):
        return outputs[np.argmax(outputs[:, 1] - outputs[:, 2]), 1:]


@pytest.fixture
def registered():
    msd.register_pooling(Maximum())
    yield
    del POOLINGS["maximum"], METHODS["maximum"]


def test_a_registered_pooling_trains_saves_and_predicts(registered, toy_cohort, tiny_encoder, tmp_path):
    model = msd.train(toy_cohort, method="maximum", encoder=tiny_encoder, folds=2, ensemble=False, augment=0)
    model.save(tmp_path / "model")
    slide = toy_slide(tmp_path / "new.tiff", 99, dotted=True)
    msd.predict(msd.load_model(tmp_path / "model"), slide).save(tmp_path / "result.zarr")
    result = msd.load_result(tmp_path / "result.zarr")
    strongest = np.nanmax(result.evidence("dotted")[0.5].values)
    assert result.prediction == "dotted"
    limit = np.log(6 + 1)  # six patients trained the fold
    odds = np.exp(limit * np.tanh(strongest / limit))
    assert result.probabilities["dotted"] == pytest.approx(odds / (1 + odds), abs=1e-5)


def test_an_unregistered_pooling_is_no_method():
    with pytest.raises(msd.InputError, match=r"method must be 'ms-da-mil', .* not 'maximum'"):
        msd.Settings(method="maximum")
