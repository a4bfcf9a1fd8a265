"""The main job from end to end, on synthetic slides."""

from dataclasses import dataclass
from pathlib import Path

from napari_msdamil.cohort.case import Case
from napari_msdamil.core.progress import Progress
from napari_msdamil.demo.cohort import make_cohort, make_unseen
from napari_msdamil.methods.settings import Settings
from napari_msdamil.slides.slide import open_slide
from napari_msdamil.storage.results.result import result_path
from napari_msdamil.workflows.figure import figure
from napari_msdamil.workflows.predict.slide import predict
from napari_msdamil.workflows.train.model import train


@dataclass(frozen=True)
class Demo:
    """The unseen case, where the model, its result and the picture are, and all that in words."""

    case: Case
    model: Path
    result: Path
    picture: Path
    summary: str


def run_demo(out: Path, settings: Settings, progress: Progress, patients: int = 12) -> Demo:
    """Train on the cohort and predict the unseen slide. Everything written to `out` is named synthetic-*."""
    cases = make_cohort(out / "synthetic-cohort", patients=patients, progress=progress)
    case = make_unseen(out / "synthetic-unseen", progress=progress)
    model = train(cases, settings, progress=progress)
    slide = open_slide(case.slide)
    model.save(model_folder := out / "synthetic-model", overwrite=True)
    result = predict(model, slide, device=settings.device, progress=progress)
    result.save(result_folder := result_path(out, case.slide), overwrite=True)
    picture = out / "synthetic-unseen.png"
    figure(result, picture, show=("slide", "attention"), model=model, overwrite=True)
    scores = ", ".join(f"{name} {value:.3f}" for name, value in result.probabilities.items())
    notes = "".join(f"{note}\n" for note in result.notes)
    summary = (
        "All slides are synthetic, so these figures say nothing about real tissue.\n"
        f"{model.summary()}\nThe unseen slide, drawn as {case.label}: {scores}\n{notes}"
        f"Model:   {model_folder}\nResult:  {result_folder}\nPicture: {picture}"
    )
    return Demo(case, model_folder, result_folder, picture, summary)
