from .cohort.case import Case
from .cohort.inputs import read_cohort
from .core.errors import Cancelled, Failure, InputError
from .core.maps import Map
from .core.progress import Progress
from .ihc.registration.align import AlignmentError
from .ihc.registration.warp import Warp
from .methods.pooling import register_pooling
from .methods.pooling.base import Pooling
from .methods.settings import Settings
from .segmentation.imported import read_mask
from .segmentation.segmenter import load_segmenter
from .slides.slide import Slide, open_slide
from .storage.models.model import Model, load_model
from .storage.results.folder import ResultsFolder
from .storage.results.result import Result, load_result
from .storage.study import Study, open_study
from .tissues.regions import read_regions, regions_map
from .workflows.adapt import adapt
from .workflows.compare.nuclei import count_nuclei
from .workflows.compare.pair import compare, register
from .workflows.embed import embed
from .workflows.evaluate.comparison import compare_models
from .workflows.evaluate.evaluation import evaluate
from .workflows.evaluate.validation import validate
from .workflows.export import export
from .workflows.figure import figure
from .workflows.paper import paper
from .workflows.patterns.find import patterns
from .workflows.patterns.report import save_patterns
from .workflows.patterns.scan import features
from .workflows.patterns.similar import similar
from .workflows.plot.plot import plot
from .workflows.predict.explain import explain
from .workflows.predict.many import predict_many
from .workflows.predict.provisional import Provisional
from .workflows.predict.slide import predict
from .workflows.region import predict_region
from .workflows.review.corrections import apply_reviews, retrain
from .workflows.review.readers import compare_readers
from .workflows.segment.labels import adapt_segmenter
from .workflows.segment.many import segment_many
from .workflows.segment.slide import segment
from .workflows.segment.strokes import refine
from .workflows.tissue import correct_tissue, reset_tissue, tissue
from .workflows.train.model import train

__all__ = [
    "AlignmentError",
    "Cancelled",
    "Case",
    "Failure",
    "InputError",
    "Map",
    "Model",
    "Pooling",
    "Progress",
    "Provisional",
    "Result",
    "ResultsFolder",
    "Settings",
    "Slide",
    "Study",
    "Warp",
    "adapt",
    "adapt_segmenter",
    "apply_reviews",
    "compare",
    "compare_models",
    "compare_readers",
    "correct_tissue",
    "count_nuclei",
    "embed",
    "evaluate",
    "explain",
    "export",
    "features",
    "figure",
    "load_model",
    "load_result",
    "load_segmenter",
    "open_slide",
    "open_study",
    "paper",
    "patterns",
    "plot",
    "predict",
    "predict_many",
    "predict_region",
    "read_cohort",
    "read_mask",
    "read_regions",
    "refine",
    "regions_map",
    "register",
    "register_pooling",
    "reset_tissue",
    "retrain",
    "save_patterns",
    "segment",
    "segment_many",
    "similar",
    "tissue",
    "train",
    "validate",
]
