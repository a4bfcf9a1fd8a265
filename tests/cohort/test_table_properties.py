import csv
import io
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.inputs import read_cohort
from napari_msdamil.cohort.table import write_cohort

NAMES = ["a", "007", "é 1", "x,y;z", "=1+1", "v1.2"]
LABELS = ["DLBCL", "0", "+", "=1+1", "'=x", 'grade "3", high', "腺癌", None]
PATIENTS = ["007", "7", "NA", "null", "1e5", "1.0", "-x", "@a", "O'Neil", None]
ROWS = st.lists(
    st.tuples(*map(st.sampled_from, (NAMES, LABELS, PATIENTS, [None, 0.25, 0.499, 2.0]))),
    min_size=1,
    unique_by=lambda row: row[0],
)
SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=60)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("cohort")
    (root / "slides").mkdir()
    for name in NAMES:
        (root / "slides" / f"{name}.svs").touch()
    return root


def values(cases):
    return [(case.slide.stem, case.label, case.patient, case.mpp) for case in cases]


@SEEDED
@given(rows=ROWS, suffix=st.sampled_from([".csv", ".tsv", ".xlsx"]))
def test_what_is_written_is_read_back(folder, rows, suffix):
    cases = [
        Case(folder / "slides" / f"{name}.svs", label, patient, mpp=mpp) for name, label, patient, mpp in rows
    ]
    write_cohort(cases, folder / f"t{suffix}", overwrite=True)
    assert values(read_cohort(folder / f"t{suffix}")) == rows


@SEEDED
@given(
    rows=ROWS.filter(lambda rows: all(row[1] != "'=x" for row in rows)),
    random=st.randoms(use_true_random=True),
)
def test_the_way_a_table_is_typed_does_not_change_its_values(folder, rows, random):
    pick, text, order = random.choice, io.StringIO(), random.sample(range(5), 5)
    writer = csv.writer(
        text,
        delimiter=pick(",;\t"),
        lineterminator=pick(["\n", "\r\n", "\r"]),
        quoting=pick([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    )

    def write(*cells):
        writer.writerows([pick([[], ["", "", ""]])] * pick([0, 0, 2]))
        writer.writerow([pick(["", " ", "\xa0"]) + (cells[at] or "") + pick(["", " "]) for at in order])

    writer.writerows([["Cohort of 2026; all sites, final"]] * pick([0, 1]))
    write(
        pick(["slide", "Slide ID", "FILENAME"]),
        pick(["Label", "category"]),
        pick(["patient", "case_id"]),
        "MPP",
        "",
    )
    for name, label, patient, mpp in rows:
        slide = pick(["", "slides/", "Slides\\", ".\\slides\\"]) + name + pick(["", ".svs", ".SVS"])
        write(slide, label, patient, mpp and str(mpp).replace(".", pick(".,")), pick(["", "a note, long"]))
    (folder / "typed.csv").write_bytes(text.getvalue().encode(pick(["utf-8", "utf-8-sig"])))
    assert values(read_cohort(folder / "typed.csv")) == rows


def test_damaged_tables_are_read_rightly_or_refused(request):
    command = [sys.executable, "-m", "benchmarks.robustness", "damaged_tables", "--files=90"]
    run = subprocess.run(command, cwd=request.config.rootpath, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert "90 damaged tables" in run.stdout
