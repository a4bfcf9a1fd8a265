"""What goes wrong only on Windows, imitated."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import napari_msdamil as msd
from napari_msdamil.core import files
from napari_msdamil.core.errors import explain, is_out_of_memory
from napari_msdamil.exports.ome_zarr import write_maps


@pytest.fixture
def hold(monkeypatch):
    """Make renames and deletions fail until so many seconds have been slept."""
    clock = {"left": 0.0}

    def held(change):
        def attempt(path, *target):
            if clock["left"] > 0 and path.exists():
                error = PermissionError(13, "in use", str(path), None, *map(str, target))
                error.winerror = 32
                raise error
            return change(path, *target)

        return attempt

    for name in ("rename", "replace", "unlink"):
        monkeypatch.setattr(Path, name, held(getattr(Path, name)))
    monkeypatch.setattr(files, "_exchange", lambda first, second: False)
    monkeypatch.setattr(files.time, "sleep", lambda seconds: clock.update(left=clock["left"] - seconds))
    yield lambda seconds: clock.update(left=seconds)
    clock["left"] = 0


def test_a_file_that_is_held_for_a_moment_is_waited_for(tmp_path, hold):
    for text in ("old", "new"):
        hold(3)
        with files.atomic_file(tmp_path / "table") as draft:
            draft.write_text(text)
        hold(3)
        with files.atomic_folder(tmp_path / "result") as draft:
            (draft / "a").write_text(text)
    assert [path.read_text() for path in tmp_path.rglob("*") if path.is_file()] == ["new", "new"]
    hold(3)
    files.delete(tmp_path / "table")
    assert [path.name for path in tmp_path.iterdir()] == ["result"]


def test_a_file_that_stays_held_is_named_and_kept(tmp_path, hold):
    (table := tmp_path / "predictions.csv").write_text("old")
    hold(60)
    with pytest.raises(PermissionError) as refusal, files.atomic_file(table) as draft:
        draft.write_text("new")
    assert explain(refusal.value).startswith(f"{table}: it cannot be changed. If it is open in another")
    assert table.read_text() == "old"


def test_its_allocator_has_words_of_its_own():
    assert is_out_of_memory(
        RuntimeError("DefaultCPUAllocator: not enough memory: you tried to allocate 8 bytes.")
    )


def test_help_is_printed_in_a_code_page_without_its_letters():
    command = [sys.executable, "-c", "from napari_msdamil.cli import main; main()", "train", "--help"]
    done = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp932"})
    assert (done.returncode, "--scales" in done.stdout.decode("cp932")) == (0, True)


def test_exported_maps_add_little_to_their_path(tmp_path, monkeypatch):
    lengths = []
    plain = Path.open

    def measured(path, *arguments, **options):
        lengths.append(len(str(path)) - len(str(tmp_path)))
        return plain(path, *arguments, **options)

    monkeypatch.setattr(Path, "open", measured)
    heat = msd.Map(np.ones((2, 2), np.float32), 112)
    write_maps(
        tmp_path / "maps",
        msd.Result(slide="a", fingerprint="a", mpp=0.5, attention={0.5: heat}, attends=True),
    )
    assert 40 < max(lengths) <= 65
