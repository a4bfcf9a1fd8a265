"""The format versions of what is stored."""

from napari_msdamil.core.errors import NewerFormat
from napari_msdamil.core.files import PathLike

FORMAT = 3
"""Of models."""
RESULTS_FORMAT = 3
"""Of studies and results, and all that lies in them."""


def check_format(version: object, path: PathLike, newest: int = FORMAT) -> None:
    if version not in range(1, newest + 1):
        raise NewerFormat(
            f"{path} has format version {version}, and this release reads up to version {newest}. "
            "Upgrade napari-msdamil to open it."
        )
