"""From format 1, which knew a slide by samples of its files' bytes.

Each step writes the new before it touches the old, and can be repeated after a kill.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.errors import InputError, SlideError
from napari_msdamil.core.progress import Progress
from napari_msdamil.slides.corrections import own_correction
from napari_msdamil.slides.identity import is_former
from napari_msdamil.slides.slide import Slide, open_slide
from napari_msdamil.storage.cases.journal import Fields
from napari_msdamil.storage.layout import ALIGNMENTS
from napari_msdamil.storage.results.result import change_fingerprint


def migrate(
    folder: Path,
    cases: Sequence[Case],
    elsewhere: Sequence[Path],
    results_of: Callable[[Case], list[Path]],
    progress: Progress,
) -> dict[str, Fields]:
    """Return, by key, the present fingerprints of the cases that have former ones.

    A slide is sought at its own place, and then among the slides `elsewhere`.
    """
    waiting: dict[str, list[Case]] = {}
    for case in cases:
        if is_former(case.fingerprint):
            waiting.setdefault(case.fingerprint, []).append(case)
    own = [case.slide for alike in waiting.values() for case in alike]
    places = list(filter(Path.exists, dict.fromkeys([*own, *elsewhere]))) if waiting else []
    found = {}
    for place, _ in progress.parts("Updating the folder", places) if places else ():
        with suppress(SlideError):
            slide = open_slide(place)
            alike = waiting.get(slide.former_fingerprint, [])
            if known := _likeliest(alike, slide.path):
                alike[:] = [each for each in alike if each is not known]
                own_correction(slide.decoder.identity)
                _identify_anew(folder, known.fingerprint, slide, results_of(known))
                found[known.key] = {"fingerprint": slide.fingerprint, "former": known.fingerprint}
    return found


def _likeliest(alike: Sequence[Case], place: Path) -> Case | None:
    """Different slides could share a former fingerprint, so the place or else the name decides among them."""
    here = [case for case in alike if case.slide == place]
    lost = [case for case in alike if not case.slide.exists()]
    named = [case for case in lost if case.slide.name == place.name]
    return next(iter(here or named or lost), None)


def _identify_anew(folder: Path, former: str, slide: Slide, results: Sequence[Path]) -> None:
    """Put a slide's results and alignments under its fingerprint, in place of its former one."""
    from napari_msdamil.storage.results.alignment import copy_alignments  # slow to import

    if (shared := folder / ALIGNMENTS / former).is_dir():
        copy_alignments(shared, shared.with_name(slide.fingerprint), slide)
    for result in results:
        with suppress(InputError):  # what is damaged or newer stays as it is, and is reported when it is read
            copy_alignments(result, result, slide)
        with suppress(InputError):
            change_fingerprint(result, former, slide.fingerprint)
