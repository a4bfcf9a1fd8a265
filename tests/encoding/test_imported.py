import csv
import shutil
from dataclasses import replace

import h5py
import numpy as np
import pytest
import torch
from feature_files import lattice, vectors_at, write_plain, write_trident
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from toys import toy_pixels

import napari_msdamil as msd
from napari_msdamil.core.errors import SlideError
from napari_msdamil.core.progress import Note
from napari_msdamil.encoding.imported.files import read_features
from napari_msdamil.encoding.imported.patches import placed
from napari_msdamil.exports.drawing.overlay import Style, overlay_of
from napari_msdamil.exports.drawing.views import View
from napari_msdamil.exports.hot_spots import hot_spots
from napari_msdamil.exports.tables import patch_table
from napari_msdamil.slides.writer import write_slide
from napari_msdamil.tissues.patches import SlidePatches
from napari_msdamil.tissues.scattered import scattered

OVERLAPPING = lattice(step=168, start=(13, 0))
TOP_LEFT = msd.Map(np.array([[True]]), 168)


@pytest.fixture(scope="module")
def folders(toy_cohort, tmp_path_factory):
    """The toy cohort's features at 20x, where they overlap, and at 10x."""
    root = tmp_path_factory.mktemp("features")
    for seed, case in enumerate(toy_cohort):
        name = f"{case.slide.stem}.h5"
        write_trident(root / "20x" / name, OVERLAPPING, vectors_at(OVERLAPPING, seed, dotted=seed % 2))
        coarse = lattice(448)
        write_trident(
            root / "10x" / name, coarse, vectors_at(coarse, seed, dotted=seed % 2), side=448, power=10
        )
    return [root / "10x", root / "20x"]


@pytest.fixture(scope="module")
def model(toy_cohort, folders):
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(SlidePatches, "__getitem__")
        return msd.train(toy_cohort, features=folders, folds=3, epochs=5)


@pytest.fixture
def table(toy_cohort, tmp_path):
    """A cohort whose slides are nowhere."""
    rows = [f"{case.slide.stem},{case.label},{case.patient}" for case in toy_cohort]
    (tmp_path / "cohort.csv").write_text("\n".join(["slide,label,patient", *rows]))
    return tmp_path / "cohort.csv"


def test_real_files_put_their_patches_where_the_tools_did(data):
    slide = msd.open_slide(data / "formats" / "aperio" / "CMU-1-Small-Region.svs")
    with (data / "features" / "truth.csv").open() as file:
        truths = [row for row in csv.DictReader(file) if row["tool"] != "LazySlide"]
    assert len(truths) == 6
    for truth in truths:
        file = read_features(data / "features" / truth["file"])
        grid = placed(file, slide.spacing, slide)
        assert file.vectors.shape == (int(truth["patches"]), int(truth["width"]))
        for row, end in ((0, "first"), (-1, "last")):
            drawn = grid.take(np.array([row])).paint(np.ones(1))
            cells = np.argwhere(drawn.values == 1)
            box = (drawn.origin + np.array([cells.min(0), cells.max(0) + 1]) * drawn.cell) / slide.mpp
            corner = np.array([int(truth[f"{end}_y"]), int(truth[f"{end}_x"])])
            np.testing.assert_allclose(box, [corner, corner + int(truth["side_level0_px"])], atol=0.1)


@given(
    st.lists(st.tuples(st.integers(0, 900), st.integers(0, 900)), min_size=1, max_size=6), st.integers(0, 5)
)
def test_patches_on_no_lattice_keep_their_places_and_are_drawn_near_them(corners, row):
    corners, row = np.array(corners, float), row % len(corners)
    grid = scattered(corners, 128, 0.5, 256)
    np.testing.assert_allclose(grid.centres(), corners + 64)
    drawn = grid.take(np.array([row])).paint(np.ones(1))
    cells = np.argwhere(drawn.values == 1)
    np.testing.assert_allclose(drawn.origin + cells.min(axis=0) * drawn.cell, corners[row], atol=8.001)
    assert len(cells) * drawn.cell**2 == pytest.approx(128**2)


