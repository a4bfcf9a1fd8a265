"""What must be alike in files of features for one model to use them, and the encoder's name that says so."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from napari_msdamil.core.errors import InputError

IMPORTED = "imported features: "
UNNAMED = "an unnamed program"
KIND = re.compile(r"(\d+) from (.+?)(?:, (\d+) px)?(?: at (\d+(?:\.\d+)?) µm/px)?")


@dataclass(frozen=True)
class Kind:
    """`width` features a patch from `maker`, the tool and its encoder. What no file states is None.

    The encoder saw `pixels` px at about `scale` µm/px.
    """

    width: int
    maker: str
    pixels: int | None = None
    scale: float | None = None

    def __str__(self) -> str:
        pixels = f", {self.pixels} px" if self.pixels else ""
        scale = f" at {self.scale:g} µm/px" if self.scale else ""
        return f"{self.width} from {self.maker}{pixels}{scale}"

    def fits(self, other: "Kind") -> bool:
        """CLAM's files name no program, unless its folder of patches is there. Nor do all of STAMP's."""
        same_maker = self.maker == other.maker or {self.maker, other.maker} in (
            {"CLAM", UNNAMED},
            {"STAMP", UNNAMED},
        )
        pairs = ((self.width, other.width), (self.pixels, other.pixels), (self.scale, other.scale))
        return same_maker and all(own is None or theirs is None or own == theirs for own, theirs in pairs)


def is_imported(encoder: str | None) -> bool:
    return bool(encoder and encoder.startswith(IMPORTED))


def name_of(kinds: Sequence[Kind]) -> str:
    """Return what stands in place of an encoder's name. There is one kind for each scale, finest first."""
    return IMPORTED + "; ".join(map(str, kinds))


def kinds_in(name: str) -> dict[float, Kind]:
    """Return the kinds that `name_of` was given, by scale. Scales that are not known are counted from 1."""
    kinds = []
    for text in name.removeprefix(IMPORTED).split("; "):
        if not (parts := KIND.fullmatch(text[:200])):
            raise InputError(f"{name!r:.200} does not describe imported features.")
        width, maker, pixels, scale = parts.groups()
        kinds.append(
            Kind(int(width), maker, int(pixels) if pixels else None, float(scale) if scale else None)
        )
    known = all(kind.scale for kind in kinds)
    return {kind.scale if known and kind.scale else float(n): kind for n, kind in enumerate(kinds, 1)}
