"""The patches of a slide that training encodes."""

from collections.abc import Sequence
from dataclasses import replace

from napari_msdamil.encoding.features import Wanted
from napari_msdamil.methods.protocols import protocol_for
from napari_msdamil.methods.protocols.frozen import BAG
from napari_msdamil.methods.settings import Resolved
from napari_msdamil.tissues.patches import Patches
from napari_msdamil.workflows.sources.base import Survey


def training_sample(surveyed: Survey, view: str, most: int | None, variant: int = 0) -> list[Wanted]:
    """Return each scale's patches, at `most` so many. An augmented variant needs only one bag's worth.

    Ignored tissue leaves the sample after it is drawn, so ignoring encodes nothing new. Where that empties a
    variant, the slide as it is stands in.
    """
    count = min(BAG, most or BAG) if variant else most
    varied = [replace(each, variant=variant) for each in surveyed.views[view]]
    sample = [(each, surveyed.clear(each, rows)) for each, rows in same_share(varied, count)]
    is_emptied = variant and not all(len(rows) for _, rows in sample)
    return training_sample(surveyed, view, most) if is_emptied else sample


def same_share(scales: Sequence[Patches], most: int | None) -> list[Wanted]:
    """Return the same share of each scale's patches."""
    share = most / max(map(len, scales)) if most else 1
    return [(each, each.sample(max(1, round(share * len(each))))) for each in scales]


def signature_sample(surveyed: Survey) -> Wanted:
    return surveyed.overview, surveyed.typical


def training_parts(surveyed: Survey, settings: Resolved) -> list[Wanted]:
    """Return all that training encodes of a slide: by view, variant and scale, and last its signature's."""
    variants = protocol_for(settings).encoded_variants()
    parts = [
        each
        for view in surveyed.views
        for v in variants
        for each in training_sample(surveyed, view, settings.regions, v)
    ]
    return [*parts, signature_sample(surveyed)]
