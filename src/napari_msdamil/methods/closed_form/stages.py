"""Both stages of preset fast, with the inner folds from which stage 2 gets evidence that it can trust."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from napari_msdamil.core.keys import digest
from napari_msdamil.core.progress import Progress
from napari_msdamil.methods.calibration import patient_weights, recalibration
from napari_msdamil.methods.closed_form.blend import Evidence, fit_attention
from napari_msdamil.methods.closed_form.ridge import (
    Moments,
    domain_differences,
    features_of,
    fit_ridge,
    moments_of,
)
from napari_msdamil.methods.networks.linear import EvidenceAttention, Probe
from napari_msdamil.methods.networks.network import Network
from napari_msdamil.methods.networks.seeding import seeded
from napari_msdamil.methods.pooling.attention import Attention
from napari_msdamil.methods.pooling.base import Pooling, log_softmax
from napari_msdamil.methods.pooling.readout import attention_weights
from napari_msdamil.methods.settings import Resolved
from napari_msdamil.methods.training.bags import Bag, spread_bag
from napari_msdamil.methods.training.events import Epoch
from napari_msdamil.methods.training.job import Job, Trained

PARTS = 4
STIFFNESS = (0.4, 0.1)
"""A stiff ridge holds best at other hospitals, so the next is tried only while loosening pays."""
LEAST_GAIN = 2.0
"""A looser ridge or a later round must lower the cost, a log-likelihood, by this much."""

Ridges = list[tuple[np.ndarray, np.ndarray]]
"""For each scale the weights, (parts, features, outputs), and biases of the ridge without each inner part."""


def train_closed_form(job: Job, settings: Resolved, pooling: Pooling, progress: Progress) -> Trained:
    """Return the network of the α that does best. Training and validation patients all take turns."""
    examples = [*job.train, *job.validation]
    bags = [spread_bag(each, v, settings.regions) for each in examples for v in range(len(each.variants))]
    progress.start(job.name, 1 + len(settings.alpha))
    moments = [moments_of(bags, scale, progress) for scale in range(len(bags[0].rows))]
    progress.advance()
    trials = []
    for alpha in settings.alpha:
        name = job.name if len(settings.alpha) == 1 else f"{job.name}, α {alpha:g}"
        trials.append(
            _Rounds(replace(job, name=name), settings, pooling, alpha, bags, moments, progress).run()
        )
        progress.advance()
    return min(trials, key=lambda trial: trial.loss)


@dataclass(frozen=True, eq=False)
class _Fit:
    stiffness: float
    ridges: Ridges
    evidence: Evidence
    predictor: EvidenceAttention
    cost: float


@dataclass(frozen=True, eq=False)
class _Rounds:
    """The first round fits the ridges to the bags' means, and each further one to what was attended to."""

    job: Job
    settings: Resolved
    pooling: Pooling
    alpha: float
    bags: Sequence[Bag]
    moments: Sequence[Moments]
    progress: Progress

    @cached_property
    def targets(self) -> np.ndarray:
        return np.array([bag.example.target for bag in self.bags])

    @cached_property
    def patients(self) -> np.ndarray:
        """Each bag's patient, as an index in an order that only the seed decides."""
        names = [digest(self.settings.seed, bag.example.patient or bag.example.domain) for bag in self.bags]
        return np.unique(names, return_inverse=True)[1]

    @cached_property
    def parts(self) -> np.ndarray:
        """Each bag's inner part. Patients are dealt out in the order of their targets."""
        first = np.unique(self.patients, return_index=True)[1]
        order = np.lexsort(self.job.task.codes(self.targets)[first].T)
        return (np.argsort(order) % PARTS)[self.patients]

    def run(self) -> Trained:
        means = [np.broadcast_to(each.means, (PARTS, *each.means.shape)) for each in self.moments]
        best = self._fit(means, STIFFNESS[0])
        for stiffness in STIFFNESS[1:]:
            if (trial := self._fit(means, stiffness)).cost > best.cost - LEAST_GAIN:
                break
            best = trial
        rounds = self.settings.epochs if self.pooling.attends else 1
        trial = best
        for number in range(1, rounds + 1):
            if number > 1:  # a faint focus can take several rounds to stand out, so none ends them
                attended = [self._attended(trial, scale) for scale in range(len(means))]
                trial = self._fit(attended, best.stiffness)
            if trial.cost < best.cost - LEAST_GAIN:
                best = trial
            loss = trial.cost / trial.evidence.weights.sum()
            self.progress.emit(Epoch(self.job.name, number, rounds, loss, None))
        return self._trained(best)

    def _fit(self, pooled: Sequence[np.ndarray], stiffness: float) -> _Fit:
        """Run both stages on each scale's `pooled` features, (parts, bags, features)."""
        ridges = [self._ridges(*each, stiffness) for each in zip(self.moments, pooled, strict=True)]
        evidence = self._evidence(ridges)
        return _Fit(
            stiffness, ridges, evidence, *fit_attention(evidence, self.job.task, attends=self.pooling.attends)
        )

    def _ridges(
        self, moments: Moments, pooled: np.ndarray, stiffness: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Stage 1 at one scale. Where the other parts lack a class, the ridge has to see its own part too."""
        task = self.job.task
        domains = np.array([f"{bag.example.domain} {bag.variant}" for bag in self.bags])
        fitted = []
        for part in range(PARTS):
            self.progress.advance(0)
            rows = self.parts != part
            if not task.can_learn(self.targets[rows]):
                rows[:] = True
            codes = task.codes(self.targets[rows])
            weights = patient_weights(task, self.targets[rows], self.patients[rows])
            weights /= weights.sum()
            differences = domain_differences(moments.means[rows], codes, weights, domains[rows])
            adversary = np.sqrt(self.alpha) * differences
            fitted.append(fit_ridge(moments, pooled[part][rows], codes, weights, adversary, stiffness))
        solutions, biases = zip(*fitted, strict=True)
        return np.array(solutions, np.float32), np.array(biases, np.float32)

    def _evidence(self, ridges: Ridges) -> Evidence:
        h = []
        for bag, part in zip(self.bags, self.parts, strict=True):
            self.progress.advance(0)
            h += [features_of(bag, scale) @ w[part] + b[part] for scale, (w, b) in enumerate(ridges)]
        return Evidence(
            h=np.concatenate(h),
            shares=np.concatenate([bag.shares(scale) for bag in self.bags for scale in range(len(ridges))]),
            counts=np.array([[len(rows) for rows in bag.rows] for bag in self.bags]),
            targets=self.targets,
            weights=patient_weights(self.job.task, self.targets, self.patients),
        )

    def _attended(self, fit: _Fit, scale: int) -> np.ndarray:
        """Return the bags' features as each part's ridge would pool them, (parts, bags, features)."""
        solutions, biases = fit.ridges[scale]
        attended = []
        for bag in self.bags:
            self.progress.advance(0)
            features = features_of(bag, scale)
            h = features @ np.concatenate(solutions, axis=1) + biases.ravel()
            logits = fit.predictor.logits(torch.from_numpy(h).view(-1, biases.shape[1])).view(-1, PARTS)
            attended.append(attention_weights(logits.numpy(), bag.shares(scale)[:, None]).T @ features)
        share = float(fit.predictor.mix[-1])
        return share * np.stack(attended, axis=1) + (1 - share) * self.moments[scale].means

    def _trained(self, fit: _Fit) -> Trained:
        """The network has the mean of the parts' ridges, whose evidence stage 2 was calibrated on."""
        task = self.job.task
        probes = [_probe(solutions.mean(axis=0), biases.mean(axis=0)) for solutions, biases in fit.ridges]
        network = Network(probes, fit.predictor).eval()
        logits = self._logits(fit)
        if not isinstance(self.pooling, Attention):  # stage 2 has calibrated the mean, and not this pooling
            fitted = recalibration(task, logits, self.targets, fit.evidence.weights)
            network.recalibrate(fitted.gains[0], fitted.bias)
            logits = fitted.gains[0] * logits + fitted.bias
        readout = fit.predictor.readout
        plain = [
            readout.bounded(each) for each, bag in zip(logits, self.bags, strict=True) if not bag.variant
        ]
        unseen = np.exp(log_softmax(np.array(plain)))
        return Trained(network, self.alpha, *task.validate(logits, self.targets), unseen)

    def _logits(self, fit: _Fit) -> np.ndarray:
        """Return each bag's logits, pooled as a new slide's are."""
        ends = np.cumsum(fit.evidence.counts)[:-1]
        outputs = np.split(fit.predictor(torch.from_numpy(fit.evidence.h)).numpy(), ends)
        shares = np.split(fit.evidence.shares, ends)
        readout = fit.predictor.readout
        bags = [slice(start, start + len(fit.ridges)) for start in range(0, len(shares), len(fit.ridges))]
        return np.array([self.pooling.read_out(outputs[bag], shares[bag], readout) for bag in bags])


def _probe(solution: np.ndarray, bias: np.ndarray) -> Probe:
    with seeded():
        probe = Probe(*solution.shape)
    probe.load_state_dict({"weight": torch.from_numpy(solution.T), "bias": torch.from_numpy(bias)})
    return probe
