"""Which heads and which adversary ran, in words."""

from collections import Counter
from collections.abc import Sequence

from napari_msdamil.methods.settings import Settings


def trained_text(settings: Settings, heads: Sequence[Sequence[str]], alphas: Sequence[float]) -> str:
    """`heads` has the names of each fold's, and `alphas` the α of each of those."""
    names = [name for fold in heads for name in fold]
    counts = Counter(" and ".join(fold) + " averaged" * (len(fold) > 1) for fold in heads)
    kinds = [f"{kind} in {count} of {len(heads)} folds" for kind, count in counts.most_common()]
    text = f"Head: {', '.join(kinds if len(counts) > 1 else counts)}."
    if not settings.recipe.adversary:
        return text
    if not any(alphas):
        return f"{text} The adversary is off."
    strengths = []
    for name in sorted(set(names), reverse=True):
        own = sorted({alpha for alpha, each in zip(alphas, names, strict=True) if each == name})
        strengths.append(" or ".join(f"{alpha:g}" for alpha in own) + f" ({name})" * (len(set(names)) > 1))
    return f"{text} The adversary hides the {settings.domain}, with α {' and '.join(strengths)}."
