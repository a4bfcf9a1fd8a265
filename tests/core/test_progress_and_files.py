import errno
import os

import pytest

from napari_msdamil.core.errors import Cancelled, InputError, explain
from napari_msdamil.core.files import atomic_file, atomic_folder, refuse_existing
from napari_msdamil.core.progress import Progress, Step
from napari_msdamil.core.temporary import HOST


def test_inner_stages_fill_their_share_and_never_go_back():
    steps = []
    for _, share in Progress(steps.append).parts("outer", "ab"):
        share.start("first", 4)
        share.advance(2)
        share.start("second", 4)
        share.advance(1)
    assert {step.stage for step in steps} == {"outer"}
    assert [step.done for step in steps] == [0, 0, 0.5, 0.5, 0.5, 1, 1, 1.5, 1.5, 1.5, 2]


def test_cancel_reaches_inner_work():
    progress = Progress()
    _, share = next(progress.parts("outer", "ab"))
    progress.cancel()
    with pytest.raises(Cancelled):
        share.quiet().start("inner", 1)


def test_time_left_follows_the_pace_so_far():
    assert Step("a", 1, 4, 10).seconds_left == 30


@pytest.mark.parametrize(("atomic", "inside"), [(atomic_file, ""), (atomic_folder, "file")])
def test_a_failed_write_leaves_the_old_one_whole(tmp_path, atomic, inside):
    target = tmp_path / "target"
    with atomic(target) as draft:
        (draft / inside).write_text("old")
    with pytest.raises(OSError, match="full"), atomic(target) as draft:
        (draft / inside).write_text("half")
        raise OSError("full")
    assert (target / inside).read_text() == "old"
    assert list(tmp_path.iterdir()) == [target]
    with pytest.raises(InputError, match="already exists"):
        refuse_existing(target)


def test_out_of_memory_is_explained_plainly():
    assert explain(RuntimeError("CUDA out of memory. Tried to allocate 2 GiB")).startswith("Out of memory.")


def test_a_folder_that_a_kill_left_aside_comes_back(tmp_path):
    (aside := tmp_path / ".replaced-model").mkdir()
    (aside / "file").write_text("old")
    with pytest.raises(InputError, match="already exists"):
        refuse_existing(tmp_path / "model")
    assert (tmp_path / "model" / "file").read_text() == "old"


def test_only_the_temporary_files_of_ended_processes_are_swept(tmp_path):
    live, dead = (tmp_path / f".draft-{HOST}-{process}-0123abcd.zarr" for process in (os.getpid(), 2**29))
    spared = [live, tmp_path / ".draft-00000000-1-0123abcd", tmp_path / ".draft-of-my-paper"]
    for path in (dead, *spared):
        path.mkdir()
    with atomic_file(tmp_path / "new") as draft:
        draft.touch()
    assert set(tmp_path.iterdir()) == {*spared, tmp_path / "new"}


@pytest.mark.parametrize(("atomic", "inside"), [(atomic_file, ""), (atomic_folder, "file")])
def test_a_disk_that_turns_out_full_when_flushed_is_reported_by_name(tmp_path, monkeypatch, atomic, inside):
    def full(handle):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError) as raised, atomic(tmp_path / "target") as draft:
        (draft / inside).write_text("new")
    assert explain(raised.value) == f"{tmp_path / 'target'}: No space left on device"
    assert not list(tmp_path.iterdir())
