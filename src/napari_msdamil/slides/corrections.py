"""Tissue masks that the user has corrected. They are the user's own work, so they are not in the cache."""

import hashlib
from pathlib import Path

import cv2
import numpy as np

from napari_msdamil.core.errors import SlideError
from napari_msdamil.core.files import atomic_file, data_folder


def correction_path(fingerprint: str) -> Path:
    return data_folder() / "tissue" / f"{fingerprint}.png"


def is_corrected(fingerprint: str) -> bool:
    return correction_path(fingerprint).is_file()


def correction_key(fingerprint: str) -> str:
    """Return a hash of the slide's corrected mask, or "" if it has none."""
    path = correction_path(fingerprint)
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else ""


def load_correction(fingerprint: str, shape: tuple[int, ...]) -> np.ndarray | None:
    """Return the corrected mask in `shape`. It is stretched if the slide's µm/px has changed since."""
    if not (path := correction_path(fingerprint)).is_file():
        return None
    values = cv2.imdecode(np.frombuffer(path.read_bytes() or b"\0", np.uint8), cv2.IMREAD_GRAYSCALE)
    if values is None:
        raise SlideError(f"{path}: this corrected tissue mask is damaged. Reset the slide's tissue.")
    return cv2.resize(values, shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT) > 0


def save_correction(fingerprint: str, values: np.ndarray) -> None:
    with atomic_file(correction_path(fingerprint)) as draft:
        draft.write_bytes(as_png(values))


def as_png(mask: np.ndarray) -> bytes:
    """Return a file that is white where the mask is not 0."""
    return cv2.imencode(".png", (mask != 0).view(np.uint8), [cv2.IMWRITE_PNG_BILEVEL, 1])[1].tobytes()
