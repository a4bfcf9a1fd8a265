from pathlib import Path

import pytest

from napari_msdamil.cli import main
from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.table import write_cohort


@pytest.fixture
def run(tmp_path, tiny_encoder, monkeypatch, capsys):
    def run_on(cases, options):
        write_cohort(cases, tmp_path / "cohort.csv")
        monkeypatch.chdir(tmp_path)
        words = f"msdamil evaluate cohort.csv --out out --epochs 1 --augment 0 {options}".split()
        monkeypatch.setattr("sys.argv", [*words, "--encoder", tiny_encoder])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, "".join(capsys.readouterr())

    return run_on


def test_several_methods_print_table_1_and_a_failed_slide_exits_with_1(
    run, toy_cohort, tiny_encoder, tmp_path
):
    (tmp_path / "empty.svs").touch()
    cases = [*toy_cohort, Case(tmp_path / "empty.svs", "dotted", "x")]
    status, text = run(cases, "--method patch,ms-da-mil --scales 10x,20x --folds 2 --positive Dotted")
    header, *rows = (line.split() for line in text.partition("over 2 folds\n")[2].splitlines()[:4])
    assert header[:5] == ["Method", "Magnification", "Accuracy", "Precision", "Recall"]
    assert [row[:2] for row in rows] == [["patch", "10x"], ["patch", "20x"], ["ms-da-mil", "10x,"]]
    assert status == 1 and "dotted: 1" in text
    for name in ("metrics.json", "report.html"):
        assert Path(tiny_encoder).parent.name not in (tmp_path / "out" / name).read_text("utf-8")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--folds 7", "dotted has 6, plain has 6"),
        ("--by-site", "needs the column site"),
        ("--method patch,clam", "not 'clam'"),
        ("--repeats 0", "repeats must lie between"),
        ("--external cohort.csv", "in both"),
    ],
)
def test_bad_input_exits_with_2_and_writes_nothing(run, toy_cohort, tmp_path, options, cause):
    status, text = run(toy_cohort, options)
    assert status == 2 and cause in text
    assert not (tmp_path / "out").exists()
