"""`Case`: one row of a cohort."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from napari_msdamil.slides.slide import Slide, open_slide


@dataclass(frozen=True)
class Case:
    """A slide and what is known of it. `name` is the slide as the user wrote it, for output tables.

    `corrected` says that the label was changed in review from the `original`, and `guessed` that it is a
    subfolder's name.
    `event` says whether a survival time ended in the event, and `split` is the user's own fold.
    With `features`, the slide's file need not exist.
    `columns` has every cell of the case's rows by header, and `roles` the header that a field was taken from.
    A study or a folder of results gives its cases a lasting `key`, their slides' `fingerprint`, and the
    folder of its tissue `corrections`.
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

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", self.name or str(self.slide))
        object.__setattr__(self, "slide", Path(self.slide))

    def open_slide(self) -> Slide:
        """Open the slide at the case's µm/px, and with its corrected tissue."""
        return open_slide(self.slide, self.mpp, corrections=self.corrections)
