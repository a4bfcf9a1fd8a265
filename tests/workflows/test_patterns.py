"""Patterns, similar patches and ignored tissue, on toy slides whose only sign is dots in one corner."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from feature_files import lattice, vectors_at, write_plain, write_trident
from hypothesis import given
from hypothesis import strategies as st
from toys import toy_pixels

import napari_msdamil as msd
from napari_msdamil.cohort.table import write_cohort
from napari_msdamil.exports.drawing.overlay import Style
from napari_msdamil.exports.drawing.panes import Pane
from napari_msdamil.exports.drawing.views import views_of
from napari_msdamil.exports.drawing.window import Window
from napari_msdamil.methods.patterns.sites import explained
from napari_msdamil.methods.patterns.space import matching
from napari_msdamil.slides.writer import write_slide
from napari_msdamil.storage.patterns import drop_rule, keep_rule, kept_rules, pattern_shares
from napari_msdamil.tissues.grid import Grid
from napari_msdamil.tissues.ignored import Ignored
from napari_msdamil.tissues.patches import SlidePatches
from napari_msdamil.workflows.patterns.scan import _shared_out
from napari_msdamil.workflows.patterns.slide import on_slide

DOTS = 224
"""The dots end here, in µm from the corner."""


@pytest.fixture(scope="module")
def found(toy_model, toy_cohort):
    return msd.patterns(toy_model, toy_cohort)


@pytest.fixture(scope="module")
def blind(toy_model, toy_cohort, tiny_encoder, found):
    return msd.train(toy_cohort, toy_model.settings, encoder=tiny_encoder, ignore=[found[0]])


def test_the_first_pattern_is_what_tells_the_classes_apart(found):
    first = found[0]
    assert (first.speaks_for, first.patients, first.tissue) == ("dotted", 6, pytest.approx(1 / 8, abs=0.01))
    assert len({each.patient for each in first.examples}) == len(first.examples) == 6
    assert all(each.label == "dotted" and max(each.position) < DOTS for each in first.examples)
    influences = [each.influence for each in found]
    assert influences == sorted(influences, reverse=True)
    assert sum(influences) == pytest.approx(1)


def test_patterns_add_up_to_each_held_out_answer(found, toy_model, toy_cohort):
    for at, case in enumerate(toy_cohort):
        dotted, plain = toy_model.training[case.open_slide().fingerprint]["probabilities"]["all"]
        assert found.sums[at, :, 0].sum() == pytest.approx(np.log(dotted / plain), abs=1e-3)
    shown = on_slide(found, toy_cohort[1])
    assert shown.log_odds == pytest.approx(found.sums[1, :, 0].sum(), abs=1e-3)
    assert np.argwhere(shown.map.values == 1).tolist() == [[0, 0], [0, 1], [1, 0], [1, 1]]
    assert shown.terms()[0] == (1, f"+{shown.sums[0]:.2f} from pattern 1")


def test_similar_patches_come_a_few_from_each_patient(toy_model, toy_cohort):
    matches = msd.similar(toy_model, toy_cohort[1].slide, (50, 50), toy_cohort, per_patient=2)
    assert all(each.label == "dotted" and max(each.position) < DOTS for each in matches[:12])
    assert pd.Series([each.patient for each in matches]).value_counts().tolist() == [2] * 12
    assert (toy_cohort[1].slide, (56, 56)) not in [(each.slide, each.position) for each in matches]
    assert [each.similarity for each in matches] == sorted(
        (each.similarity for each in matches), reverse=True
    )
    assert matches.selection.shares == pytest.approx([0, 0.25] * 6, abs=0.01)
    with pytest.raises(msd.InputError, match="no patch of tissue at y 50, x 640"):
        msd.similar(toy_model, toy_cohort[1].slide, (50, 640), toy_cohort)


def test_a_selection_widens_and_narrows(found):
    counts = [found[0].selection.with_reach(each).left_out.sum() for each in (0, 0.5, 1)]
    assert counts == [12, 24, 24 + (12 * 16 - 24) // 2]


def test_features_are_what_the_rule_reads(toy_model, toy_cohort, found):
    features = msd.features(toy_model, toy_cohort[1].slide)
    assert features[1.0][0].tolist() == [[112, 112], [112, 336], [336, 112], [336, 336]]
    positions, vectors = features[0.5]
    rule = found[0].rule
    assert (matching(rule, vectors) == (positions.max(axis=1) < DOTS)).all()
    unlike_any = vectors + 1e3 * np.sign(rule.direction) * rule.deviation
    assert (unlike_any @ rule.direction > rule.threshold).all()
    assert not matching(rule, unlike_any).any()


def test_ignored_tissue_has_no_say_at_any_scale(blind, toy_cohort, tmp_path):
    blind.save(tmp_path / "model")
    model = msd.load_model(tmp_path / "model")
    results = []
    for seed in (50, 51):
        pixels = toy_pixels(40)
        pixels[:448, :448] = toy_pixels(seed, dotted=True)[:448, :448]
        results.append(
            msd.predict(model, write_slide(tmp_path / f"{seed}.tiff", pixels, 0.5, compression=None))
        )
    assert results[0].probabilities == results[1].probabilities
    results[0].save(tmp_path / "result")
    result = msd.load_result(tmp_path / "result")
    assert np.argwhere(result.ignored.values).tolist() == [[0, 0], [0, 1], [1, 0], [1, 1]]
    assert {scale: np.isfinite(each.values).sum() for scale, each in result.weights.items()} == {
        0.5: 12,
        1: 3,
    }
    window = Window((0, 0), (4, 4), 112)
    white = np.full((4, 4, 3), 250, np.uint8)
    drawn = Pane.of(result, views_of(result)[0], Style()).pixels(result.open_slide(), window, white)
    assert np.argwhere(drawn.max(axis=2) <= 100).tolist() == [[0, 0], [0, 1], [1, 0], [1, 1]]
    assert blind.held_out["auc"]["value"] < 0.8
    assert "chosen with the cohort in view" in model.summary()
    assert "Before: AUC 1.000" in model.summary()
    stored = (tmp_path / "model" / "model.json").read_text()
    assert "patient1" not in stored
    assert "s1.tiff" not in stored


def test_a_slide_with_nothing_left_gets_no_score(blind, tmp_path):
    pixels = toy_pixels(0)
    pixels[:, :896] = np.tile(toy_pixels(1, dotted=True)[:448, :448], (2, 2, 1))
    with pytest.raises(msd.InputError, match=r"full\.tiff: nothing is left to score"):
        msd.predict(blind, write_slide(tmp_path / "full.tiff", pixels, 0.5))


def test_training_again_encodes_nothing_even_from_a_sample(toy_cohort, tiny_encoder, encoded):
    settings = msd.Settings(encoder=tiny_encoder, folds=3, regions=14, normalise=False)
    model = msd.train(toy_cohort, settings)
    encoded.clear()
    again = msd.train(toy_cohort, settings, ignore=[msd.patterns(model, toy_cohort)[0]])
    assert encoded == []
    assert again.fingerprint != model.fingerprint


def test_no_variant_that_is_kept_shows_ignored_tissue(toy_cohort):
    slide = toy_cohort[1].open_slide()
    finest = SlidePatches(Grid(0.5, 224, 112.0, (4, 6), np.argwhere(np.ones((4, 4)))), slide)
    ignored = Ignored(finest, finest.grid.cells.max(axis=1) < 2)
    kept = 0
    for variant in range(1, 9):
        varied = replace(finest, variant=variant)
        centres, sides = varied.squares()
        is_clear = (centres - sides[:, None] / 2 >= DOTS).any(axis=1)
        assert ignored.clear(varied, np.arange(16)).tolist() == np.flatnonzero(is_clear).tolist()
        kept += is_clear.sum()
    assert 8 * 7 <= kept < 8 * 12


def test_a_rule_refuses_other_features(found, toy_cohort, tiny_encoder):
    with pytest.raises(msd.InputError, match="chosen with another encoder"):
        msd.train(toy_cohort, encoder=tiny_encoder, normalise=True, ignore=[found[0]])


def test_a_model_cannot_name_a_file_as_its_rule(blind, tmp_path):
    blind.save(tmp_path / "model")
    facts = json.loads((path := tmp_path / "model" / "model.json").read_text())
    (tmp_path / "rule.json").write_text(json.dumps(facts["settings"]["ignore"][0]))
    facts["settings"]["ignore"] = [str(tmp_path / "rule.json")]
    path.write_text(json.dumps(facts))
    with pytest.raises(msd.InputError, match="damaged"):
        msd.load_model(tmp_path / "model")


def test_a_study_keeps_names_shares_and_rules(toy_model, toy_cohort, tiny_encoder, found, blind, tmp_path):
    study = msd.open_study(tmp_path / "study")
    study.add(toy_cohort)
    results = study.results(study.add_model(toy_model))
    assert pattern_shares(results) == {}
    msd.patterns(toy_model, study)[0].rename("dots", study)
    dots = pattern_shares(results)["dots"]
    assert [dots[case.key] for case in study.cases] == pytest.approx([0, 0.25] * 6, abs=0.01)
    keep_rule(study, found[0].rule, "dots")
    study.remove(study.cases[:1])
    other = msd.open_study(tmp_path / "study")
    assert [(each.number, each.name) for each in msd.patterns(toy_model, other) if each.name] == [(1, "dots")]
    assert not any(each.name for each in msd.patterns(blind, other))
    assert msd.train(other, toy_model.settings, encoder=tiny_encoder).settings.ignore == (found[0].rule,)
    drop_rule(other, found[0].rule)
    assert kept_rules(study) == {}


def test_the_command_writes_tables_a_page_and_rules(run, toy_model, toy_cohort, found, tmp_path):
    toy_model.save(tmp_path / "model")
    write_cohort([replace(each, site="<b>") for each in toy_cohort], tmp_path / "cohort.csv")
    command = "patterns", tmp_path / "model", tmp_path / "cohort.csv", "--out", tmp_path / "out"
    assert run(*command)[0] == 0
    table = pd.read_csv(tmp_path / "out" / "patterns.csv")
    assert table.loc[0, ["speaks_for", "patients", "follows_site"]].tolist() == ["dotted", 6, False]
    slides = pd.read_csv(tmp_path / "out" / "slides.csv")
    assert slides["share_1"].tolist() == pytest.approx([0, 0.25] * 6, abs=0.01)
    assert slides.filter(like="contribution_").sum(axis=1).tolist() == pytest.approx(
        slides["log_odds"], abs=1e-3
    )
    page = (tmp_path / "out" / "patterns.html").read_text("utf-8")
    assert page.count("data:image/jpeg") == 2 * sum(len(each.examples) for each in found)
    assert msd.Settings(ignore=str(tmp_path / "out" / "rules" / "1.json")).ignore == (found[0].rule,)
    assert "already exists" in run(*command)[1]


@pytest.mark.parametrize("is_placed", [True, False])
def test_features_alone_give_patterns_that_can_be_ignored(tmp_path, is_placed):
    corners = lattice()
    cases = []
    for number in range(12):
        vectors = vectors_at(corners, number, dotted=number % 2)
        path = tmp_path / f"{number}.h5"
        write_trident(path, corners, vectors) if is_placed else write_plain(path, features=vectors)
        cases.append(
            msd.Case(tmp_path / f"{number}.svs", "ab"[number % 2], f"p{number}", mpp=0.5, features=path)
        )
    found = msd.patterns(msd.train(cases, folds=3), cases)
    assert (found[0].speaks_for, len(found[0].rows)) == ("b", 24)
    assert np.isfinite(found[0].examples[0].position).all() == is_placed
    again = msd.patterns(msd.train(cases, folds=3, ignore=found[0]), cases)
    assert [len(each.grid) for each in again.cohort.scans] == [16, 12] * 6


def test_a_site_is_blamed_only_for_what_the_label_does_not_explain():
    random = np.random.default_rng(0)
    sites = np.arange(200) % 20
    labels = sites % 2
    shares = np.column_stack([labels, random.normal(size=20)[sites], 0 * labels]) + random.normal(
        0, 0.3, (200, 3)
    )
    tied = explained(shares, labels.astype(str), sites.astype(str))
    assert [each.follows_site for each in tied] == [False, True, False]
    assert tied[0].label > 0.6 > 0.1 > tied[0].site


@given(st.integers(0, 10_000))
def test_sharing_coarse_patches_out_keeps_their_sum(seed):
    random = np.random.default_rng(seed)
    fine, coarse = (
        Grid(
            scale,
            224,
            224 * scale,
            (side, side),
            random.permutation(np.argwhere(np.ones((side, side))))[:count],
        )
        for scale, side, count in ((0.5, 8, random.integers(1, 65)), (1.0, 4, random.integers(1, 17)))
    )
    values = random.normal(size=(len(coarse), 3))
    assert _shared_out(values, coarse, fine).sum(axis=0) == pytest.approx(values.sum(axis=0))
