"""A result in words, for the widgets and the case report."""

from napari_msdamil.slides.damage import damage_note
from napari_msdamil.storage.results.result import Result


def percent(share: float | None) -> str:
    if share is None:
        return "–"
    return ">99.9%" if share > 0.999 else "<0.1%" if share < 0.001 else f"{share:.1%}"


def headline(result: Result) -> str:
    if result.unfamiliar:
        return f"Not reliable (leans to {result.prediction})"
    return f"{result.prediction}  {percent(max(result.probabilities.values()))}"


def warnings_of(result: Result) -> list[str]:
    """Return the reasons to distrust the score."""
    reasons = {
        "Unfamiliar slide: do not trust the score.": result.unfamiliar,
        "Trained on this slide: the score is no test.": result.trained_on and not result.out_of_fold,
        damage_note(result.damaged): result.damaged,
    }
    return [text for text, holds in reasons.items() if holds]