def test_overlapping_patches_are_averaged():
    drawn = scattered(np.array([[10.0, 0], [10, 50]]), 100, 0.5, 200).paint(np.array([1.0, 3]))
    assert (drawn.cell, drawn.origin, drawn.values.tolist()) == (50, (10, 0), [[1, 2, 3]] * 2)


def test_folders_are_the_scales_and_the_maps_show_the_disease(model, toy_cohort, folders, tmp_path):
    model.save(tmp_path / "model")
    assert str(folders[0].parent) not in (tmp_path / "model" / "model.json").read_text("utf-8")
    model = msd.load_model(tmp_path / "model")
    assert model.settings.scales == (0.5, 1.0)
    plain, dotted = (msd.predict(model, case.slide, features=folders) for case in toy_cohort[:2])
    assert (plain.prediction, dotted.prediction) == ("plain", "dotted")
    dotted.save(tmp_path / "result")
    dotted = msd.load_result(tmp_path / "result")
    evidence = dotted.evidence("dotted")[0.5]
    assert evidence.origin == (0, 6.5)
    assert evidence.at(60, 60) > evidence.at(350, 350)
    assert sum(dotted.shares.values()) == pytest.approx(1)
    spot = hot_spots(dotted, 1)[0].place
    assert spot.side == spot.scale * 224
    assert max(spot.centre) < 200
    part = msd.predict(model, toy_cohort[1].slide, features=folders, regions=TOP_LEFT)
    assert msd.predict_region(dotted, TOP_LEFT).probabilities == pytest.approx(part.probabilities, abs=1e-5)
    assert part.probabilities != dotted.probabilities


def test_the_slides_need_not_be_here(model, toy_cohort, folders, table, run, tmp_path):
    features = [word for folder in folders for word in ("--features", folder)]
    status, text = run("train", table, "--out", tmp_path / "model", "--folds", 3, "--epochs", 5, *features)
    assert status == 0, text
    assert "16 from TRIDENT uni_v1, 224 px at 0.5 µm/px; 16 from TRIDENT uni_v1, 224 px at 1 µm/px" in text
    status, text = run("predict", tmp_path / "model", table, "--out", tmp_path / "out", *features)
    assert status == 0, text
    assert "s1: dotted" in text
    assert "s2: plain" in text
    assert "Exported" in run("export", tmp_path / "out", "--out", tmp_path / "exported")[1]
    here = msd.predict(model, toy_cohort[1].slide, features=folders)
    absent = msd.predict(model, tmp_path / "s1.svs", features=folders)
    assert absent.probabilities == pytest.approx(here.probabilities, abs=1e-5)
    assert "There are no maps, since the slide's µm/px is not known" in absent.notes[0]
    assert absent.attention == {}
    placed = msd.predict(model, tmp_path / "s1.svs", features=folders, mpp=0.5)
    np.testing.assert_array_equal(placed.attention[0.5].values, here.attention[0.5].values)


def test_evaluate_runs_a_method_of_one_scale_on_each_folder(folders, table, tmp_path):
    evaluation = msd.evaluate(table, tmp_path / "out", features=folders, methods=["patch"], folds=2, epochs=3)
    rows = next(iter(evaluation.predictions.values()))
    assert rows.groupby("scales")["status"].apply(list).to_dict() == {"0.5": ["ok"] * 12, "1.0": ["ok"] * 12}


def test_a_compartment_takes_the_patches_that_lie_mostly_in_it(toy_cohort, folders, tmp_path):
    corner = np.array([[1, 2, 2], [2, 2, 2]], np.uint8)
    Image.fromarray(np.kron(corner, np.ones((56, 56), np.uint8))).save(mask := tmp_path / "mask.png")
    cohort = [replace(case, mask=mask) for case in toy_cohort]
    model = msd.train(cohort, features=folders[1], method="ts-ensemble", folds=2, epochs=3)
    result = msd.predict(model, cohort[1].slide, features=folders[1], mask=msd.Map(corner, 224))
    tumor, stroma = (result.members[view].outputs.grids[0].centres() for view in ("tumor", "stroma"))
    assert sorted(tumor.tolist()) == [[y, x] for y in (56, 140) for x in (62.5, 146.5)]
    assert stroma.max(axis=1).min() > 224


