"""`Case`: one row of a cohort."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Case:
    """A slide and what is known of it. `name` is the slide as the user wrote it, for output tables.

    `corrected` says that the label was changed in review.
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

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", self.name or str(self.slide))
        object.__setattr__(self, "slide", Path(self.slide))
