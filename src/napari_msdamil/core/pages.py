"""HTML pages from the package's templates."""

from base64 import b64encode
from typing import Any

import numpy as np
from imagecodecs import jpeg_encode
from jinja2 import Environment, PackageLoader, StrictUndefined


def page(template: str, **values: Any) -> str:
    """Fill a template, which is named from the package's folder. All text in it is escaped."""
    environment = Environment(
        loader=PackageLoader("napari_msdamil", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.filters |= {"base64": lambda data: b64encode(data).decode(), "jpeg": as_jpeg}
    return environment.get_template(template).render(**values)


def as_jpeg(pixels: np.ndarray) -> bytes:
    return bytes(jpeg_encode(np.ascontiguousarray(pixels), level=85))
