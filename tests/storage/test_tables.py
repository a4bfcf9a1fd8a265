from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import Failure
from napari_msdamil.methods.tasks import Classification
from napari_msdamil.storage.results.result import Result
from napari_msdamil.storage.results.tables import prediction_rows, write_table


def test_predictions_keep_ids_and_reasons_and_run_no_formula(tmp_path):
    result = Result(slide="", fingerprint="", mpp=1, probabilities={"FL": 0.25, "=X": 0.75}, trained_on=True)
    result.ink = 0.125
    cases = [Case("a.svs", "fl", "007"), Case("=1+1.svs", None, "NA")]
    write_table(
        prediction_rows(cases, [result, Failure("no tissue")], Classification(["=X", "FL"])),
        tmp_path / "p.csv",
    )
    assert (tmp_path / "p.csv").read_text().splitlines() == [
        "slide,patient,label,prediction,p_=X,p_FL,status,unfamiliar,trained_on,out_of_fold,draft,"
        "quick,damaged_tiles,ink,blur",
        "a.svs,007,FL,'=X,0.75,0.25,ok,False,True,False,False,False,0,0.125,",
        "'=1+1.svs,NA,,,,,no tissue,,,,,,,,",
    ]
