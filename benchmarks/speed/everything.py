"""The CPU figures of docs/speed.md, or those of the benchmarks that you name, on standard inputs.

All of them take over an hour. Each peer is the Python of its own venv, and is left out if not given.
`demo`, `viewing`, `widgets`, `table` and `results` need a display.
WORK keeps the generated inputs, about 10 GB.
"""

import subprocess
import sys
from pathlib import Path
from typing import Annotated

import tifffile
import typer

from benchmarks import DATA
from benchmarks.generated import colon_slide, tiny_encoder
from benchmarks.measures import in_new_process
from benchmarks.speed.features import DEFAULT, RESNET50


def as_jpeg2000(source):
    if not (path := source.with_suffix(".j2k.tiff")).exists():
        with tifffile.TiffFile(source) as file, tifffile.TiffWriter(path) as writer:
            for index, level in enumerate(file.series[0].levels):
                codec = {"compression": "jpeg2000", "compressionargs": {"level": 35, "reversible": False}}
                place = {"subfiletype": int(index > 0), "resolution": (2e4, 2e4), "resolutionunit": 3}
                writer.write(level.asarray(), tile=(256, 256), metadata=None, **codec, **place)
    return path


def with_ihc(slide):
    from benchmarks.speed.registration import ihc_at

    return [slide, "--ihc", ihc_at(slide.with_suffix(".ihc.tif"), slide)]


def cohort(work):
    """Ten colon slides of each class."""
    import napari_msdamil as msd
    from napari_msdamil.cohort.table import write_cohort

    if not (path := work / "cohort.csv").exists():
        cases = msd.read_cohort(DATA / "colon" / "tune.csv")
        write_cohort(
            [c for name in ("carcinoma", "other") for c in [c for c in cases if c.label == name][:10]], path
        )
    return path


def model(work):
    import napari_msdamil as msd

    if not (path := work / "model").exists():
        msd.train(cohort(work)).save(path)
    return path


def write_encoder(work):
    return tiny_encoder(Path(work))


def main(
    work: Path,
    names: Annotated[list[str] | None, typer.Argument()] = None,
    lazyslide: str = "",
    tiatoolbox: str = "",
    napari_wsi: str = "",
):
    def slide(side, mpp=0.5, tissue=0.16):
        return colon_slide(work / f"{side}-{mpp}-{tissue}.svs", side, mpp=mpp, tissue=tissue, seed=7)

    peers = [f"--lazyslide={lazyslide}", f"--tiatoolbox={tiatoolbox}"]
    runs = {  # the arguments of each run of a benchmark; its inputs are made only if it is chosen
        "features": lambda: [[slide(10_000), "--encoder", name, *peers] for name in (DEFAULT, RESNET50)],
        "first_answer": lambda: [[model(work), *[slide(40_000)] * 3]],
        "quick": lambda: [[model(work), slide(40_000), peers[0]]],
        "fine_maps": lambda: [[model(work), slide(40_000, tissue=0.03)]],
        "tissue": lambda: [[slide(40_000)]],
        "pipeline": lambda: [[slide(18_000), slide(36_000, 0.25), as_jpeg2000(slide(18_000))]],
        "predicting": lambda: [
            [cohort(work), slide(40_000)],
            [cohort(work), slide(40_000), slide(126_000), "--encoder", in_new_process(write_encoder, work)],
        ],
        "lung": lambda: [[]],
        "commands": lambda: [["--share=0.1"], []],
        "training": lambda: [[work / "training"]],
        "patterns": lambda: [[work / "training"]],
        "draft": lambda: [[work / "draft"]],
        "demo": lambda: [[]],
        "algorithm": lambda: [[]],
        "viewing": lambda: [[slide(40_000), f"--peer={napari_wsi}"]],
        "widgets": lambda: [[cohort(work), *with_ihc(slide(40_000, tissue=0.03))]],
        "table": lambda: [[]],
        "adapting": lambda: [[]],
        "results": lambda: [[slide(40_000)], [slide(126_000)]],
        "segmenter": lambda: [[slide(40_000)]],
        "registration": lambda: [[slide(40_000), work / "40000-ihc.tif"]],
        "start": lambda: [[slide(40_000)]],
        "many_slides": lambda: [[]],
    }
    work.mkdir(parents=True, exist_ok=True)
    for name in names or runs:
        print(f"== {name}", flush=True)
        for arguments in runs[name]():
            subprocess.run([sys.executable, "-m", __package__, name, *map(str, arguments)], check=True)
