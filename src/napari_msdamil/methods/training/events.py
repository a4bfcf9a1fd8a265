"""What training reports as it goes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Epoch:
    """One point of a learning curve. `run` names the curve, such as "fold 2, stage 1 at 0.5 µm/px"."""

    run: str
    epoch: int
    epochs: int
    loss: float
    validation_loss: float | None
