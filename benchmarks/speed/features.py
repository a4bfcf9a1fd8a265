"""Slide to features, side by side with LazySlide and TIAToolbox.

Every row is a process of its own, with an empty cache, the same weights, and 224 px patches at 0.5 µm/px. The
clock runs from opening the file to the last feature, tissue detection included. Imports and loading the
network are start-up. --lazyslide and --tiatoolbox each name the Python of a venv that has that peer.
"""

import os
from pathlib import Path

from benchmarks.measures import Stopwatch, empty_cache, in_new_process, peak_gb

DEFAULT = "resnet50.a1_in1k"


def ours(slide, encoder):
    import napari_msdamil as msd
    from napari_msdamil.workflows.embed import Tools

    settings = msd.Settings(encoder=encoder, scales=0.5, device="cpu")
    assert Tools.load(settings, msd.Progress()).encoder
    return lambda: msd.embed(slide, settings)[0]


def lazyslide(slide, encoder):
    import lazyslide as zs
    import timm
    import wsidata

    timm.create_model(encoder, pretrained=True)

    def run():
        wsi = wsidata.open_wsi(slide, store=os.environ["MSDAMIL_CACHE"] + "/store.zarr")
        zs.pp.find_tissues(wsi)
        zs.pp.tile_tissues(wsi, 224, mpp=0.5)
        zs.tl.feature_extraction(wsi, encoder, device="cpu")
        return len(wsi["tiles"])

    return run


def tiatoolbox(slide, encoder):
    import timm
    import zarr
    from tiatoolbox.models.architecture.vanilla import TimmBackbone
    from tiatoolbox.models.engine.deep_feature_extractor import DeepFeatureExtractor

    model = TimmBackbone("resnet18", pretrained=False)
    model.feat_extract = timm.create_model(encoder, pretrained=True, num_classes=0)
    engine, out = DeepFeatureExtractor(model, batch_size=32), Path(os.environ["MSDAMIL_CACHE"]) / "out"
    patches = {"patch_input_shape": (224, 224), "stride_shape": (224, 224), "patch_mode": False}
    scale = [{"units": "mpp", "resolution": 0.5}]

    def run():
        saved = engine.run(
            [Path(slide)], input_resolutions=scale, save_dir=out, output_type="zarr", **patches
        )
        return zarr.open(*saved.values(), mode="r")["coordinates"].shape[0]

    return run


def timed(tool, *arguments):
    with Stopwatch() as start:
        run = {each.__name__: each for each in (ours, lazyslide, tiatoolbox)}[tool](*arguments)
    with Stopwatch() as work:
        patches = run()
    return {"patches": patches, "seconds": work.seconds, "start": start.seconds, "peak": peak_gb()}


def measure(title, *arguments, **options):
    """Print a row, and return its patches a second."""
    with empty_cache() as folder:
        (folder / "cache").mkdir()
        row = in_new_process(timed, *arguments, **options)
    rate = row["patches"] / row["seconds"]
    text = "{patches} patches in {seconds:.1f} s, start-up {start:.1f} s, peak {peak:.1f} GB".format(**row)
    print(f"  {title:24}{rate:6.1f}/s  {text}", flush=True)
    return rate


def main(slide: Path, encoder: str = DEFAULT, lazyslide: str = "", tiatoolbox: str = ""):
    pythons = {"lazyslide": lazyslide, "tiatoolbox": tiatoolbox}
    print(encoder, flush=True)
    rates = {"ours": measure("ours", "ours", slide, encoder)}
    if encoder == DEFAULT:
        for isa in ("AVX512_CORE", "AVX2"):
            rates[isa] = measure(f"ours, {isa}", "ours", slide, encoder, ONEDNN_MAX_CPU_ISA=isa)
    peers = [measure(name, name, slide, encoder, python=python) for name, python in pythons.items() if python]
    for name, rate in rates.items() if peers else ():
        print(f"  {name}: {rate / max(peers):.1f}x the faster peer", flush=True)
