from dataclasses import replace

import pytest

import napari_msdamil as msd
from napari_msdamil.cohort.inputs import settled
from napari_msdamil.cohort.roles import assign_role, columns_taken
from napari_msdamil.cohort.survival import refuse_informative_gaps


def cases_with(**columns):
    rows = [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
    return [msd.Case(f"s{at}.svs", patient=f"p{at}", columns=row) for at, row in enumerate(rows)]


@pytest.mark.parametrize(
    ("header", "event", "censored"),
    [
        ("censorship", "0", "1"),
        ("Censorship_DSS", "0.0", "1.0"),
        ("censored", "no", "yes"),
        ("is censored", "FALSE", "TRUE"),
        ("CNSR", "0", "1"),
        ("censor", "N", "Y"),
        ("alive", "0", "1"),
        ("disease-free", "no", "yes"),
        ("status (1 = alive)", "0", "1"),
        ("censor (0=censored, 1=dead)", "1", "0"),
        ("censorship", "Dead", "Alive"),
        ("uncensored", "1", "0"),
        ("Disease Free Status", "1:Recurred/Progressed", "0:DiseaseFree"),
        ("vital_status", "1", "0"),
    ],
)
def test_the_event_is_what_the_column_means_and_is_shown(header, event, censored):
    cases = assign_role(cases_with(**{header: [event, censored, "NA"]}), "event", header)
    assert [case.event for case in cases] == [True, False, None]
    event, censored = event.removesuffix(".0"), censored.removesuffix(".0")
    assert f"event: {header} ({event} is the event, {censored} is censored)" in columns_taken(cases)


@pytest.mark.parametrize("header", ["censor", "cens", "OS_censoring"])
def test_numbers_under_a_name_that_is_used_both_ways_are_refused(header):
    with pytest.raises(msd.InputError, match="Rename the column"):
        assign_role(cases_with(**{header: ["1", "0"]}), "event", header)


def test_events_that_a_study_stored_the_wrong_way_round_are_read_again():
    stored = [
        replace(case, event=event, roles={"event": "censorship"})
        for case, event in zip(cases_with(censorship=["1", "0"]), (True, False), strict=True)
    ]
    assert [case.event for case in settled(stored, msd.Progress())] == [False, True]


@pytest.mark.parametrize("order", [1, -1])
def test_only_the_living_take_their_time_from_the_follow_up(order):
    cases = cases_with(
        **{
            "demographic.days_to_death": ["100", "'--", "'--", "'--"],
            "diagnoses.days_to_last_follow_up": ["40", "900.0 ≠ 1000.0", "300", "'--"],
            "vital_status": ["Dead", "Alive", "Dead", "Alive"],
        }
    )
    for role, name in [("label", "days_to_death"), ("event", "vital_status")][::order]:
        cases = assign_role(cases, role, name)
    assert [case.label for case in cases] == ["100", "1000", None, None]
    assert "days_to_death (for the living, the last follow-up)" in columns_taken(cases)
    assert [case.label for case in assign_role(cases, "event", "none")] == ["100", None, None, None]


def test_the_follow_up_file_of_a_gdc_download_is_read_beside_its_table(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.svs").touch()
    (tmp_path / "slides.csv").write_text("slide,patient\na.svs,A\nb.svs,B\n")
    (tmp_path / "clinical.tsv").write_text(
        "cases.submitter_id\tdemographic.days_to_death\tdemographic.vital_status\nA\t50\tDead\nB\t'--\tAlive\n"
    )
    (tmp_path / "follow_up.tsv").write_text(
        "cases.submitter_id\tfollow_ups.days_to_follow_up\nA\t20\nB\t90\nB\t1200\nB\t'--\n"
    )
    cases = msd.read_cohort(
        tmp_path / "slides.csv",
        clinical=tmp_path / "clinical.tsv",
        label="days_to_death",
        event="vital_status",
    )
    assert [(case.label, case.event) for case in cases] == [("50", True), ("1200", False)]


def cohort(**counts):
    kinds = {"dead": ("1", True), "alive": ("1", False), "unknown": ("1", None)}
    kinds |= {"dead_untimed": (None, True), "alive_untimed": (None, False)}
    rows = [kinds[kind] for kind, count in counts.items() for _ in range(count)]
    return [msd.Case(f"{at}.svs", time, f"p{at}", event=event) for at, (time, event) in enumerate(rows)]


def test_gaps_that_follow_the_event_are_refused_and_stray_ones_are_not():
    refuse_informative_gaps(cohort(dead=180, dead_untimed=6, alive=800, unknown=9))
    refuse_informative_gaps(cohort(dead=6, dead_untimed=2, alive=9))
    with pytest.raises(msd.InputError, match="0 of 20 patients with the event, and for 2 of 2 who"):
        refuse_informative_gaps(cohort(dead=20, alive_untimed=2))
    with pytest.raises(msd.InputError, match="20 of 50 patients with the event, and for 1 of 51 who"):
        refuse_informative_gaps(cohort(dead=30, dead_untimed=20, alive=50, alive_untimed=1))
    with pytest.raises(msd.InputError, match="8 have a time but no event"):
        refuse_informative_gaps(cohort(dead=20, unknown=8))


def test_training_refuses_before_any_work():
    with pytest.raises(msd.InputError, match="would bias the model"):
        msd.train(cohort(dead=20, alive_untimed=9), task="survival")
