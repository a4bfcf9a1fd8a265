"""The format version of stored models and results."""

from napari_msdamil.core.errors import NewerFormat
from napari_msdamil.core.files import PathLike

FORMAT = 1


def check_format(found: object, path: PathLike) -> None:
    if found != FORMAT:
        raise NewerFormat(
            f"{path} has format version {found}, and this release reads version {FORMAT}. "
            "Upgrade napari-msdamil to open it."
        )
