"""Slide to features, side by side with LazySlide, and the memory of a whole prediction.

    python benchmarks/encoding.py SLIDE [--lazyslide PEER_VENV/bin/python] [--model MODEL]

Every row is a process of its own with an empty cache and the same ResNet50 weights. The clock runs from
opening the file to the last feature, tissue detection included; imports and loading the network are
start-up. Peak memory needs Linux or macOS.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
from time import perf_counter

ENCODER = "resnet50.a1_in1k"


def ours(slide, scales):
    import napari_msdamil as msd
    from napari_msdamil.workflows.embed import Tools

    settings = msd.Settings(encoder=ENCODER, scales=scales)
    assert Tools.load(settings, msd.Progress()).encoder
    return lambda: msd.embed(slide, settings)[0]


def lazyslide(slide, _):
    import lazyslide as zs
    import timm
    import wsidata

    timm.create_model(ENCODER, pretrained=True)

    def run():
        wsi = wsidata.open_wsi(slide, store=os.environ["MSDAMIL_CACHE"] + "/store.zarr")
        zs.pp.find_tissues(wsi)
        zs.pp.tile_tissues(wsi, 224, mpp=0.5)
        zs.tl.feature_extraction(wsi, ENCODER, device="cpu")
        return len(wsi["tiles"])

    return run


def predict(slide, folder):
    """Prints the first prediction's time; the row is the second's, from the cache."""
    import numpy as np

    import napari_msdamil as msd

    model = msd.load_model(folder)
    msd.predict(model, slide)
    return lambda: sum(
        int(np.isfinite(each.values).sum()) for each in msd.predict(model, slide).attention.values()
    )


def child(job, slide, option):
    began = perf_counter()
    run = {"ours": ours, "lazyslide": lazyslide, "predict": predict}[job](slide, option)
    ready = perf_counter()
    patches = run()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(
        json.dumps(
            {"patches": patches, "seconds": perf_counter() - ready, "before": ready - began, "peak": peak}
        )
    )


def measure(title, python, *arguments):
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"MSDAMIL_CACHE": cache}
        printed = subprocess.check_output(
            [python, __file__, "--child", *arguments], env=environment, text=True
        )
    row = json.loads(printed.splitlines()[-1])
    row["rate"] = row["patches"] / row["seconds"]
    text = "{patches} patches in {seconds:.1f} s, {rate:.1f}/s, after {before:.1f} s".format(**row)
    print(f"{title:28}{text}, peak {row['peak'] / 1e9:.2f} GB", flush=True)
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("slide")
    parser.add_argument("--lazyslide", help="the Python of a venv with lazyslide")
    parser.add_argument("--model", help="a model's folder")
    args = parser.parse_args()
    one = measure("one scale", sys.executable, "ours", args.slide, "0.5")
    if args.lazyslide:
        peer = measure("LazySlide", args.lazyslide, "lazyslide", args.slide, "")
        print(f"{one['rate'] / peer['rate']:.1f}x LazySlide's patches a second")
    two = measure("two scales", sys.executable, "ours", args.slide, "0.5,1.0")
    print(f"two scales cost {two['seconds'] / one['seconds']:.2f}x one")
    if args.model:
        measure("predict, then predict again", sys.executable, "predict", args.slide, args.model)


if __name__ == "__main__":
    child(*sys.argv[2:]) if sys.argv[1:2] == ["--child"] else main()
