"""The containers that features come in, and how a slide's file is found."""

import numpy as np
import pandas as pd
import pytest
import torch
from feature_files import lattice, write_plain

import napari_msdamil as msd
from napari_msdamil.core.errors import SlideError
from napari_msdamil.encoding.imported import files
from napari_msdamil.encoding.imported.files import read_features
from napari_msdamil.encoding.imported.folders import files_of
from napari_msdamil.encoding.imported.kinds import kinds_in
from napari_msdamil.storage.cases.inputs import as_cases

VECTORS = np.arange(16 * 3, dtype=np.float32).reshape(16, 3) / 4
WRITERS = {
    "a.npy": lambda path: np.save(path, VECTORS.astype(">f8")),
    "batch.npy": lambda path: np.save(path, VECTORS[None]),
    "batch.pt": lambda path: torch.save(torch.tensor(VECTORS)[None], path),
    "batch.h5": lambda path: write_plain(path, features=VECTORS[None], coords=lattice()[None]),
    "dsmil.csv": lambda path: pd.DataFrame(VECTORS).to_csv(path, index=False, float_format="%.4f"),
    "indexed.csv": lambda path: pd.DataFrame(VECTORS).to_csv(path),
}


@pytest.mark.parametrize("few", [0, 100])
@pytest.mark.parametrize("name", WRITERS)
def test_each_container_gives_the_same_features_and_names_no_program(tmp_path, name, few, monkeypatch):
    monkeypatch.setattr(files, "FEW_VALUES", few)
    monkeypatch.setattr(files, "ROWS_AT_ONCE", 5)
    WRITERS[name](tmp_path / name)
    file = read_features(tmp_path / name)
    np.testing.assert_array_equal(file.vectors, VECTORS)
    assert file.fingerprint == read_features(write_plain(tmp_path / "b.h5", features=VECTORS)).fingerprint
    assert str(file.kind) == "3 from an unnamed program"
    assert file.kind.fits(kinds_in("imported features: 3 from CLAM")[1])
    assert not file.kind.fits(kinds_in("imported features: 3 from TRIDENT uni_v1")[1])
    if name == "batch.h5":
        np.testing.assert_array_equal(file.corners, lattice()[:, ::-1])


@pytest.mark.parametrize(
    ("name", "write", "said"),
    [
        ("a.csv", lambda path: path.write_text("x,y,f0\n0,0,1\n"), "must have DSMIL's header"),
        ("a.csv", lambda path: path.write_text("0,1\n1,2\n3\n"), "cannot be read as features"),
        ("a.csv", lambda path: path.write_text("0,1\n"), "it has no patches"),
        ("a.npy", lambda path: np.save(path, np.array([{}])), "cannot be read as features"),
        ("a.npy", lambda path: np.save(path, np.ones((2, 3, 4))), "its shape is"),
    ],
)
def test_other_content_is_refused_by_name(tmp_path, name, write, said):
    write(tmp_path / name)
    with pytest.raises(SlideError, match=rf"{name}: .*{said}"):
        read_features(tmp_path / name)


def test_a_tables_file_names_are_looked_up_in_the_folder(tmp_path):
    for name in ("f/one/x.h5", "f/two/x.h5", "f/y.h5", "f/c.h5", "other/y.h5"):
        write_plain(tmp_path / name, features=VECTORS)
    (table := tmp_path / "t.csv").write_text(
        "slide,features\na.svs,two/x.h5\nb.svs,y.h5\nc.svs,\none/x.h5,\n"
    )
    folder = str(tmp_path / "f")
    cases = as_cases(table, need_slides=False)
    found = [files_of(case, [folder])[0].relative_to(folder).as_posix() for case in cases]
    assert found == ["two/x.h5", "y.h5", "c.h5", "one/x.h5"]


def test_adapt_takes_absent_slides_and_a_clinical_table_and_predict_a_csv(tmp_path):
    (folder := tmp_path / "f").mkdir()
    for at in range(20):
        vectors = np.random.default_rng(at).normal(size=(9, 8)) + 2 * (at % 2)
        pd.DataFrame(vectors).to_csv(folder / f"s{at}.csv", index=False)
    rows = pd.DataFrame(
        {"slide": [f"s{at}.svs" for at in range(20)], "patient": range(20), "msi": ["a", "b"] * 10}
    )
    rows[:12].to_csv(tmp_path / "old.csv")
    rows[12:][["slide", "patient"]].to_csv(tmp_path / "new.csv", index=False)
    rows[["patient", "msi"]].to_csv(tmp_path / "clinical.csv", index=False)
    model = msd.train(tmp_path / "old.csv", label="msi", features=folder, folds=3)
    adapted = msd.adapt(model, tmp_path / "new.csv", clinical=tmp_path / "clinical.csv", features=folder)
    assert adapted.held_out["patients_per_class"] == {"a": 4, "b": 4}
    answers = msd.predict_many(adapted, [folder / "s18.csv", folder / "s19.csv"], tmp_path / "out")
    assert answers["prediction"].tolist() == ["a", "b"]
