"""Deciding, once for a cohort, that its features are imported and of which kind they are."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import InputError, SlideError, listed
from napari_msdamil.core.progress import Note, Progress
from napari_msdamil.encoding.imported.files import FeatureFile
from napari_msdamil.encoding.imported.folders import SUFFIXES, names_features
from napari_msdamil.encoding.imported.kinds import Kind, is_imported, kinds_in, name_of
from napari_msdamil.encoding.imported.slides import has_slide, read_files
from napari_msdamil.methods.settings import Settings
from napari_msdamil.slides.slide import open_slide

NEED_PIXELS = ("encoder", "finetune", "stage", "normalise", "augment")


def with_imported(settings: Settings, cases: Sequence[Case], progress: Progress) -> Settings:
    """Return the settings with the cohort's features in place of an encoder, if it has any."""
    if is_imported(settings.encoder):
        return settings
    if not settings.features and not any(map(names_features, cases)):
        if unfound := [case.name for case in cases if case.name.lower().endswith(SUFFIXES)]:
            advice = "To use the features, give their folder as --features."
            progress.emit(Note(f"{unfound[0]} was not found, so the slides are encoded anew. {advice}"))
        return settings
    asked = [name for name in NEED_PIXELS if (value := getattr(settings, name)) or (value, name) == (0, "stage")]
    asked += ["preset paper"] * (settings.preset == "paper")
    if asked and (settings.features or not (settings.encoder or settings.trains_encoder)):
        raise InputError(f"Imported features are already computed, so {asked[0]} cannot be used with them.")
    if asked:
        progress.emit(Note(f"The cohort's features are not used: {asked[0]} encodes the slides anew."))
        return settings
    name = name_of(_common_kinds(settings, cases, progress))
    known = tuple(kinds_in(name))
    if unknown := set(settings.scales or ()) - set(known):
        raise InputError(f"The folders are the scales, and none is at {min(unknown):g} µm/px ({name}).")
    return replace(settings, encoder=name, scales=settings.scales or known, normalise=False, augment=0)


def _common_kinds(settings: Settings, cases: Sequence[Case], progress: Progress) -> list[Kind]:
    """Return the kind at each scale. A file that cannot be read is left to fail with its slide."""
    read: list[tuple[Case, list[FeatureFile]]] = []
    problems = []
    for case, _ in progress.parts("Checking features", cases):
        try:
            files = read_files(case, settings.features or (), settings.patch_side)
            read.append((case, [replace(each, corners=None) for each in files]))
        except SlideError as error:
            problems.append(str(error))
    if not read:
        raise InputError(listed("No slide's features can be used:", problems))
    kinds = []
    for files in zip(*(files for _, files in read), strict=True):
        counts = Counter(each.kind for each in files)
        usual = counts.most_common(1)[0][0]
        usual = max((kind for kind in counts if kind.fits(usual)), key=lambda kind: (bool(kind.pixels), counts[kind]))
        if odd := [f"{each.path}: {each.kind}" for each in files if not each.kind.fits(usual)]:
            raise InputError(listed(f"These files' features are not like the rest ({usual}):", odd))
        kinds.append(usual if usual.scale else _measured(usual, [case for case, _ in read], files))
    if len(kinds_in(name_of(kinds))) < len(kinds) or len({kind.width for kind in kinds}) > 1:
        raise InputError(
            "Several folders of features must have as many features, at different magnifications. "
            f"These have {'; '.join(map(str, kinds))}."
        )
    return kinds


def _measured(kind: Kind, cases: Sequence[Case], files: Sequence[FeatureFile]) -> Kind:
    """CLAM does not state a scale, but the first slide's µm/px gives it."""
    with suppress(SlideError):
        mpp = cases[0].mpp or (open_slide(cases[0].slide).mpp if has_slide(cases[0]) else None)
        if mpp and kind.pixels and files[0].side:
            return replace(kind, scale=round(files[0].side * mpp / kind.pixels, 3))
    return kind