def test_a_table_that_names_features_encodes_nothing_or_says_so(toy_cohort, folders, tmp_path, tiny_encoder):
    for case in toy_cohort:
        shutil.copy(case.slide, tmp_path)
    rows = [f"{case.slide.stem}.h5,{case.label},{case.patient}" for case in toy_cohort[:4]]
    (table := tmp_path / "cohort.csv").write_text("\n".join(["FILENAME,label,PATIENT", *rows]))
    notes = []
    progress = msd.Progress(lambda event: isinstance(event, Note) and notes.append(event.text))
    msd.embed(table, encoder=tiny_encoder, augment=0, scales=2, progress=progress)
    assert "s0.h5 was not found, so the slides are encoded anew" in notes[0]
    shutil.copytree(folders[1], tmp_path / "features")
    assert (
        msd.train(table, folds=2, epochs=1).encoder["name"].startswith("imported features: 16 from TRIDENT")
    )


@pytest.mark.parametrize(
    ("other", "said"),
    [
        ({"vectors": np.ones((25, 8))}, "8 from TRIDENT uni_v1"),
        ({"encoder": "virchow"}, "16 from TRIDENT virchow"),
        ({"pixels": 256}, "16 from TRIDENT uni_v1, 256 px"),
    ],
)
def test_a_file_of_another_kind_is_refused_by_name(model, toy_cohort, folders, tmp_path, other, said):
    folder = shutil.copytree(folders[1], tmp_path / "20x")
    write_trident(folder / "s3.h5", OVERLAPPING, **{"vectors": np.ones((25, 16))} | other)
    with pytest.raises(msd.InputError, match=rf"not like the rest .*\n.*s3\.h5: {said}"):
        msd.train(toy_cohort, features=folder)
    with pytest.raises(SlideError, match=rf"s3\.h5: its features \({said}.* not like the model's"):
        msd.predict(model, toy_cohort[3].slide, features=[folders[0], folder])


def test_two_slides_of_one_name_do_not_share_a_file(toy_cohort, folders, tmp_path):
    twin = replace(toy_cohort[0], slide=tmp_path / "s0.tiff", patient="twin")
    with pytest.raises(msd.InputError, match="would both get the features"):
        msd.train([*toy_cohort, twin], features=folders)


@pytest.mark.parametrize(
    ("write", "said"),
    [
        (lambda path: path.touch(), "the file is empty"),
        (lambda path: path.write_text("text"), "cannot be read as features"),
        (lambda path: write_plain(path, features=np.empty((0, 4))), "it has no patches"),
        (lambda path: write_plain(path, features=np.ones(4)), "not have a row of features for each patch"),
        (lambda path: write_plain(path, coords=np.ones((2, 2))), "it has no features, only coords"),
        (lambda path: write_plain(path, features=[[1, np.nan]]), "NaN or infinite"),
        (lambda path: write_plain(path, features=[[1, 1e6]]), "beyond ±65,504"),
        (lambda path: write_plain(path, features=[[1.0]], coords=np.ones((2, 2))), "not as many positions"),
    ],
)
def test_a_bad_file_is_refused_by_name(tmp_path, write, said):
    write(tmp_path / "bad.h5")
    with pytest.raises(SlideError, match=rf"bad\.h5: .*{said}"):
        read_features(tmp_path / "bad.h5").vectors.sum()


def test_a_tensor_is_read_and_a_pickled_object_is_not(tmp_path):
    torch.save(torch.tensor([[1.5, -2]], dtype=torch.bfloat16), tmp_path / "a.pt")
    assert read_features(tmp_path / "a.pt").vectors.tolist() == [[1.5, -2]]
    torch.save(tmp_path, tmp_path / "b.pt")
    with pytest.raises(SlideError, match="more than a plain tensor"):
        read_features(tmp_path / "b.pt")


