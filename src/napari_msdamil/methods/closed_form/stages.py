"""Both stages of preset fast, with the inner folds from which stage 2 gets evidence that it can trust."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from napari_msdamil.core.keys import digest
from napari_msdamil.core.progress import Progress
from napari_msdamil.methods.calibration import patient_weights, recalibration
from napari_msdamil.methods.closed_form.blend import Evidence, best_attention, calibrate
from napari_msdamil.methods.closed_form.ridge import (
    Moments,
    domain_differences,
    features_of,
    fit_ridge,
    moments_of,
)
from napari_msdamil.methods.closed_form.strangeness import fit_strangeness
from napari_msdamil.methods.networks.linear import EvidenceAttention, Probe
from napari_msdamil.methods.networks.network import Network
from napari_msdamil.methods.pooling.attention import Attention
from napari_msdamil.methods.pooling.base import Pooling, log_softmax
from napari_msdamil.methods.pooling.readout import FIRMNESS, attention_weights
from napari_msdamil.methods.settings import Resolved
from napari_msdamil.methods.tasks.base import Task
from napari_msdamil.methods.training.bags import Bag, spread_bag
from napari_msdamil.methods.training.events import Epoch
from napari_msdamil.methods.training.job import Trained, TrainingJob

PARTS = 4
STIFFNESS = (0.4, 0.1)
"""A stiff ridge holds best at other hospitals, so the next is tried only while loosening pays."""
SEARCH_STIFFNESS = 6.0
"""A looser ridge learns the noise of the few patches that it attended to, and then attends to those again."""
LEAST_GAIN = 2.0
"""What is not preferred must lower the cost, a log-likelihood, by this much."""
MANY_PATCHES = 100
"""On larger slides the last round is preferred: means that part the classes may yet miss a smaller focus."""

Ridges = list[tuple[np.ndarray, np.ndarray]]
"""For each scale the weights, (parts, features, outputs), and biases of the ridge without each inner part."""


def train_closed_form(job: TrainingJob, settings: Resolved, pooling: Pooling, progress: Progress) -> Trained:
    """Return the network of the α that does best. Training and validation patients all take turns."""
    examples = [*job.train, *job.validation]
    bags = [spread_bag(each, v, settings.regions) for each in examples for v in range(len(each.variants))]
    progress.start(job.name, 1 + len(settings.alpha))
    patients = _patients(bags, settings.seed)
    parts = _parts(bags, patients, job.task)
    moments = [moments_of(bags, parts, scale, progress) for scale in range(len(bags[0].rows))]
    progress.advance()
    trials = []
    for alpha in settings.alpha:
        name = job.name if len(settings.alpha) == 1 else f"{job.name}, α {alpha:g}"
        rounds = _Rounds(replace(job, name=name), settings, pooling, alpha, bags, patients, moments, progress)
        trials.append(rounds.run())
        progress.advance()
    return min(trials, key=lambda trial: trial.loss)


def _patients(bags: Sequence[Bag], seed: int) -> np.ndarray:
    """Return each bag's patient, as an index in an order that only the seed decides."""
    names = [digest(seed, bag.example.patient or bag.example.domain) for bag in bags]
    return np.unique(names, return_inverse=True)[1]


def _parts(bags: Sequence[Bag], patients: np.ndarray, task: Task) -> np.ndarray:
    """Return each bag's inner part. Patients are dealt out in the order of their targets."""
    first = np.unique(patients, return_index=True)[1]
    order = np.lexsort(task.codes(np.array([bag.example.target for bag in bags]))[first].T)
    return (np.argsort(order) % PARTS)[patients]


@dataclass(frozen=True, eq=False)
class _Fit:
    ridges: Ridges
    evidence: Evidence
    predictor: EvidenceAttention
    cost: float

    def beats(self, preferred: "_Fit") -> bool:
        return self.cost < preferred.cost - LEAST_GAIN


