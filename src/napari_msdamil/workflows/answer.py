"""From the members' outputs on a slide to its result, in training and in predicting."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from napari_msdamil.methods.ensemble import Member
from napari_msdamil.methods.familiarity import Gaussian, Signature, differences
from napari_msdamil.methods.outputs import Outputs
from napari_msdamil.methods.tasks import Task
from napari_msdamil.storage.results.result import Result
from napari_msdamil.workflows.region import scores_from


def answer(blank: Result, task: Task, members: Sequence[Member], outputs: Mapping[str, Outputs]) -> Result:
    """Fill a result in. `outputs` has the views that the slide has."""
    absent = [member.view for member in members if member.view not in outputs]
    notes = [
        *blank.notes,
        *(f"The {view} member is left out, since the slide has none of its tissue." for view in absent),
    ]
    return replace(scores_from(blank, task, outputs), notes=notes)


def flagged(result: Result, gaussians: dict[str, Gaussian], signature: Signature) -> Result:
    """Mark the answer for a slide that is unlike the training slides, and say in what."""
    if not (reasons := differences(gaussians, signature)):
        return result
    note = f"This answer is not reliable: {', and '.join(reasons)}."
    return replace(result, unfamiliar=True, notes=[*result.notes, note])
