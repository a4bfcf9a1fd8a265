"""A result in words, for the widgets and the case report."""

from napari_msdamil.core.wording import percent as percent
from napari_msdamil.methods.score import Score
from napari_msdamil.slides.damage import damage_note
from napari_msdamil.storage.results.result import Result


def headline(result: Result) -> str:
    """Return the answer in a few words, such as "carcinoma  93.1%" or "Ki67  23.5"."""
    if result.unfamiliar:
        return f"Not reliable (the model gives {short_answer(result)})"
    return result.task.wording.headline(result.scores)


def short_answer(score: Score) -> str:
    """Return the class, the number or the risk group."""
    return score.prediction if isinstance(score.prediction, str) else "".join(score_texts(score).values())


def score_texts(score: Score) -> dict[str, str]:
    """Return each class's probability, or the number, as text under its name."""
    return score.task.wording.score_texts(score.scores)


def scores_text(score: Score) -> str:
    return " · ".join(f"{name} {text}" for name, text in score_texts(score).items())


def warnings_of(result: Result) -> list[str]:
    """Return the reasons to distrust the score."""
    reasons = {
        "Draft model: the full model may answer otherwise.": result.draft,
        "Quick answer: the higher magnifications were only sampled.": result.quick,
        "Unfamiliar slide: do not trust the score.": result.unfamiliar,
        "Trained on this slide: the score is no test.": result.trained_on and not result.out_of_fold,
        damage_note(result.damaged): result.damaged,
    }
    return [text for text, holds in reasons.items() if holds]
