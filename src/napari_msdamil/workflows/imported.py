"""Where imported features enter: deciding that a cohort has them, and of which kind."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.table import FEATURE_SUFFIXES
from napari_msdamil.core.errors import InputError, SlideError, listed
from napari_msdamil.core.files import PathLike
from napari_msdamil.core.progress import Note, Progress
from napari_msdamil.encoding.imported.files import FeatureFile
from napari_msdamil.encoding.imported.folders import files_of, has_slide, names_features, read_files
from napari_msdamil.encoding.imported.kinds import Kind, is_imported, kinds_in, name_of
from napari_msdamil.methods.settings import Settings
from napari_msdamil.storage.models.model import Model

Folders = PathLike | Sequence[PathLike]
NEED_PIXELS = ("encoder", "finetune", "stage", "normalise", "augment")


def with_imported(settings: Settings, cases: Sequence[Case], progress: Progress) -> Settings:
    """Return the settings with the cohort's features in place of an encoder, if it has any."""
    if is_imported(settings.encoder):
        return settings
    if not settings.features and not any(map(names_features, cases)):
        if unfound := [case.name for case in cases if case.name.lower().endswith(FEATURE_SUFFIXES)]:
            advice = "To use the features, give their folder as --features."
            progress.emit(Note(f"{unfound[0]} was not found, so the slides are encoded anew. {advice}"))
        return settings
    asked = [
        name for name in NEED_PIXELS if (value := getattr(settings, name)) or (value, name) == (0, "stage")
    ]
    asked += ["preset paper"] * (settings.preset == "paper")
    if asked and (settings.features or not (settings.encoder or settings.trains_encoder)):
        raise InputError(f"Imported features are already computed, so {asked[0]} cannot be used with them.")
    if asked:
        progress.emit(Note(f"The cohort's features are not used: {asked[0]} encodes the slides anew."))
        return settings
    with_their_files(cases, settings)
    name = name_of(_common_kinds(settings, cases, progress))
    known = tuple(kinds_in(name))
    if unknown := set(settings.scales or ()) - set(known):
        raise InputError(f"The folders are the scales, and none is at {min(unknown):g} µm/px ({name}).")
    return replace(settings, encoder=name, scales=settings.scales or known, normalise=False, augment=0)


def with_features(model: Model, features: Folders | None = None, patch_side: float | None = None) -> Model:
    """Return the model with the folders in which it is to find the features of new slides."""
    if not features and not patch_side:
        return model
    if not is_imported(model.settings.encoder):
        raise InputError(
            f"The model encodes slides itself ({model.encoder['name']}), so it takes no features."
        )
    return replace(model, settings=replace(model.settings, features=features, patch_side=patch_side))  # type: ignore[arg-type]


def tell_if_unused(cases: Sequence[Case], model: Model, progress: Progress) -> None:
    if not is_imported(model.settings.encoder) and any(map(names_features, cases)):
        progress.emit(
            Note(f"The slides' features are not used: the model encodes with {model.encoder['name']}.")
        )


def with_their_files(cases: Sequence[Case], settings: Settings) -> list[Case]:
    """Return the cases, with a file of features for each absent slide. Two slides cannot share one."""
    if not is_imported(settings.encoder) and not settings.features:
        return list(cases)
    owners: dict[Path, Case] = {}
    named = []
    for case in cases:
        with suppress(SlideError):  # it fails with its slide
            file = files_of(case, settings.features or ())[0]
            if (other := owners.setdefault(file.resolve(), case)).slide != case.slide:
                raise InputError(
                    f"{other.slide} and {case.slide} would both get the features {file}. "
                    "Name each slide's own file in the column features."
                )
            case = case if has_slide(case) else replace(case, features=file)
        named.append(case)
    return named


def _common_kinds(settings: Settings, cases: Sequence[Case], progress: Progress) -> list[Kind]:
    """Return the kind at each scale. A file that cannot be read is left to fail with its slide."""
    read: list[tuple[Case, list[FeatureFile]]] = []
    problems = []
    for case, _ in progress.parts("Checking features", cases):
        try:
            files = read_files(case, settings.features or (), settings.patch_side)
            read.append((case, [replace(each, corners=None, whole=None) for each in files]))
        except SlideError as error:
            problems.append(str(error))
    if not read:
        raise InputError(listed("No slide's features can be used:", problems))
    kinds = []
    for alike in zip(*(files for _, files in read), strict=True):
        usual = _usual_kind(alike)
        kinds.append(usual if usual.scale else _measured(usual, read[0][0], alike[0]))
    if len(kinds_in(name_of(kinds))) < len(kinds) or len({kind.width for kind in kinds}) > 1:
        raise InputError(
            "Several folders of features must have as many features, at different magnifications. "
            f"These have {'; '.join(map(str, kinds))}."
        )
    return kinds


def _usual_kind(files: Sequence[FeatureFile]) -> Kind:
    """Return the commonest kind, as fully as any file states it, or refuse the files of other kinds."""
    counts = Counter(each.kind for each in files)
    commonest = counts.most_common(1)[0][0]
    usual = max(filter(commonest.fits, counts), key=lambda kind: (bool(kind.pixels), counts[kind]))
    if odd := [f"{each.path}: {each.kind}" for each in files if not each.kind.fits(usual)]:
        raise InputError(listed(f"These files' features are not like the rest ({usual}):", odd))
    return usual


def _measured(kind: Kind, case: Case, file: FeatureFile) -> Kind:
    """CLAM does not state a scale, but a slide's µm/px gives it."""
    with suppress(SlideError):
        mpp = case.mpp or (case.open_slide().mpp if has_slide(case) else None)
        if mpp and kind.pixels and file.side:
            return replace(kind, scale=round(file.side * mpp / kind.pixels, 3))
    return kind