@dataclass(frozen=True, eq=False)
class _Rounds:
    """The first round fits the ridges to the bags' means, and each further one to what was attended to."""

    job: TrainingJob
    settings: Resolved
    pooling: Pooling
    alpha: float
    bags: Sequence[Bag]
    patients: np.ndarray
    moments: Sequence[Moments]
    progress: Progress

    @cached_property
    def targets(self) -> np.ndarray:
        return np.array([bag.example.target for bag in self.bags])

    def run(self) -> Trained:
        rounds = self.settings.epochs if self.pooling.attends else 1
        pooled = [np.broadcast_to(each.means, (PARTS, *each.means.shape)) for each in self.moments]
        best = trial = self._loosened(self._fit(pooled, STIFFNESS[0]), pooled, STIFFNESS[1:])
        self._report(trial, 1, rounds)
        for number in range(2, rounds + 1):
            pooled = [self._attended(trial, scale) for scale in range(len(pooled))]
            trial = self._fit(pooled, SEARCH_STIFFNESS)
            if number == rounds:
                trial = self._loosened(trial, pooled, STIFFNESS)
            self._report(trial, number, rounds)
        is_large = np.median(best.evidence.sizes) > MANY_PATCHES
        preferred, other = (trial, best) if is_large else (best, trial)
        return self._trained(other if other.beats(preferred) else preferred)

    def _report(self, fit: _Fit, number: int, rounds: int) -> None:
        self.progress.emit(Epoch(self.job.name, number, rounds, fit.cost / fit.evidence.weights.sum(), None))

    def _loosened(self, fit: _Fit, pooled: Sequence[np.ndarray], steps: Sequence[float]) -> _Fit:
        for stiffness in steps:
            if not (trial := self._fit(pooled, stiffness)).beats(fit):
                break
            fit = trial
        return fit

    def _fit(self, pooled: Sequence[np.ndarray], stiffness: float) -> _Fit:
        """Run both stages on each scale's `pooled` features, (parts, bags, features)."""
        ridges = [self._ridges(*each, stiffness) for each in zip(self.moments, pooled, strict=True)]
        evidence = self._evidence(ridges)
        return _Fit(ridges, evidence, *best_attention(evidence, self.job.task, attends=self.pooling.attends))

    def _ridges(
        self, moments: Moments, pooled: np.ndarray, stiffness: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Stage 1 at one scale. Where the other parts lack a class, the ridge has to see its own part too."""
        task = self.job.task
        domains = np.array([f"{bag.example.domain} {bag.variant}" for bag in self.bags])
        fitted = []
        for part in range(PARTS):
            self.progress.advance(0)
            rows = moments.parts != part
            if not task.can_learn(self.targets[rows]):
                rows[:] = True
            codes = task.codes(self.targets[rows])
            weights = patient_weights(task, self.targets[rows], self.patients[rows])
            weights /= weights.sum()
            differences = domain_differences(moments.means[rows], codes, weights, domains[rows])
            adversary = np.sqrt(self.alpha) * differences
            spread = moments.within(rows), moments.variances
            fitted.append(fit_ridge(*spread, pooled[part][rows], codes, weights, adversary, stiffness))
        solutions, biases = zip(*fitted, strict=True)
        return np.array(solutions, np.float32), np.array(biases, np.float32)

    def _evidence(self, ridges: Ridges) -> Evidence:
        h = []
        for bag, part in zip(self.bags, self.moments[0].parts, strict=True):
            self.progress.advance(0)
            h += [_evidence_of(features_of(bag, k), w[part], b[part]) for k, (w, b) in enumerate(ridges)]
        return Evidence(
            h=np.concatenate(h),
            shares=np.concatenate([bag.shares(scale) for bag in self.bags for scale in range(len(ridges))]),
            counts=np.array([[len(rows) for rows in bag.rows] for bag in self.bags]),
            targets=self.targets,
            weights=patient_weights(self.job.task, self.targets, self.patients),
        )

    def _attended(self, fit: _Fit, scale: int) -> np.ndarray:
        """Return the bags' features under each part's gentle attention, (parts, bags, features)."""
        solutions, biases = fit.ridges[scale]
        attended = []
        for bag in self.bags:
            self.progress.advance(0)
            features = features_of(bag, scale)
            h = features @ np.concatenate(solutions, axis=1) + biases.ravel()
            logits = FIRMNESS[0] * fit.predictor.logits(torch.from_numpy(h).view(len(h), PARTS, -1)).numpy()
            attended.append(attention_weights(logits, bag.shares(scale)[:, None]).T @ features)
        return np.stack(attended, axis=1)

    def _with_strangeness(self, fit: _Fit, probes: Sequence[Probe]) -> _Fit:
        """Fit the probes' strangeness, and add it to the evidence."""
        evidence = fit.evidence
        logits = evidence.by_bag(fit.predictor.logits(torch.from_numpy(evidence.h)).numpy())
        scales = []
        for scale, (probe, moments) in enumerate(zip(probes, self.moments, strict=True)):
            attention = [
                weight * attention_weights(own[scale], bag.shares(scale))
                for weight, own, bag in zip(evidence.weights, logits, self.bags, strict=True)
            ]
            scales.append(fit_strangeness(probe, moments, self.bags, scale, attention, self.progress))
        strangeness = np.concatenate([each for bag in zip(*scales, strict=True) for each in bag])
        return replace(fit, evidence=replace(evidence, strangeness=strangeness))

    def _trained(self, fit: _Fit) -> Trained:
        """The network has the mean of the parts' ridges, whose evidence stage 2 was calibrated on."""
        task = self.job.task
        probes = [_probe(solutions.mean(axis=0), biases.mean(axis=0)) for solutions, biases in fit.ridges]
        if self.pooling.attends:
            fit = self._with_strangeness(fit, probes)
        calibrate(fit.predictor, fit.evidence, task, attends=self.pooling.attends)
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
        evidence = fit.evidence
        probed = np.column_stack([evidence.h, np.full(len(evidence.h), evidence.strangeness, np.float32)])
        outputs = evidence.by_bag(fit.predictor(torch.from_numpy(probed)).numpy())
        pairs = zip(outputs, evidence.by_bag(evidence.shares), strict=True)
        readout = fit.predictor.readout
        return np.array([self.pooling.read_out(*each, readout) for each in pairs])


def _evidence_of(features: np.ndarray, solution: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """Output by output, since BLAS would first copy the features to multiply them by a narrow matrix."""
    return np.column_stack([features @ each for each in solution.T.copy()]) + bias


def _probe(solution: np.ndarray, bias: np.ndarray) -> Probe:
    probe = Probe(*solution.shape)
    probe.set(weight=solution, bias=bias)
    return probe
