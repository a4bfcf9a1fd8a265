"""The synthetic cohort and an unseen slide, each written as a folder with a cohort table."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from napari_msdamil.cache.eviction import SAMPLE_STAMP as STAMP
from napari_msdamil.cohort.case import Case
from napari_msdamil.cohort.inputs import read_cohort
from napari_msdamil.cohort.table import write_cohort
from napari_msdamil.core.errors import InputError
from napari_msdamil.core.files import PathLike, atomic_folder
from napari_msdamil.core.progress import Progress
from napari_msdamil.demo.anatomy import plan_tissue
from napari_msdamil.demo.drawing import Drawing
from napari_msdamil.demo.staining import SITES, stain_he, stain_ihc
from napari_msdamil.slides.writer import write_slide

TABLE = "cohort.csv"
MPP, IHC_MPP = 0.5, 0.7
WITH_TWO_SLIDES, WITH_IHC = 2, 4
"""How many of the first patients have a second slide, and an IHC section."""
BIOPSY, RESECTION, UNSEEN = (448, 448), (560, 672), (896, 1120)
"""In µm. A patient's second slide is larger, so the amount of tissue on the unseen slide is familiar."""


@dataclass(frozen=True)
class SyntheticSlide:
    """`invaded` is the share of the tissue with tumor nests in it, and `extent` is in µm."""

    name: str
    patient: str
    site: str
    invaded: float
    with_ihc: bool
    seed: tuple[int, ...]
    extent: tuple[float, float]


def make_cohort(
    folder: PathLike, *, patients: int = 12, seed: int = 0, progress: Progress | None = None
) -> list[Case]:
    """Write the cohort, unless it is there already. Each site has as many patients of either class."""
    rng = np.random.default_rng(seed)
    specimens = []
    for index in range(patients):
        patient = f"P{index + 1:02}"
        site = list(SITES)[index // 2 % len(SITES)]
        for cut in range(2 if index < WITH_TWO_SLIDES else 1):
            name = f"synthetic-{patient}{'ab'[cut]}"
            invaded = index % 2 * round(rng.uniform(0.25, 0.7), 2)
            with_ihc = index < WITH_IHC and not cut
            extent = RESECTION if cut else BIOPSY
            specimens.append(
                SyntheticSlide(name, patient, site, invaded, with_ihc, (seed, 0, index, cut), extent)
            )
    return _write_folder(Path(folder), specimens, progress or Progress())


def make_unseen(folder: PathLike, *, seed: int = 0, progress: Progress | None = None) -> Case:
    """Write a larger slide of a patient who is not in the cohort, unless it is there already."""
    specimen = SyntheticSlide("synthetic-unseen", "unseen", "Site A", 0.3, True, (seed, 1), UNSEEN)
    return _write_folder(Path(folder), [specimen], progress or Progress())[0]


def _write_folder(folder: Path, specimens: Sequence[SyntheticSlide], progress: Progress) -> list[Case]:
    """Slides that were drawn there before are kept as they are, since a study may use them."""
    stamp = "\n".join(["Synthetic slides, drawn by napari-msdamil.", *map(repr, specimens)]).encode()
    if not (folder / STAMP).is_file():
        if folder.exists() and any(folder.iterdir()):
            raise InputError(f"{folder} holds other files than the demo's. Choose another folder.")
        with atomic_folder(folder) as temporary:
            work = progress.parts("Drawing synthetic slides", specimens)
            write_cohort([_write_case(temporary, specimen) for specimen, _ in work], temporary / TABLE)
            (temporary / STAMP).write_bytes(stamp)
    return read_cohort(folder / TABLE)


def _write_case(folder: Path, specimen: SyntheticSlide) -> Case:
    slide = folder / f"{specimen.name}.tif"
    mask = folder / "truth" / f"{specimen.name}.png"
    sections = {"IHC": folder / "ihc" / f"{specimen.name}-ihc.tif"} if specimen.with_ihc else {}
    rng = np.random.default_rng(specimen.seed)
    anatomy = plan_tissue(rng, specimen.extent, specimen.invaded)
    mask.parent.mkdir(exist_ok=True)
    Image.fromarray(anatomy.truth).save(mask)
    pixels = stain_he(Drawing(anatomy, MPP, rng).cut(), specimen.site, rng)
    write_slide(slide, pixels, MPP, description="Synthetic H&E")
    for ihc in sections.values():
        ihc.parent.mkdir(exist_ok=True)
        pixels = stain_ihc(Drawing(anatomy, IHC_MPP, rng).cut(), rng)
        write_slide(ihc, pixels, IHC_MPP, description="Synthetic IHC")
    label = "carcinoma" if specimen.invaded else "benign"
    return Case(slide, label, specimen.patient, specimen.site, mask=mask, ihc=sections)
