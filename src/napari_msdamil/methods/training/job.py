"""What one network is trained on, and what comes of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from napari_msdamil.methods.learning import Learning
from napari_msdamil.methods.networks.network import Network
from napari_msdamil.methods.training.bags import Example


@dataclass(frozen=True)
class TrainingJob:
    """`name` also seeds the training, and `checkpoints` is a folder."""

    name: str
    learning: Learning
    train: Sequence[Example]
    validation: Sequence[Example]
    checkpoints: Path | None = None


@dataclass(frozen=True)
class Trained:
    """A fold's networks, and their accuracy and loss on slides that were left out of the fit.

    `unseen` has the probabilities of each training and validation slide from fits without it, or NaN.
    """

    networks: Sequence[Network]
    accuracy: float = 0.0
    loss: float = 0.0
    unseen: np.ndarray | None = None
