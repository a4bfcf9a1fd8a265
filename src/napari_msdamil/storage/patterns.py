"""What a study keeps of patterns: their names, their shares of each case, and the tissue to ignore."""

import os
from dataclasses import asdict, replace
from typing import Any

from pydantic import BaseModel, FiniteFloat

from napari_msdamil.cohort.names import tidy
from napari_msdamil.core.files import write_file
from napari_msdamil.core.keys import digest
from napari_msdamil.core.untrusted import read_json, reporting_damage
from napari_msdamil.methods.patterns.rule import Rule
from napari_msdamil.methods.settings import Settings
from napari_msdamil.storage.cases.folder import CaseFolder
from napari_msdamil.storage.cases.journal import field, fields_of_kind
from napari_msdamil.storage.cases.study import cases_in
from napari_msdamil.storage.layout import is_study
from napari_msdamil.storage.results.folder import ResultsFolder

RULE, NAME = "ignore", "pattern"
SHARES = "patterns.json"


class PatternName(BaseModel):
    """A name belongs to tissue, by its mean `features`, so it outlasts a new model or more slides."""

    name: str
    features: str
    mean: list[FiniteFloat]


class Shares(BaseModel):
    """Each case's share of each of a model's patterns. `names` are the keys of the patterns' names."""

    model: str
    names: list[str]
    cases: dict[str, list[FiniteFloat]]


def kept_rules(study: CaseFolder) -> dict[Rule, str]:
    """Return the rules with their names, the oldest first."""
    with reporting_damage(study.path, "study's list of tissue to ignore"):
        return {Rule.of(each): str(each["name"]) for each in fields_of_kind(study.shared, RULE).values()}


def keep_rule(study: CaseFolder, rule: Rule, name: str) -> None:
    study.share({_field_of(rule): asdict(rule) | {"name": tidy(name)}})


def drop_rule(study: CaseFolder, rule: Rule) -> None:
    """Models that were trained with the rule keep their own copy."""
    study.share({_field_of(rule): None})


def kept_names(study: CaseFolder) -> dict[str, PatternName]:
    with reporting_damage(study.path, "study's list of patterns"):
        return {key: PatternName(**each) for key, each in fields_of_kind(study.shared, NAME).items()}


def keep_name(study: CaseFolder, key: str, named: PatternName) -> None:
    """An empty name removes it."""
    study.share({field(NAME, key): named.model_dump() if named.name else None})


def keep_shares(results: ResultsFolder, shares: Shares) -> None:
    write_file(results.path / SHARES, shares.model_dump_json())


def pattern_shares(results: ResultsFolder) -> dict[str, dict[str, float]]:
    """Return by each pattern's title its share of each case's tissue, by key, as it was last found."""
    if not (path := results.path / SHARES).exists():
        return {}
    kept = kept_names(results.cohort)
    columns: dict[str, dict[str, float]] = {}
    with reporting_damage(path, "list of patterns"):
        shares = Shares(**read_json(path))
        for at, key in enumerate(shares.names if shares.model == results.own_model else ()):
            title = kept[key].name if key in kept else f"pattern {at + 1}"
            title += f" ({at + 1})" * (title in columns)
            columns[title] = {case: own[at] for case, own in shares.cases.items()}
    return columns


def as_study(cohort: Any) -> CaseFolder | None:
    """Return the study that a cohort was given as, if it was."""
    return cases_in(cohort) if isinstance(cohort, str | os.PathLike) and is_study(cohort) else None


def with_rules_of(cohort: Any, settings: Settings) -> Settings:
    """Return the settings with a study's rules, unless they say themselves what to ignore."""
    if settings.ignore is None and (study := as_study(cohort)) is not None:
        return replace(settings, ignore=tuple(kept_rules(study)) or None)
    return settings


def _field_of(rule: Rule) -> str:
    return field(RULE, digest(rule.numbers))
