import numpy as np
import pytest
from safetensors.numpy import save_file

from napari_msdamil.core.errors import InputError
from napari_msdamil.segmentation.segmenter import STARTER, load_segmenter


def test_the_starter_is_small_and_survives_saving(tmp_path):
    assert STARTER.stat().st_size < 10e6
    load_segmenter().save(tmp_path / "s.safetensors")
    assert load_segmenter(tmp_path / "s.safetensors").fingerprint == load_segmenter().fingerprint
    with pytest.raises(InputError, match="already exists"):
        load_segmenter().save(tmp_path / "s.safetensors")


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: None, "no such segmenter file"),
        (lambda path: path.write_bytes(STARTER.read_bytes()[:-100]), "damaged"),
        (lambda path: save_file({"other": np.zeros(3)}, path), "not those of a network"),
        (lambda path: save_file(load_segmenter().weights | {"correction": np.zeros(3)}, path), "wrong shape"),
    ],
)
def test_what_is_not_a_segmenter_is_refused(tmp_path, write, cause):
    write(tmp_path / "bad.safetensors")
    with pytest.raises(InputError, match=f"bad.safetensors.*{cause}"):
        load_segmenter(tmp_path / "bad.safetensors")
