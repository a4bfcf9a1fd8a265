import json

import imagecodecs
import numpy as np
import pytest

from napari_msdamil.core.arrays import read_array, write_array

VALUES = np.arange(60, dtype=np.float32).reshape(20, 3)


@pytest.fixture
def stored(tmp_path):
    write_array(tmp_path, VALUES, (8,), cell=4)
    values, attributes = read_array(tmp_path)
    assert (values == VALUES).all() and attributes == {"cell": 4}
    return tmp_path


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"codecs": [{"name": "numcodecs.pickle"}]}, "stored in another way"),
        ({"data_type": "string"}, "cannot be read"),
        ({"data_type": "int32", "fill_value": 0}, "shape or type has changed"),
        ({"shape": [16, 3]}, "shape or type has changed"),
        ({"shape": [10**12, 3], "attributes": {"layout": f"float32 ({10**12}, 3)"}}, "claims more"),
        ({"chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [10**12, 3]}}}, "claims more"),
    ],
)
def test_other_claims_are_refused(stored, change, words):
    path = stored / "zarr.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | change))
    with pytest.raises(ValueError, match=words):
        read_array(stored)


@pytest.mark.parametrize(
    "damage",
    [
        lambda chunk: chunk.unlink(),
        lambda chunk: chunk.write_bytes(chunk.read_bytes()[:-1] + b"?"),
        lambda chunk: chunk.write_bytes(imagecodecs.zstd_encode(bytes(10**7)) + bytes(4)),
    ],
)
def test_a_missing_changed_or_swollen_chunk_is_refused(stored, damage):
    damage(stored / "c" / "1" / "0")
    with pytest.raises(ValueError, match="the array"):
        read_array(stored)
