"""Whole-slide classification from one diagnosis per slide. For research, not diagnosis.

Names load on first use, so importing the package loads neither Qt nor torch.
"""

from importlib import import_module
from typing import Any

_MODULES = {
    "AlignmentError": "ihc.registration.align",
    "Case": "cohort.case",
    "InputError": "core.errors",
    "Map": "core.maps",
    "Progress": "core.progress",
    "Result": "storage.results.result",
    "Settings": "methods.settings",
    "apply_reviews": "workflows.review.corrections",
    "compare": "workflows.compare.pair",
    "correct_tissue": "workflows.tissue",
    "embed": "workflows.embed",
    "evaluate": "workflows.evaluate.evaluation",
    "export": "workflows.export",
    "load_model": "storage.models.model",
    "load_result": "storage.results.result",
    "load_segmenter": "segmentation.segmenter",
    "open_slide": "slides.slide",
    "predict": "workflows.predict.slide",
    "predict_many": "workflows.predict.many",
    "predict_region": "workflows.predict.region",
    "read_cohort": "cohort.table",
    "read_mask": "segmentation.imported",
    "read_regions": "tissues.regions",
    "refine": "workflows.segment.strokes",
    "regions_map": "tissues.regions",
    "register": "workflows.compare.pair",
    "reset_tissue": "workflows.tissue",
    "retrain": "workflows.review.corrections",
    "segment": "workflows.segment.slide",
    "tissue": "workflows.tissue",
    "train": "workflows.train.model",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
