"""Time finding the tissue, ink and blur of a slide."""

from pathlib import Path

from benchmarks.measures import Stopwatch, empty_cache, peak_gb
from napari_msdamil.slides.slide import open_slide
from napari_msdamil.tissues.mask import cached_tissue, ink_and_blur


def main(slide: Path) -> None:
    with empty_cache():
        with Stopwatch() as watch:
            opened = open_slide(slide)
            tissue = cached_tissue(opened)
        print(f"{watch}, {peak_gb():.2f} GB: {tissue.values.mean():.1%} tissue, {ink_and_blur(opened)}")
