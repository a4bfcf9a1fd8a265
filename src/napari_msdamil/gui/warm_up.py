"""What napari and dask set up at the first slide, for about a second, done in a thread beforehand."""

import threading
from functools import cache

import pint


@cache
def warm_up() -> None:
    threading.Thread(target=_prepare, name="msdamil warm-up").start()


def _prepare() -> None:
    import dask.array as da

    da.zeros(1).compute()
    # pint's own lazy registry is unusable while another thread fills it, so a whole one takes its place.
    units = pint.UnitRegistry(on_redefinition="raise")
    if isinstance(pint.get_application_registry().get(), pint.LazyRegistry):
        pint.set_application_registry(units)
