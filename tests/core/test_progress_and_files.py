import pytest

from napari_msdamil.core.errors import Cancelled, InputError, explain
from napari_msdamil.core.files import atomic_file, atomic_folder, refuse_existing
from napari_msdamil.core.progress import Progress, Step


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
