"""Slide to features, side by side with LazySlide and TIAToolbox.

Each tool has a process of its own, with an empty cache, the same weights, and 224 px patches at 0.5 µm/px.
The clock runs from opening the file to the last feature, tissue detection included. Imports and loading the
network are start-up. After its defaults, LazySlide runs again with each of some other settings, already warm.
--lazyslide and --tiatoolbox each name the Python of a venv that has that peer.
"""

import os
from pathlib import Path

from benchmarks.measures import Stopwatch, empty_cache, in_new_process, peak_gb

DEFAULT, RESNET50 = "dinov2-small-8", "resnet50.a1_in1k"
TUNED = [{"batch_size": 2}, {"batch_size": 4}, {"batch_size": 8, "num_workers": 1}]


def timm_network(encoder):
    """Return timm's name and arguments for an encoder. The default one is a transformer's first blocks."""
    if encoder != DEFAULT:
        return encoder, {}
    first_blocks = {"depth": 8, "pretrained_strict": False, "global_pool": "avg", "fc_norm": False}
    return "vit_small_patch14_dinov2.lvd142m", {"img_size": 224, **first_blocks}


def ours(slide, encoder):
    import napari_msdamil as msd
    from napari_msdamil.workflows.tools import Tools

    settings = msd.Settings(encoder=encoder, scales=0.5, device="cpu")
    assert Tools.load(settings, msd.Progress()).encoder
    return lambda: msd.embed(slide, settings)[0]


def lazyslide(slide, encoder):
    import lazyslide as zs
    import wsidata
    from lazyslide_models import TimmModel

    name, arguments = timm_network(encoder)
    model = TimmModel(name, **arguments)
    model.img_size = (224, 224)

    def run(**options):
        wsi = wsidata.open_wsi(slide, store=os.environ["MSDAMIL_CACHE"] + "/store.zarr")
        zs.pp.find_tissues(wsi)
        zs.pp.tile_tissues(wsi, 224, mpp=0.5)
        zs.tl.feature_extraction(wsi, model, device="cpu", pbar=False, **options)
        return len(wsi["tiles"])

    return run


def tiatoolbox(slide, encoder):
    import timm
    import zarr
    from tiatoolbox.models.architecture.vanilla import TimmBackbone
    from tiatoolbox.models.engine.deep_feature_extractor import DeepFeatureExtractor

    model = TimmBackbone("resnet18", pretrained=False)
    name, arguments = timm_network(encoder)
    model.feat_extract = timm.create_model(name, pretrained=True, num_classes=0, **arguments)
    engine, out = DeepFeatureExtractor(model, batch_size=32), Path(os.environ["MSDAMIL_CACHE"]) / "out"
    patches = {"patch_input_shape": (224, 224), "stride_shape": (224, 224), "patch_mode": False}
    scale = [{"units": "mpp", "resolution": 0.5}]

    def run():
        saved = engine.run(
            [Path(slide)], input_resolutions=scale, save_dir=out, output_type="zarr", **patches
        )
        return zarr.open(*saved.values(), mode="r")["coordinates"].shape[0]

    return run


def timed(tool, slide, encoder, settings):
    with Stopwatch() as start:
        run = {each.__name__: each for each in (ours, lazyslide, tiatoolbox)}[tool](slide, encoder)
    rows = []
    for options in settings:
        with Stopwatch() as work:
            patches = run(**options)
        rows.append({"patches": patches, "work": str(work), "rate": patches / work.seconds})
    return rows, start.seconds, peak_gb()


def measure(tool, slide, encoder, settings=({},), **options):
    """Print a row for each of the settings, and return the rows."""
    with empty_cache() as folder:
        (folder / "cache").mkdir()
        rows, start, peak = in_new_process(timed, tool, slide, encoder, settings, **options)
    print(f"  {tool}: start-up {start:.1f} s, peak {peak:.1f} GB")
    for chosen, row in zip(settings, rows, strict=True):
        print("    {rate:5.1f}/s  {patches} patches in {work}".format(**row), chosen or "", flush=True)
    return rows


def main(slide: Path, encoder: str = DEFAULT, lazyslide: str = "", tiatoolbox: str = ""):
    print(encoder, flush=True)
    own = measure("ours", slide, encoder)[0]["rate"]
    peers = []
    if lazyslide:
        peers.append(measure("lazyslide", slide, encoder, [{}, *TUNED], python=lazyslide))
    if tiatoolbox:
        peers.append(measure("tiatoolbox", slide, encoder, python=tiatoolbox))
    if peers:
        usual = max(rows[0]["rate"] for rows in peers)
        best = max(row["rate"] for rows in peers for row in rows)
        print(f"  {own / usual:.2f}x the faster peer's defaults, {own / best:.2f}x its best")
