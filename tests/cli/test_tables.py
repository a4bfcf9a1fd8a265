"""Other tools' tables train as they are."""

import json

import pandas as pd
import pytest
from toys import toy_pixels

import napari_msdamil as msd
from napari_msdamil.slides.writer import write_slide


@pytest.fixture
def command(run, tiny_encoder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    quick = "--scales 10x --epochs 2 --augment 0 --no-normalise"
    return lambda words: run(*f"{words} {quick}".split(), "--encoder", tiny_encoder)


def write(path, header, rows, mark=","):
    path.write_text("\n".join(mark.join(map(str, row)) for row in (header.split(), *rows)))


def link(cases, folder, names):
    for case, name in zip(cases, names, strict=True):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).hardlink_to(case.slide)


def test_stamps_two_tables(command, toy_cohort, tmp_path):
    link(toy_cohort, tmp_path, [f"wsi/{case.slide.name}" for case in toy_cohort])
    write(tmp_path / "slide.csv", "PATIENT FILENAME", [(n, f"s{n}.h5") for n in range(12)])
    write(tmp_path / "clini.csv", "PATIENT isMSIH", [(f"{n}.0", ["MSS", "MSI"][n % 2]) for n in range(1, 13)])
    status, text = command("train slide.csv --clinical clini.csv --out model")
    assert status == 2 and "--label: PATIENT, FILENAME, isMSIH" in text
    status, text = command("train slide.csv --clinical clini.csv --label isMSIH --folds 3 --out model")
    assert status == 0 and "label: isMSIH; patient: PATIENT; site: none" in text
    assert "no row in clini.csv: 1 (s0.h5)" in text and "no slide: 1 (12.0 in row 13)" in text
    model, folds = msd.load_model("model"), msd.read_cohort("model.folds.csv")
    assert model.held_out["patients_per_class"] == {"MSI": 6, "MSS": 5}
    tested_in = [model.training[msd.open_slide(case.slide).fingerprint]["fold"] + 1 for case in folds]
    assert [int(case.split) for case in folds] == tested_in


@pytest.mark.parametrize("verb", ["train", "evaluate"])
def test_clams_table_with_a_split(command, toy_cohort, tmp_path, verb):
    link(toy_cohort, tmp_path, [f"wsi/{case.slide.name}" for case in toy_cohort])
    splits = ["train"] * 6 + ["val"] * 2 + ["test"] * 4
    rows = [(n, case.patient, f"s{n}", case.label, splits[n]) for n, case in enumerate(toy_cohort)]
    write(tmp_path / "clam.csv", "_ case_id slide_id label splits_0", rows)
    status, text = command(f"{verb} clam.csv --split splits_0 --out out")
    assert status == 0 and "On 4 held-out patients" in text and "without a score" not in text
    assert pd.read_csv("out.folds.csv" if verb == "train" else "out/folds.csv").split.tolist() == splits
    if verb == "evaluate":
        assert pd.read_csv("out/predictions.csv").slide.tolist() == ["s8", "s9", "s10", "s11"]
        assert json.loads((tmp_path / "out/metrics.json").read_text())["split"] == "given"
    write(
        tmp_path / "clam.csv", "_ case_id slide_id label split", [*rows[:-1], (11, "patient1", *rows[-1][2:])]
    )
    status, text = command(f"{verb} clam.csv --out other")
    assert status == 2 and "patient patient1: train and test" in text


def test_an_accession_number_never_silently_wins_over_the_patient(command, toy_cohort, tmp_path):
    rows = [(case.slide, case.label, f"S{n}", n % 6) for n, case in enumerate(toy_cohort)]
    write(tmp_path / "t.csv", "slide label case_id subject_id", rows)
    status, text = command("train t.csv --out model")
    assert status == 2 and "case_id and subject_id could each be the patient" in text
    status, text = command("train t.csv --patient subject_id --out model")
    assert status == 0 and "On 6 held-out patients" in text


def test_a_gdc_download_by_each_of_22_sites(command, tmp_path):
    patients = [f"TCGA-{n:02}-{n:04}" for n in range(22)]
    for n, patient in enumerate(patients):
        (folder := tmp_path / f"gdc/{n:08}-711c-4dcc-bbdb-c7e79f816c59").mkdir(parents=True)
        pixels = toy_pixels(n, dotted=n % 2)[:448, :560]
        write_slide(folder / f"{patient}-01Z-00-DX1.{folder.name.upper()}.svs", pixels, 0.5)
    rows = [(f"u{n}", each, "ab"[n % 2], kind) for n, each in enumerate(patients) for kind in ("'--", "Drug")]
    write(tmp_path / "clinical.tsv", "case_id case_submitter_id primary_diagnosis treatment", rows, "\t")
    status, text = command(
        "evaluate gdc --clinical clinical.tsv --label primary_diagnosis --by-site --out out"
    )
    assert status == 0 and "patient: case_submitter_id; site: TCGA site" in text
    rows = pd.read_csv("out/predictions.csv")
    assert (rows.patient.tolist(), rows.fold.tolist()) == (patients, list(range(1, 23)))
