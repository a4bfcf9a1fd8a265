"""Whole-slide classification from one diagnosis per slide. For research, not diagnosis.

Names load on first use, so importing the package loads neither Qt nor torch.
"""

from importlib import import_module
from typing import Any

_MODULES = {
    "AlignmentError": "ihc.registration",
    "Case": "cohort.case",
    "InputError": "core.errors",
    "Map": "core.maps",
    "Progress": "core.progress",
    "Result": "storage.result",
    "Settings": "methods.settings",
    "apply_reviews": "workflows.review",
    "compare": "workflows.compare",
    "correct_tissue": "workflows.tissue",
    "embed": "workflows.embed",
    "evaluate": "workflows.evaluate",
    "export": "workflows.export",
    "load_model": "storage.model",
    "load_result": "storage.result",
    "load_segmenter": "segmentation.segmenter",
    "open_slide": "slides.slide",
    "predict": "workflows.predict",
    "predict_many": "workflows.predict_many",
    "predict_region": "workflows.region",
    "read_cohort": "cohort.table",
    "read_mask": "segmentation.imported",
    "read_regions": "slides.regions",
    "refine": "workflows.segment_strokes",
    "regions_map": "slides.regions",
    "register": "workflows.compare",
    "reset_tissue": "workflows.tissue",
    "retrain": "workflows.review",
    "segment": "workflows.segment",
    "tissue": "workflows.tissue",
    "train": "workflows.train",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
