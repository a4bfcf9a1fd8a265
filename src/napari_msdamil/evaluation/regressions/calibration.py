"""Whether a model's answers can be taken at face value on new patients."""

from typing import Any

import numpy as np

from napari_msdamil.evaluation.endpoints.base import Endpoint
from napari_msdamil.evaluation.metrics.patients import Patients


def calibration(endpoint: Endpoint, patients: Patients) -> list[dict[str, Any]]:
    """Return, for each class or for the one number, the `slope` of the outcome on the model's score.

    Beside it stand the mean `predicted` and `observed` values, where the model predicts one.
    """
    rows: list[dict[str, Any]] = []
    for each in endpoint.questions(patients) if patients.count else ():
        slope = each.outcome.fit(each.score[:, None]).figure(0) if each.outcome.events else None
        rows.append({"of": each.name, "slope": slope})
        if each.predicted is not None:
            observed = float(np.mean(each.outcome.values))
            rows[-1] |= {"predicted": float(each.predicted.mean()), "observed": observed}
    return rows
