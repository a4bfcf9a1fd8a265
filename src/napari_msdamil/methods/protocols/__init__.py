"""How a method is trained: on frozen features, or as the papers do, on pixels."""

from napari_msdamil.methods.pooling import pooling_named
from napari_msdamil.methods.protocols.base import Protocol
from napari_msdamil.methods.protocols.frozen import Frozen
from napari_msdamil.methods.protocols.papers import Ecdedl, MsDaMil, PatchBaseline
from napari_msdamil.methods.settings import Resolved
from napari_msdamil.methods.table import ECDEDL


def protocol_for(settings: Resolved) -> Protocol:
    pooling = pooling_named(settings.recipe.pooling)
    if not settings.trains_encoder:
        return Frozen(settings, pooling)
    if settings.recipe.paper == ECDEDL:
        return Ecdedl(settings, pooling)
    return (MsDaMil if pooling.attends else PatchBaseline)(settings, pooling)
