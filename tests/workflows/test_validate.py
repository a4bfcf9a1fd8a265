"""A saved model on new patients, and the export for a paper, from generated features."""

import json
import re
from dataclasses import replace
from importlib.metadata import version
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from feature_files import lattice, write_trident
from lifelines import CoxPHFitter
from lifelines.statistics import logrank_test
from lifelines.utils import concordance_index
from scipy import special, stats
from sklearn import calibration, linear_model, metrics

import napari_msdamil as msd

ILL, STAGE = "<b>ill</b> $x^$", "=stage<i>"
QUICK = {"folds": 3, "epochs": 1}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """old.csv has 24 patients of the sites A and B, and new.csv 60 of C and D. Five have two slides."""
    folder = tmp_path_factory.mktemp("features")
    random = np.random.default_rng(0)
    rows = []
    for n in range(84):
        grade = random.normal()
        cells = {
            "patient": f"secret{n}",
            "site": "AB"[n % 2] if n < 24 else "CD"[n % 2],
            "dx": ILL if grade + random.normal(0, 0.8) > 0 else "other",
            "ki67": round(30 + 8 * grade + random.normal(0, 5), 1),
            "months": np.ceil(random.exponential(20 * np.exp(-grade))),
            "died": int(random.random() < 0.8),
            "age": round(random.normal(60, 10)),
            STAGE: random.choice(["<u>I", "II"]),
        }
        for slide in range(1 + (24 <= n < 29)):
            vectors = random.normal(size=(16, 8)).astype(np.float32) + grade * (np.arange(8) < 3)
            write_trident(folder / f"s{n}_{slide}.h5", lattice(), vectors)
            rows.append({"slide": f"s{n}_{slide}.svs", "features": f"s{n}_{slide}.h5", "mpp": 0.5} | cells)
    frame = pd.DataFrame(rows)
    frame[:24].to_csv(folder / "old.csv", index=False)
    frame[24:].to_csv(folder / "new.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def model(folder):
    return msd.train(folder / "old.csv", label="dx", positive=ILL, sensitivity=0.8, **QUICK)


def predicted(model, folder):
    """Return each patient's mean score from predict, with their columns."""
    rows = pd.read_csv(folder / "new.csv")
    scores = pd.Series([msd.predict(model, folder / name, mpp=0.5).scores[0] for name in rows.features])
    return rows.assign(score=scores.groupby(rows.patient).transform("mean")).drop_duplicates("patient")


def value(figures, *names):
    return [figures[name]["value"] for name in names]


def test_the_figures_of_classes_are_scikit_learns_on_the_answers_of_predict(model, folder, tmp_path):
    done = msd.validate(model, folder / "new.csv", tmp_path / "v", against=["age", STAGE])
    rows = predicted(model, folder)
    truth, p = rows.dx == ILL, rows.score
    called = p >= model.task.cutoff
    assert (called != (p >= 0.5)).any()
    (run,) = json.loads((tmp_path / "v" / "metrics.json").read_text())["runs"]
    figures = run["external"]
    assert run["internal"] == model.held_out and (figures["patients"], figures["slides"]) == (60, 65)
    assert value(
        figures, "auc", "average_precision", "brier", "sensitivity", "specificity", "f1"
    ) == pytest.approx(
        [
            *(each(truth, p) for each in (metrics.roc_auc_score, metrics.average_precision_score)),
            metrics.brier_score_loss(truth, p),
            metrics.recall_score(truth, called),
            metrics.recall_score(~truth, ~called),
            metrics.f1_score(truth, called),
        ]
    )
    at_c = rows.site == "C"
    assert figures["sites"]["C"]["auc"]["value"] == pytest.approx(metrics.roc_auc_score(truth[at_c], p[at_c]))
    line = linear_model.LogisticRegression(C=np.inf, tol=1e-9).fit(special.logit(p).to_frame(), truth)
    assert figures["calibration"][0]["slope"]["value"] == pytest.approx(line.coef_.item(), rel=1e-4)
    bins = done.metrics["validation"]["charts"][-1]["lines"][-1]
    assert np.allclose((bins["y"], bins["x"]), calibration.calibration_curve(truth, p))
    written = pd.read_csv(tmp_path / "v" / "patients.csv")
    assert np.allclose(written[f"p_{ILL}"], p) and written.site.tolist() == rows.site.tolist()
    assert figures["new_sites"] and not any("not known" in note for note in done.metrics["notes"])

    page = done.report.read_text()
    assert not any(each in page for each in ("<b>ill", "<i>", "<u>")) and "=stage&lt;i&gt;" in page
    assert "secret" not in (tmp_path / "v" / "metrics.json").read_text()
    assert done.summary().count("Sensitivity") == 1 and len(repr(done)) < 200
    with pytest.raises(msd.InputError, match="already exists"):
        msd.validate(model, folder / "new.csv", tmp_path / "v")


def test_the_figures_of_survival_are_those_of_lifelines_without_a_correction(folder, tmp_path):
    model = msd.train(folder / "old.csv", label="months", event="died", task="survival", **QUICK)
    figures = msd.validate(model, folder / "new.csv", tmp_path / "v", against=["age"]).metrics["runs"][0][
        "external"
    ]
    rows = predicted(model, folder)
    rows = rows.assign(high=rows.score > model.task.cutoff, z=rows.score / rows.score.std())

    def cox(*columns):
        return CoxPHFitter().fit(rows[[*columns, "months", "died"]], "months", "died")

    high, low = rows[rows.high], rows[~rows.high]
    assert figures["c_index"]["value"] == pytest.approx(
        concordance_index(rows.months, -rows.score, rows.died)
    )
    assert figures["log_rank_p"] == pytest.approx(
        logrank_test(high.months, low.months, high.died, low.died).p_value
    )
    assert figures["hazard_ratio"]["value"] == pytest.approx(cox("high").hazard_ratios_["high"], rel=1e-3)
    assert figures["calibration"][0]["slope"]["value"] == pytest.approx(
        cox("score").params_["score"], rel=1e-3
    )
    (test,) = figures["added_value"]["tests"]
    both = cox("z", "age")
    assert test["p"] == pytest.approx(
        stats.chi2.sf(2 * (both.log_likelihood_ - cox("age").log_likelihood_), 1), rel=1e-3
    )
    assert value(test, "clinical", "both") == pytest.approx(
        [cox("age").concordance_index_, both.concordance_index_]
    )
    assert value(test["terms"], *test["terms"]) == pytest.approx(both.hazard_ratios_.tolist(), rel=1e-3)


def test_a_number_from_the_command_line_where_training_patients_are_refused_by_name(folder, run, tmp_path):
    options = ["--label", "ki67", "--task", "regression", "--folds", 3, "--epochs", 1]
    assert run("train", folder / "old.csv", "--out", tmp_path / "m", *options)[0] == 0
    status, said = run(
        "validate", tmp_path / "m", folder / "new.csv", "--out", tmp_path / "v", "--against", "age"
    )
    assert (
        status == 0 and "Does the model add to age?" in said and "Yes, p" in said and "unnoticed" not in said
    )
    rows = predicted(msd.load_model(tmp_path / "m"), folder)
    figures = json.loads((tmp_path / "v" / "metrics.json").read_text())["runs"][0]["external"]
    assert value(figures, "spearman", "mae") == pytest.approx(
        [
            stats.spearmanr(rows.ki67, rows.score)[0],
            metrics.mean_absolute_error(rows.ki67, rows.score),
        ]
    )

    new = pd.read_csv(folder / "new.csv")
    new.replace({"secret30": "Secret3"}).to_csv(folder / "same patient.csv", index=False)
    status, said = run("validate", tmp_path / "m", folder / "same patient.csv", "--out", tmp_path / "w")
    assert status == 2 and "training cohort" in said and "Secret3" in said and not (tmp_path / "w").exists()

    (tmp_path / "m.folds.csv").unlink()
    done = msd.validate(tmp_path / "m", folder / "same patient.csv", tmp_path / "w")
    assert any("24 training slides are not known" in note for note in done.metrics["notes"])
    with pytest.raises(msd.InputError, match="Secret3"):
        msd.validate(tmp_path / "m", folder / "same patient.csv", tmp_path / "x", training=folder / "old.csv")
    new.replace({"s40_0.h5": "s2_0.h5"}).to_csv(folder / "same slide.csv", index=False)
    with pytest.raises(msd.InputError, match=r"secret40 \(s40_0.svs\)"):
        msd.validate(tmp_path / "m", folder / "same slide.csv", tmp_path / "x")


def test_slides_without_a_label_or_a_score_are_counted_and_one_class_is_enough(model, folder, tmp_path):
    cases = [case for case in msd.read_cohort(folder / "new.csv", label="dx") if case.label == "other"][-6:]
    (tmp_path / "broken.h5").write_text("no features")
    cases[:2] = replace(cases[0], label=None), replace(cases[1], features=tmp_path / "broken.h5")
    done = msd.validate(model, cases, tmp_path / "v", against=["age"])
    figures = done.metrics["runs"][0]["external"]
    assert [*done.metrics["validation"]["left_out"].values()] == [1, 1] and len(done.failures) == 1
    assert figures["patients"] == 4 and figures["auc"] is None and figures["specificity"]
    assert "cannot be tested" in done.summary()
    with pytest.raises(msd.InputError, match="must be among"):
        msd.validate(model, [replace(cases[2], label="third")], tmp_path / "w")


def test_an_adapted_model_is_not_said_to_have_unseen_sites_or_checked_patients(model, folder, tmp_path):
    cases = msd.read_cohort(folder / "new.csv", label="dx")
    adapted = msd.adapt(model, cases[10:22])
    done = msd.validate(adapted, cases[-8:], tmp_path)
    assert "new_sites" not in done.metrics["runs"][0]["external"]
    assert "Adaptation cohort" in done.summary() and "12 training slides are not known" in done.summary()
    with pytest.raises(msd.InputError, match=cases[21].patient):
        msd.validate(adapted, cases[21:], tmp_path / "again")


def test_an_evaluation_by_site_says_so_and_shows_one_class_of_two(folder, tmp_path):
    done = msd.evaluate(folder / "new.csv", tmp_path, label="dx", by_site=True, epochs=1)
    said = done.summary() + done.report.read_text()
    assert "unseen hospitals" in done.summary() and "internal" not in said.lower() and "by-site" not in said
    assert done.summary().count("Sensitivity") == done.summary().count(f"Specificity for {ILL}") == 1


def test_the_paper_says_what_ran_and_has_the_numbers_of_its_figures(model, folder, tmp_path):
    study = msd.open_study(tmp_path / "study")
    cases = msd.read_cohort(folder / "old.csv", label="dx")
    study.add([replace(cases[0], label=None), *cases[1:]])
    own = msd.train(study.path, head="ridge", alpha=0, seed=7, **QUICK)
    study.add_model(own, "ours")
    for against in (["age", STAGE], ["age"]):
        done = msd.validate(study.model("ours"), folder / "new.csv", study.new_evaluation(), against=against)
    page = msd.paper(study, out := tmp_path / "paper")

    text = (out / "methods.txt").read_text()
    said = ["23 slides of 23 patients from 2 sites", "3-fold", "seed 7", "ridge regression", "uni_v1"]
    said += ["65 slides of 60 patients from 2 other sites", "nor any patient ID", "regression on age was"]
    assert all(each in text for each in said) and text.count("applied unchanged") == 1
    assert f"PyTorch {version('torch')} [2]" in text and "\n[2] Paszke" in text
    assert not any(each in text for each in ("adversarial penalty", "normalised", "neural network", "[@"))

    def table(name):
        return pd.read_csv(next(out.glob(f"{name}*.csv")), index_col=0, dtype=str)

    new = pd.read_csv(folder / "new.csv").drop_duplicates("patient")
    cohorts = table("tables/1-")["External cohort (new)"]
    assert cohorts["age"] == "{:g} ({:g} to {:g})".format(*new.age.quantile([0.5, 0.25, 0.75]))
    assert cohorts[f"'{STAGE}: II"].startswith(f"{(new[STAGE] == 'II').sum()} (")
    assert table("tables/2-")["Training cohort"].tolist() == ["24", "1", "0", "23", "0", "23", "23"]
    roc = table("figures/3-")
    assert set(roc.index) == {ILL}
    auc = done.metrics["runs"][0]["external"]["auc"]["value"]
    assert metrics.auc(*roc.astype(float).to_numpy().T) == pytest.approx(auc, abs=1e-3)
    svg = ElementTree.parse(next(out.glob("figures/3-*.svg")))
    assert ILL in [each.text for each in svg.iter()] and len(list(out.glob("figures/*.pdf"))) == 6
    assert not any(each in page.read_text() for each in ("<b>ill", "<i>", "<u>", "secret"))

    study.update([replace(study.cases[1], patient=study.cases[2].patient)])
    assert "changed since training" in msd.paper(study, out, overwrite=True).read_text()
    (out / "draft.docx").touch()
    with pytest.raises(msd.InputError, match="something other"):
        msd.paper(study, out, overwrite=True)
    with pytest.raises(msd.InputError, match="another model"):
        msd.paper(model, tmp_path / "other", validations=[done])


def test_a_notebook_shows_a_model_and_a_study_in_brief(model, tmp_path):
    study = msd.open_study(tmp_path)
    study.add(model.cohort)
    study.add_model(model, "<i>first")
    counts = pd.Series(re.findall(r"<td[^>]*>([^<]*)", study._repr_html_()))
    assert counts[:4].tolist() == ["Slides", "24", "Patients", "24"] and counts.iloc[-1] == "&lt;i&gt;first"
    assert len(repr(model)) < 200 and "24 held-out patients" in repr(model)
    shown = model._repr_html_()
    assert "&lt;b&gt;ill" in shown and "<b>ill" not in shown and "image/png" in shown and len(shown) < 60_000
