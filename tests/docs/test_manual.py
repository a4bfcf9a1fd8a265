"""The manual's examples, run on tiny stand-ins for the files that they name."""

import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import typer
from PIL import Image
from sections import restained, tissue
from toys import toy_pixels, toy_slide

import napari_msdamil as msd
from napari_msdamil.cli import app
from napari_msdamil.cohort.table import write_cohort
from napari_msdamil.core.temporary import remove
from napari_msdamil.demo.run import run_demo
from napari_msdamil.segmentation.masks import blank_mask
from napari_msdamil.slides.writer import write_slide

ROOT = Path(__file__).resolve().parents[2]
PAGES = {page.stem: page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
ONLY_PARSED = re.compile(
    r"^msdamil (view|review)|DATA/|--scheduler|SLURMCluster|--positive (DLBCL|pCR)|--features|features="
    r"|--task|STUDY"
)
"""These need a window, real cohorts, tables or features, a cluster, or the papers' classes and an hour."""
WRITTEN = re.compile(r'(?:save\(|evaluate\("[^"]*", )"([^"]*)"|predict_many\(.*"([^"]*)"\)')
"""Each example stands alone, so what it writes is removed first."""


def examples(page):
    """Yield ("python", code) for each block, and ("sh", words) for each command."""
    for language, code in re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S):
        if language == "python":
            yield language, code
        for line in re.split(r"\n|&&", code.replace("\\\n", " ")) if language == "sh" else ():
            if words := shlex.split(line, comments=True):
                yield language, words


def runnable(page):
    return [
        (language, code)
        for language, code in examples(page)
        if (language == "python" or code[0] == "msdamil")
        and not ONLY_PARSED.search(code if language == "python" else " ".join(code))
    ]


def lighten(patch, encoder):
    resolved = msd.Settings.resolved
    light = {"encoder": encoder, "epochs": 1, "augment": 0, "folds": 2}
    patch.setattr(msd.Settings, "resolved", lambda settings: resolved(replace(settings, **light)))
    patch.setattr(run_demo, "__defaults__", (4,))


@pytest.fixture(scope="module")
def files(tmp_path_factory, tiny_encoder):
    folder, he = tmp_path_factory.mktemp("manual"), tissue(0).repeat(2, 0).repeat(2, 1)
    slides = [write_slide(folder / "he.svs", he, 0.7)]
    slides += [toy_slide(folder / f"s{i}.svs", i, dotted=i % 2) for i in range(1, 12)]
    cases = [
        msd.Case(s, ["benign", "carcinoma"][i % 2], str(i), "AB"[i // 2 % 2]) for i, s in enumerate(slides)
    ]
    write_cohort([replace(cases[0], ihc={"CD20": folder / "cd20.svs"}), *cases[1:8]], folder / "cohort.csv")
    write_cohort(cases[8:], folder / "other.csv")
    for name in ("cd20.svs", "cd3.svs"):
        write_slide(folder / name, restained(he, np.indices(he.shape[:2])[0] > 300), 0.7)
    for name in ("a.svs", "slides/a.svs", "new-slides/a.svs"):
        (folder / name).parent.mkdir(exist_ok=True)
        toy_slide(folder / name, 20, dotted=True)
    Image.fromarray(toy_pixels(21)).save(folder / "field.png")
    Image.new("L", (12, 8), 255).save(folder / "edited.png")
    msd.load_segmenter().save(folder / "mine.safetensors")
    with pytest.MonkeyPatch.context() as patch:
        lighten(patch, tiny_encoder)
        (model := msd.train(folder / "cohort.csv")).save(folder / "model")
    msd.predict(model, folder / "a.svs").save(folder / "a.zarr")
    msd.predict_many(model, folder / "cohort.csv", folder / "results")
    shutil.copytree(folder / "results", folder / "predictions")
    cohort = msd.ResultsFolder(folder / "results").cohort
    cohort.change_review(
        cohort.case_of(msd.open_slide(slides[1])), lambda review: replace(review, corrected="benign")
    )
    return folder


@pytest.mark.parametrize("name", [name for name, page in PAGES.items() if runnable(page)])
def test_the_examples_run(name, files, tmp_path, monkeypatch, tiny_encoder, toy_masks, run):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work"))
    monkeypatch.setenv("MSDAMIL_DATA", str(tmp_path / "data"))
    if name == "cache":
        monkeypatch.setenv("MSDAMIL_CACHE", str(tmp_path))
    lighten(monkeypatch, tiny_encoder)
    strokes = blank_mask(slide := msd.open_slide("a.svs"))
    strokes.values[10:20, 10:40], strokes.values[80:90, 10:40] = 1, 2
    given = {
        "msd": msd,
        "model": msd.load_model("model"),
        "slide": slide,
        "other_slide": slide,
        "strokes": strokes,
    }
    for language, code in runnable(PAGES[name]):
        words = code if language == "sh" else []
        written = words[words.index("--out") + 1 :][:1] if "--out" in words else []
        for target in written or [a or b for a, b in WRITTEN.findall(str(code))]:
            remove(Path(target))
        if language == "python":
            exec(code, given)
        else:
            status, printed = run(*words[1:])
            assert status == 0, f"{shlex.join(words)}\n{printed}"
            assert all(Path(each).exists() for each in written)


@pytest.mark.parametrize("name", PAGES)
def test_every_command_option_script_and_link_exists(name):
    commands = typer.main.get_command(app).commands
    for words in (code for language, code in examples(PAGES[name]) if language == "sh"):
        if words[0] == "msdamil":
            assert commands[words[1]].make_context(words[1], words[2:]).params
        assert all((ROOT / word).exists() for word in words if word.startswith("scripts/"))
    for group, benchmark in re.findall(r"-m benchmarks\.(\w+) ([a-z_]+)", PAGES[name].read_text("utf-8")):
        assert (ROOT / "benchmarks" / group / f"{benchmark}.py").exists()
    for path, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[name].read_text("utf-8")):
        target = PAGES[name].parent / path if path else PAGES[name]
        assert target.exists()
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert heading in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in titles]
