"""What tifffile only logs. It counts while we decode, and not while we parse and check the file ourselves."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Filter = Callable[[logging.LogRecord], bool]
_filter: ContextVar[Filter] = ContextVar("filter", default=lambda record: True)
logging.getLogger("tifffile").addFilter(lambda record: _filter.get()(record))


@contextmanager
def logs(treatment: Filter) -> Iterator[None]:
    token = _filter.set(treatment)
    try:
        yield
    finally:
        _filter.reset(token)


def ignored(record: logging.LogRecord) -> bool:
    return False


def raised(record: logging.LogRecord) -> bool:
    """Newer releases pad a tile that is cut short, and log an error."""
    if record.levelno >= logging.ERROR:
        raise ValueError(record.getMessage())
    return False
