"""What a model predicts. A task owns its targets, loss, strata, metrics and wording."""

from napari_msdamil.methods.tasks.base import Task
from napari_msdamil.methods.tasks.classification import Classification

TASKS: dict[str, type[Task]] = {each.name: each for each in (Classification,)}
