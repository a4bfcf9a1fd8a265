"""Patterns as two tables, one page, and a file of the rule that ignores each."""

import json
from base64 import b64encode
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import pandas as pd
from imagecodecs import jpeg_encode
from jinja2 import Environment, PackageLoader, StrictUndefined

from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import PathLike, atomic_folder, refuse_existing
from napari_msdamil.core.progress import Progress
from napari_msdamil.storage.results.tables import write_table
from napari_msdamil.workflows.patterns.find import Patterns
from napari_msdamil.workflows.patterns.pictures import patch_pictures, share_plot

PATTERNS, SLIDES, PAGE, RULES = "patterns.csv", "slides.csv", "patterns.html", "rules"


def pattern_table(patterns: Patterns) -> pd.DataFrame:
    """Return a row for each pattern."""
    return pd.DataFrame(
        {
            "pattern": each.number,
            "name": each.name,
            "speaks_for": each.speaks_for,
            "share_of_answers": round(each.influence, 5),
            "share_of_tissue": round(each.tissue, 5),
            "patients": each.patients,
            "explained_by_label": round(each.explained.label, 3),
            "explained_by_site": round(each.explained.site, 3),
            "follows_site": each.follows_site,
        }
        for each in patterns
    )


def slide_table(patterns: Patterns) -> pd.DataFrame:
    """Return a row for each slide, with each pattern's share of its tissue and of its log-odds."""
    index = patterns.cohort
    output = index.model.task.wording.mapped_output
    column = index.model.classes.index(output)
    return pd.DataFrame(
        {
            "slide": own.case.name,
            "patient": own.case.patient,
            "label": own.case.label,
            "site": own.case.site,
            "answer": own.answered_by,
            "log_odds_for": output,
            "log_odds": round(sums.sum() + own.baselines[column], 5),
            "baseline": round(own.baselines[column], 5) + 0.0,
            **{f"share_{number}": each for number, each in enumerate(shares.round(5), 1)},
            **{f"contribution_{number}": each for number, each in enumerate(sums.round(5), 1)},
        }
        for own, shares, sums in zip(index.scans, patterns.shares, patterns.sums[..., column], strict=True)
    )


def check_target(folder: PathLike, *, overwrite: bool) -> None:
    """Raise unless patterns may be written there."""
    foreign = {each.name for each in Path(folder).glob("[!.]*")} - {PATTERNS, SLIDES, PAGE, RULES}
    if foreign or Path(folder).is_file():
        raise InputError(f"{folder} holds something other than patterns. Choose a new or empty folder.")
    refuse_existing(folder, overwrite=overwrite)


def save_patterns(
    patterns: Patterns, folder: PathLike, *, overwrite: bool = False, progress: Progress | None = None
) -> Path:
    """Write patterns.csv, slides.csv, patterns.html and the folder rules. Returns the page's path."""
    check_target(folder, overwrite=overwrite)
    page = _page(patterns, progress or Progress())
    with atomic_folder(folder) as draft:
        write_table(pattern_table(patterns), draft / PATTERNS)
        write_table(slide_table(patterns), draft / SLIDES)
        (draft / PAGE).write_text(page, encoding="utf-8", errors="backslashreplace")
        (draft / RULES).mkdir()
        for pattern in patterns:
            with suppress(InputError):  # a cohort's only pattern cannot be ignored
                text = json.dumps(asdict(pattern.rule))
                (draft / RULES / f"{pattern.number}.json").write_text(text, encoding="utf-8")
    return Path(folder) / PAGE


def _page(patterns: Patterns, progress: Progress) -> str:
    cards = []
    for pattern, share in progress.parts("Drawing patterns", patterns):
        pictures = [
            (example, [_embedded("jpeg", jpeg_encode(each, level=85)) for each in views])
            for example, views in patch_pictures(pattern.examples, patterns.scales, 224, share.quiet())
        ]
        plot = share_plot(patterns, patterns.shares[:, pattern.number - 1], (5, 2.4), 130)
        cards.append((pattern, pictures, _embedded("png", plot)))
    environment = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined
    )
    return environment.get_template(PAGE).render(patterns=patterns, cards=cards)


def _embedded(kind: str, content: bytes | bytearray) -> str:
    return f"data:image/{kind};base64,{b64encode(content).decode()}"
