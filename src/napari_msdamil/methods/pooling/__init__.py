"""How a slide's patches become its score. It imports no torch, so a stored result can be scored again."""

from napari_msdamil.core.errors import InputError
from napari_msdamil.methods.pooling.attention import Attention
from napari_msdamil.methods.pooling.base import Pooling
from napari_msdamil.methods.pooling.means import GeometricMean, Mean
from napari_msdamil.methods.table import METHODS, Method

POOLINGS: dict[str, Pooling] = {each.name: each for each in (Attention(), GeometricMean(), Mean())}


def register_pooling(pooling: Pooling) -> None:
    """Add a pooling, and under its name a method that uses it on all tissue at one scale."""
    POOLINGS[pooling.name] = pooling
    METHODS.setdefault(pooling.name, Method(pooling.__doc__ or pooling.name, pooling.name))


def pooling_named(name: str) -> Pooling:
    if name not in POOLINGS:
        raise InputError(f"The pooling {name!r} is not known here. Register it with register_pooling.")
    return POOLINGS[name]
