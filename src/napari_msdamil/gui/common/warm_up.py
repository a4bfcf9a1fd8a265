"""What napari and dask set up at the first slide, for about a second, done in a thread beforehand."""

import threading
from importlib import import_module

import pint


def _prepare() -> None:
    import_module("dask.array").zeros(1).compute()
    import_module("scipy.ndimage")
    # pint's own lazy registry is unusable while another thread fills it, so a whole one takes its place.
    units: pint.UnitRegistry = pint.UnitRegistry(on_redefinition="raise")
    if isinstance(pint.get_application_registry().get(), pint.LazyRegistry):
        pint.set_application_registry(units)


_THREAD = threading.Thread(target=_prepare, name="msdamil warm-up")


def warm_up() -> None:
    if _THREAD.ident is None:
        import_module("dask.array")  # not in the thread: SciPy fails if it sees this half imported
        _THREAD.start()


def finish_warming_up() -> None:
    """Wait, so that two threads do not import the same packages."""
    if _THREAD.is_alive():
        _THREAD.join()