def test_geometry_that_is_not_stated_is_asked_for(toy_cohort, tmp_path):
    for seed, case in enumerate(toy_cohort):
        features = vectors_at(lattice(), seed, dotted=seed % 2)
        write_plain(tmp_path / "clam" / f"{case.slide.stem}.h5", features=features, coords=lattice())
    model = msd.train(toy_cohort, features=tmp_path / "clam", folds=2, epochs=1)
    asked = {"slide": toy_cohort[1].slide, "features": tmp_path / "clam"}
    assert "--patch-side" in msd.predict(model, **asked).notes[0]
    with pytest.raises(SlideError, match="regions and masks cannot be used"):
        msd.predict(model, regions=TOP_LEFT, **asked)
    heatmap = msd.predict(model, patch_side=224, **asked).attention[0.5]
    assert (heatmap.cell, heatmap.values.shape) == (112, (4, 4))
    old_stamp = write_plain(tmp_path / "a.h5", {"extractor": "ctranspath"}, feats=features, coords=lattice())
    assert read_features(old_stamp).corners is None


def test_another_slides_features_are_refused(model, toy_cohort, folders, tmp_path):
    folder = shutil.copytree(folders[1], tmp_path / "20x")
    with h5py.File(folder / "s1.h5", "a") as file:
        file["coords"].attrs.update({"level0_width": 5000, "level0_height": 896})
    with pytest.raises(SlideError, match=r"s1\.h5: its patches do not fit"):
        msd.predict(model, toy_cohort[1].slide, features=[folders[0], folder])


def test_overlapping_hot_spots_fall_in_contribution_with_their_rank(model, toy_cohort, folders):
    result = msd.predict(model, toy_cohort[1].slide, features=folders)
    sizes = [abs(each.contribution) for each in hot_spots(result, 9)]
    assert len(sizes) > 3 and sizes == sorted(sizes, reverse=True)
    p = result.probabilities["dotted"]
    assert patch_table(result)["contribution_dotted"].sum() == pytest.approx(np.log(p / (1 - p)), abs=1e-4)


def test_imported_patches_that_show_erased_tissue_are_left_out(model, folders, tmp_path):
    slide = write_slide(tmp_path / "s1.tiff", toy_pixels(77, dotted=True), 0.5)
    before = msd.predict(model, slide, features=folders)
    tissue = msd.tissue(slide)
    tissue.values[:3, :3] = False
    msd.correct_tissue(slide, tissue)
    after = msd.predict(model, slide, features=folders)
    assert [len(each) - 1 for each in before.all_outputs[0].grids] == [*map(len, after.all_outputs[0].grids)]
    assert np.isnan(after.attention[0.5].at(10, 10))


def test_retraining_reads_the_features_again(model, toy_cohort, folders, tmp_path):
    model.save(tmp_path / "model")
    msd.predict_many(model, toy_cohort, tmp_path / "out", features=folders)
    cohort = msd.ResultsFolder(tmp_path / "out").cohort
    cohort.change_review(cohort.cases[0], lambda review: replace(review, corrected="dotted"))
    again = msd.retrain(tmp_path / "model", tmp_path / "out", features=folders)
    assert (again.held_out["patients_per_class"], again.encoder) == ({"dotted": 7, "plain": 5}, model.encoder)


def test_part_of_a_slides_features_under_a_second_patient_is_refused(toy_cohort, folders, tmp_path):
    folder = shutil.copytree(folders[1], tmp_path / "20x")
    vectors = vectors_at(OVERLAPPING, 3, dotted=True)[5:]
    write_trident(folder / "copy.h5", OVERLAPPING[5:], vectors + 0.01)
    with pytest.raises(msd.InputError, match=r"same tissue.*\n.*s3.* and .*copy"):
        msd.train([*toy_cohort, msd.Case(tmp_path / "copy.svs", "dotted", "another")], features=folder)


def test_attention_keeps_off_the_glass_that_the_patches_cover_but_contributions_do_not(
    model, folders, tmp_path
):
    pixels = toy_pixels(1, dotted=True)
    pixels[:, :330] = pixels[-1, -1]
    slide = write_slide(tmp_path / "s1.tiff", pixels, 0.5)
    msd.predict(model, slide, features=folders).save(tmp_path / "result")
    result = msd.load_result(tmp_path / "result")
    drawn = overlay_of(result, View(scale=0.5), Style()).heat
    assert np.isfinite(result.attention[0.5].at(60, 60))
    assert np.isnan(drawn.at(60, 60)) and np.isfinite(drawn.at(60, 250))
    assert np.isfinite(overlay_of(result, View("contribution", "dotted", 0.5), Style()).heat.at(60, 60))
