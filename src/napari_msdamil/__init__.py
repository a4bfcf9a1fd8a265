"""Whole-slide classification from one diagnosis per slide. For research, not diagnosis.

The public names are listed in __init__.pyi. They load on first use, so this imports neither Qt nor torch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
