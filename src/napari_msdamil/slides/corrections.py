"""Tissue masks that the user has corrected. They are the user's own work, so they are not in the cache."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from napari_msdamil.core.errors import SlideError
from napari_msdamil.core.files import atomic_file, data_folder, delete, write_file
from napari_msdamil.slides.identity import FORMER_LENGTH, Identity


@dataclass(frozen=True)
class Correction:
    """The place of one slide's corrected tissue, in a study, a folder of results or `own_corrections`."""

    folder: Path
    fingerprint: str

    @property
    def path(self) -> Path:
        return self.folder / f"{self.fingerprint}.png"

    @property
    def exists(self) -> bool:
        return self.path.is_file()

    @property
    def time(self) -> float:
        """When the tissue was last corrected or reset; 0 if it never was."""
        return next((each.stat().st_mtime for each in (self.path, self._reset_mark) if each.exists()), 0.0)

    def content(self) -> bytes:
        return self.path.read_bytes() if self.exists else b""

    def key(self) -> str:
        """Return a hash of the corrected mask, or "" if there is none."""
        return hashlib.sha256(self.content()).hexdigest() if self.exists else ""

    def load(self, shape: tuple[int, ...]) -> np.ndarray | None:
        """Return the corrected mask in `shape`. It is stretched if the slide's µm/px has changed since."""
        if not self.exists:
            return None
        values = cv2.imdecode(np.frombuffer(self.content() or b"\0", np.uint8), cv2.IMREAD_GRAYSCALE)
        if values is None:
            raise SlideError(f"{self.path}: this corrected tissue mask is damaged. Reset the slide's tissue.")
        return cv2.resize(values, shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT) > 0

    def save(self, values: np.ndarray) -> None:
        self.write(as_png(values))

    def write(self, content: bytes) -> None:
        write_file(self.path, content)

    def reset(self) -> None:
        """Delete the correction, and leave a mark, so that a folder with a copy of it learns of that."""
        write_file(self._reset_mark, b"")
        delete(self.path)

    @property
    def _reset_mark(self) -> Path:
        return self.path.with_suffix(".reset")


def own_corrections() -> Path:
    """Where the corrections of slides outside any study go."""
    return data_folder() / "tissue"


def own_correction(identity: Identity) -> Correction:
    """Return a slide's place there. A correction of format 1 is copied to it, with its date."""
    correction = Correction(folder := own_corrections(), identity.fingerprint)
    if correction.time or not any(folder.glob("?" * FORMER_LENGTH + ".png")):
        return correction
    if not (former := Correction(folder, identity.former_fingerprint)).exists:
        return correction
    with suppress(OSError), atomic_file(correction.path) as temporary:
        temporary.write_bytes(former.content())
        os.utime(temporary, (former.time, former.time))
    return correction if correction.exists else former


def as_png(mask: np.ndarray) -> bytes:
    """Return a file that is white where the mask is not 0."""
    return cv2.imencode(".png", (mask != 0).view(np.uint8), [cv2.IMWRITE_PNG_BILEVEL, 1])[1].tobytes()
