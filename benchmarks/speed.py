"""Every figure of docs/speed.md for a CPU, in one run of about an hour.

    python benchmarks/speed.py WORK [PART...] --lazyslide PYTHON --tiatoolbox PYTHON --napari-wsi PYTHON

Each peer is the Python of its own venv, and is left out if not given. The parts `viewing` and `widgets` need
a display. WORK keeps the generated inputs, about 10 GB.
"""

import argparse
import subprocess
import sys
from pathlib import Path
from time import perf_counter

import tifffile
from encoding import DEFAULT, against_peers
from generated import random_weights

HERE = Path(__file__).resolve().parent
SHARED = HERE.parents[1] / "shared"
SIDES = {
    DEFAULT: 18_000,
    "resnet18.a1_in1k": 18_000,
    "vit_small_patch16_224.augreg_in21k_ft_in1k": 14_000,
    "vgg16.tv_in1k": 9_000,
}


def run(script, *arguments):
    subprocess.run([sys.executable, HERE / script, *map(str, arguments)], check=True)


def slide(side, mpp=0.5):
    """A square slide of which 16% is colon fields."""
    if not (path := given.work / f"{side}-{mpp}.svs").exists():
        run(SHARED / "tools" / "make_large_slide.py", path, "--side", side, "--mpp", mpp, "--seed", 7)
    return path


def as_jpeg2000(source):
    if not (path := source.with_suffix(".j2k.tiff")).exists():
        with tifffile.TiffFile(source) as file, tifffile.TiffWriter(path) as writer:
            for index, level in enumerate(file.series[0].levels):
                codec = {"compression": "jpeg2000", "compressionargs": {"level": 35, "reversible": False}}
                place = {"subfiletype": int(index > 0), "resolution": (2e4, 2e4), "resolutionunit": 3}
                writer.write(level.asarray(), tile=(256, 256), metadata=None, **codec, **place)
    return path


def cohort():
    """Ten colon slides of each class."""
    import napari_msdamil as msd
    from napari_msdamil.cohort.table import write_cohort

    if not (path := given.work / "cohort.csv").exists():
        cases = msd.read_cohort(SHARED / "data" / "colon" / "tune.csv")
        write_cohort(
            [c for name in ("carcinoma", "other") for c in [c for c in cases if c.label == name][:10]], path
        )
    return path


def features():
    for encoder, side in SIDES.items():
        against_peers(slide(side), encoder, {"lazyslide": given.lazyslide, "tiatoolbox": given.tiatoolbox})


def pipeline():
    run("pipeline.py", slide(18_000), slide(36_000, 0.25), as_jpeg2000(slide(18_000)))


def again():
    run("predicting.py", cohort(), slide(40_000))


def training():
    run("training.py", given.work / "training")


def paper():
    run("algorithm.py")


def viewing():
    run("viewing.py", slide(40_000), *(["--peer", given.napari_wsi] if given.napari_wsi else []))


def widgets():
    run("gui.py", cohort(), slide(40_000))


def start():
    command = Path(sys.executable).with_name("msdamil")
    for arguments in (["--help"], ["info", slide(40_000)]):
        times = []
        for _ in range(7):
            began = perf_counter()
            subprocess.run([command, *arguments], check=True, capture_output=True)
            times.append(perf_counter() - began)
        print(f"msdamil {arguments[0]}: {sorted(times)[3]:.2f} s", flush=True)


def size():
    """A tiny encoder leaves all that is not the encoder to be seen."""
    tiny = random_weights("test_resnet", given.work)
    run("predicting.py", cohort(), slide(40_000), slide(126_000), "--encoder", tiny)
    run("many_slides.py")


PARTS = {
    each.__name__: each
    for each in (features, pipeline, again, training, paper, viewing, widgets, start, size)
}
parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("work", type=Path)
parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
for peer in ("--lazyslide", "--tiatoolbox", "--napari-wsi"):
    parser.add_argument(peer, metavar="PYTHON")
given = parser.parse_args()
given.work.mkdir(parents=True, exist_ok=True)
for name in given.parts:
    print(f"== {name}", flush=True)
    PARTS[name]()
