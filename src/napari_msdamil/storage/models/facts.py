"""A model's model.json, checked before anything is built from it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import recover
from napari_msdamil.core.untrusted import check_folder, read_json, reading
from napari_msdamil.methods.settings import MOST_CLASSES, RANGES, Settings
from napari_msdamil.storage.version import check_format

FACTS_FILE = "model.json"


@contextmanager
def opened_facts(folder: Path) -> Iterator[tuple[dict[str, Any], Settings]]:
    """Yield the facts and settings. Whatever they then fail to do is reported as damage."""
    recover(folder)
    if not (folder / FACTS_FILE).exists():
        raise InputError(f"{folder} is not a model's folder: it has no {FACTS_FILE}.")
    check_folder(folder)
    with reading(folder, "model"):
        facts = read_json(folder / FACTS_FILE)
        check_format(facts["format"], folder)
        settings = _settings(facts)
        _check(facts, settings)
        yield facts, settings


def _settings(facts: dict[str, Any]) -> Settings:
    """A file has no say in which other files are read, or where the work is sent."""
    own = {"encoder": facts["encoder"]["name"], "segmenter": None, "device": "auto", "scheduler": None}
    try:
        return Settings(**facts["settings"] | own)
    except InputError as error:
        raise ValueError(str(error).rstrip(".")) from error


def _check(facts: dict[str, Any], settings: Settings) -> None:
    classes, views = facts["classes"], [member["view"] for member in facts["members"]]
    if not all(isinstance(each, str) for each in (*classes, *facts["notes"], *facts["encoder"].values())):
        raise ValueError("a name or note in it is not text")
    if not 2 <= len(set(classes)) == len(classes) <= MOST_CLASSES:
        raise ValueError(f"it must have 2 to {MOST_CLASSES} classes")
    if not views or len(set(views)) < len(views) or not set(views) <= set(settings.recipe.views):
        raise ValueError(f"its members are not those of {settings.method}")
    for member in facts["members"]:
        kept = sum(member["view"] in fold for fold in facts["folds"])
        if not 0 < len(member["alphas"]) == kept <= RANGES["folds"][1]:
            raise ValueError("its networks do not match its folds")
