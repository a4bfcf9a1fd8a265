"""What the yardstick compares. Each takes a fold's slides, and returns a way to score a slide.

The peers see the patches of all scales as one bag, standardised, and weigh the classes alike.
"""

import copy
from functools import partial

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import napari_msdamil as msd
from napari_msdamil.methods.heads.choice import fit_heads
from napari_msdamil.methods.learning import ClassLearning
from napari_msdamil.methods.training.bags import spread_bag
from napari_msdamil.methods.training.job import TrainingJob

EPOCHS = 10
RATE = 5e-4


def ours(train, validation, settings):
    learning = ClassLearning(len({each.target for each in train}))
    heads = fit_heads(TrainingJob("fold", learning, train, validation), settings, msd.Progress()).networks

    def score(example):
        bag = spread_bag(example, 0, settings.regions)
        return np.mean([head.score(bag).probabilities() for head in heads], axis=0)

    return score


def patches(example):
    return np.concatenate([each[np.arange(len(each))] for each in example.variants[0]], dtype=np.float32)


def probe(train, validation, settings):
    """Logistic regression on the mean features, with scikit-learn's penalty."""
    slides = [*train, *validation]
    model = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced", max_iter=500))
    model.fit([patches(each).mean(axis=0) for each in slides], [each.target for each in slides])
    return lambda example: model.predict_proba(patches(example).mean(axis=0)[None])[0]


def torchmil(name, options, train, validation, settings):
    """Its models have one output, so with more than two classes each gets its own."""
    from torchmil import models

    scaler = StandardScaler().fit(np.concatenate([patches(each) for each in train]))
    classes = sorted({each.target for each in train})

    def bag(example):
        return torch.from_numpy(scaler.transform(patches(example)))[None]

    torch.manual_seed(settings.seed)
    networks = [
        fitted(
            getattr(models, name)(in_shape=(scaler.n_features_in_,), **options),
            *([(bag(each), each.target == target) for each in part] for part in (train, validation)),
        )
        for target in classes[len(classes) == 2 :]
    ]

    @torch.no_grad()
    def score(example):
        p = np.array([float(network(bag(example)).sigmoid()) for network in networks])
        return np.append(1 - p, p) if len(p) == 1 else p / p.sum()

    return score


def fitted(network, train, validation):
    """Adam, one slide a step. The epoch with the lowest validation loss is kept."""
    if hasattr(network, "inst_loss_fn"):
        network.inst_loss_fn.thresh = np.inf  # torchmil 1.0.2's shortcut for wide margins mixes up its shapes
    share = np.mean([label for _, label in train])
    weights = {True: 0.5 / share, False: 0.5 / (1 - share)}
    optimiser = torch.optim.Adam(network.parameters(), RATE, weight_decay=1e-4, fused=True)
    epochs = []
    for _ in range(max(EPOCHS, 400 // len(train))):
        network.train()
        for bag, label in (train[index] for index in torch.randperm(len(train))):
            optimiser.zero_grad()
            (
                weights[label] * sum(network.compute_loss(torch.tensor([float(label)]), bag)[1].values())
            ).backward()
            optimiser.step()
        network.eval()
        with torch.no_grad():
            losses = [weights[y] * np.logaddexp(0, (1 - 2 * y) * float(network(x))) for x, y in validation]
        epochs.append((sum(losses), copy.deepcopy(network)))
    return min(epochs, key=lambda epoch: epoch[0])[1]


HEADS = {
    "ours": ours,
    "probe": probe,
    "ABMIL": partial(torchmil, "ABMIL", {}),
    "CLAM-SB": partial(torchmil, "CLAM_SB", {"k_sample": 4}),
    "TransMIL": partial(torchmil, "TransMIL", {"att_dim": 64, "n_landmarks": 8}),
}
