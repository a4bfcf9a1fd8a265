"""`Case`: one row of a cohort."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from napari_msdamil.core.errors import SlideError
from napari_msdamil.core.keys import digest
from napari_msdamil.slides.identity import LENGTH
from napari_msdamil.slides.slide import Slide, open_slide


class OtherImage(SlideError):
    """A case's file now holds another image than the case's own."""


@dataclass(frozen=True)
class Case:
    """A slide and what is known of it. `name` is the slide as the user wrote it, for output tables.

    `corrected` says that the label was changed in review from the `original`, and `guessed` that it is a
    subfolder's name.
    `event` says whether a survival time ended in the event, and `split` is the user's own fold.
    With `features`, the slide's file need not exist.
    `columns` has every cell of the case's rows by header, and `roles` the header that a field was taken from.
    A study or a folder of results gives its cases a lasting `key`, their images' `fingerprint`, and the
    folder of its tissue `corrections`. `as_read` has the fields as it gave them, so that it can tell later
    which ones the caller has changed.
    """

    slide: Path
    label: str | None = None
    patient: str | None = None
    site: str | None = None
    mpp: float | None = None
    roi: Path | None = None
    mask: Path | None = None
    ihc: Mapping[str, Path] = field(default_factory=dict)
    name: str = ""
    corrected: bool = False
    guessed: bool = False
    event: bool | None = None
    split: str | None = None
    features: Path | None = None
    columns: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)
    roles: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)
    original: str | None = field(default=None, compare=False, repr=False)
    key: str = field(default="", compare=False, repr=False)
    fingerprint: str = field(default="", compare=False, repr=False)
    corrections: Path | None = field(default=None, compare=False, repr=False)
    as_read: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", self.name or str(self.slide))
        if not isinstance(self.slide, Path):
            object.__setattr__(self, "slide", Path(self.slide))

    @property
    def identity(self) -> str:
        """What a model remembers of a study's case, whichever of its files it was given. It names nobody."""
        return self.fingerprint or (self.key and digest("case", self.key))

    def open_slide(self) -> Slide:
        """Open the slide at the case's µm/px, and with its corrected tissue."""
        slide = open_slide(self.slide, self.mpp, corrections=self.corrections)
        is_recorded = len(self.fingerprint) == LENGTH and self.slide == self.as_read.get("slide")
        if is_recorded and slide.fingerprint != self.fingerprint:
            raise OtherImage(
                f"{self.slide} now holds another image than the one that was added. "
                "Locate the slide, or add this file as a new case."
            )
        return slide
