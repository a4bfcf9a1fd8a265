"""The yardstick's rows: what is trained on, and what is scored."""

import subprocess
import sys
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from sklearn.cluster import KMeans

import napari_msdamil as msd
from benchmarks import DATA, SHARED
from napari_msdamil.methods.training.bags import Example
from napari_msdamil.slides.writer import write_slide
from napari_msdamil.tissues.augment import recompress, restain
from napari_msdamil.workflows.train.dataset import prepare

CARCINOMA, OTHER = 0, 1
SHIFTS = (
    lambda pixels: restain(pixels, hue=30),
    lambda pixels: restain(pixels, hue=-30),
    lambda pixels: restain(pixels, strength=1.5),
    lambda pixels: restain(pixels, strength=0.5),
    lambda pixels: cv2.GaussianBlur(pixels, (0, 0), 1.2),
    lambda pixels: recompress(pixels, 25),
    lambda pixels: cv2.resize(pixels, None, fx=0.85, fy=0.85, interpolation=cv2.INTER_CUBIC),
    lambda pixels: cv2.resize(pixels, None, fx=1.15, fy=1.15, interpolation=cv2.INTER_CUBIC),
)
ROWS = {
    "colon": ("tune", None),
    "off-grid": ("tune", "off_grid"),
    "elsewhere": ("tune", "elsewhere"),
    "shifts": ("tune", "shifted"),
    "small-to-large": ("tune", "large"),
    "colour-sites": ("colour_sites", None),
    "follicular": ("follicular", None),
    "lymphoma": ("lymphoma", None),
    "focal": ("focal_training", "focal"),
    "focal-0.5%": ("focal_training", "tiny_foci"),
}
"""The attributes of `Cohorts` to train on and to score. Without the second, the first is cross-validated."""


def off_grid_table(work):
    """Return report.csv with each slide moved by a random number of pixels."""
    if not (work / "off" / "fields.csv").exists():
        subprocess.run([sys.executable, SHARED / "tools" / "off_grid.py", work / "off"], check=True)
    return work / "off" / "report.csv"


@dataclass(frozen=True)
class Cohort:
    """`sites`, if given, are held out in turn."""

    examples: list[Example]
    cases: list[msd.Case]
    stains: np.ndarray | None = None
    sites: np.ndarray | None = None

    @property
    def targets(self):
        return np.array([each.target for each in self.examples])


@dataclass
class Cohorts:
    """Each is encoded when it is first used, by the product and through its cache."""

    work: Path
    settings: msd.Settings

    @cached_property
    def tune(self):
        return self._encoded(msd.read_cohort(DATA / "colon" / "tune.csv"))

    @cached_property
    def colour_sites(self):
        """tune.csv in four clusters of the slides' own stain."""
        stains = self.tune.stains
        clusters = KMeans(4, n_init=10, random_state=0)
        return replace(self.tune, sites=clusters.fit_predict((stains - stains.mean(0)) / stains.std(0)))

    @cached_property
    def off_grid(self):
        return self._encoded(msd.read_cohort(off_grid_table(self.work)), augment=0)

    @cached_property
    def elsewhere(self):
        return self._encoded(msd.read_cohort(DATA / "colon_elsewhere" / "cohort.csv"), augment=0)

    @cached_property
    def follicular(self):
        return self._encoded(msd.read_cohort(DATA / "follicular" / "cohort.csv"))

    @cached_property
    def lymphoma(self):
        return self._encoded(msd.read_cohort(DATA / "lymphoma" / "cohort.csv"))

    @cached_property
    def shifted(self):
        """report.csv, each slide under one of the shifts."""
        cases = []
        for index, case in enumerate(msd.read_cohort(DATA / "colon" / "report.csv")):
            if not (path := self.work / "shifted" / case.slide.name).exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                slide = case.open_slide()
                pixels = SHIFTS[index % len(SHIFTS)](slide.pyramid.read((0, 0), slide.shape, (1, 1)))
                write_slide(path.with_suffix(".part"), pixels, slide.mpp, compression="zstd").rename(path)
            cases.append(replace(case, slide=path))
        return self._encoded(cases, augment=0)

    @cached_property
    def large(self):
        return composed(self.off_grid, 270, [0.1] * 40)

    @cached_property
    def focal_training(self):
        return composed(self.tune, 320, np.linspace(0.02, 0.1, 15))

    @cached_property
    def focal(self):
        return composed(self.off_grid, 320, np.linspace(0.02, 0.1, 40))

    @cached_property
    def tiny_foci(self):
        return composed(self.off_grid, 1280, [0.005] * 20)

    def _encoded(self, cases, **options):
        return cohort_of(prepare(cases, replace(self.settings, **options), msd.Progress()))


def cohort_of(dataset):
    examples = [
        Example(
            dataset.task.target(case), case.patient, own.inputs["whole"], case.patient, own.shares["whole"]
        )
        for case, own in zip(dataset.cases, dataset.slides, strict=True)
    ]
    return Cohort(examples, dataset.cases, np.concatenate([own.signature["stain"] for own in dataset.slides]))


def composed(colon, patches, foci):
    """Return synthetic large slides from colon slides' features: one with each focus, and as many without.

    Each has the benign tissue of eight patients, and the carcinoma of one.
    """
    fields = pd.read_csv(DATA / "colon" / "fields.csv")
    share = (fields.diagnosis == "Adenocarcinoma").groupby(fields.slide).mean()
    shares = np.array([share[case.slide.stem] for case in colon.cases])
    random = np.random.default_rng(0)

    def draw(slides, scale, count):
        features = np.concatenate([colon.examples[i].variants[0][scale] for i in slides])
        tissue = np.concatenate([colon.examples[i].shares[0][scale] for i in slides]).astype(float)
        return features[random.choice(len(features), count, p=tissue**4 / (tissue**4).sum())]

    examples = []
    for index, focus in enumerate([*foci, *[0] * len(foci)]):
        benign = random.choice(np.flatnonzero(shares == 0), 8)
        carcinoma = random.choice(np.flatnonzero(shares == 1), 1)
        scales = []
        for scale in range(len(colon.examples[0].variants[0])):
            count = patches // 4**scale
            inside = round(focus * count)
            scales.append(np.vstack([draw(carcinoma, scale, inside), draw(benign, scale, count - inside)]))
        examples.append(Example(CARCINOMA if focus else OTHER, str(index), [scales], str(index)))
    cases = [msd.Case(Path(each.patient), str(each.target), each.patient) for each in examples]
    return Cohort(examples, cases)
