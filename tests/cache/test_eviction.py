import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import napari_msdamil as msd
from napari_msdamil.cache import arrays as cache
from napari_msdamil.cache import eviction
from napari_msdamil.core.files import cache_folder
from napari_msdamil.core.progress import Note

VALUES = np.arange(25_000, dtype=np.float32)  # 100 kB


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MSDAMIL_CACHE", str(tmp_path))


def store(*keys):
    for key in keys:
        cache.store(key, VALUES)


def kept():
    return "".join(sorted(path.stem for path in cache_folder().glob("arrays/*/*.zarr")))


def test_the_least_recently_used_goes_first():
    eviction.set_limit(350_000)
    for age, key in enumerate("abc"):
        store(key)
        os.utime(cache.entry(key), (age, age))
    cache.load("a")
    store("d")
    assert kept() == "acd"


def test_what_a_run_uses_stays_until_it_ends():
    eviction.set_limit(250_000)
    store("a", "b")
    with eviction.in_use():
        cache.load("a")
        store("c", "d", "e")
        assert kept() == "acde" and eviction.is_over_limit()
    assert len(kept()) == 2


def test_another_process_holds_its_entries_until_it_is_killed():
    store("a", "b")
    code = (
        "import sys, pathlib; from napari_msdamil.cache.eviction import keep_until_exit;"
        "keep_until_exit(pathlib.Path(sys.argv[1])); print(flush=True); input()"
    )
    command = [sys.executable, "-c", code, cache.entry("a")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        eviction.shrink(0)
        assert kept() == "a"
        other.kill()
    assert eviction.shrink(0) == 0 and not eviction.entries()


@pytest.mark.parametrize("held", [False, True])
def test_few_writes_look_at_the_whole_cache(monkeypatch, held):
    seen, entries = [], eviction.entries
    monkeypatch.setattr(eviction, "entries", lambda: seen.extend(found := entries()) or found)
    eviction.set_limit(40_000)
    (cache_folder() / "damage").mkdir()
    with eviction.in_use() if held else open(os.devnull):  # noqa: PTH123
        for number in range(400):
            cache.hold(path := cache_folder() / "damage" / str(number))
            eviction.added(path.write_bytes(bytes(500)))
    assert len(seen) < 15 * 400
    assert 35_000 < sum(each.size for each in entries()) <= 40_000


def test_clearing_spares_all_that_the_user_made(run, tmp_path):
    store("a")
    ours = ["damage/slide.json", "checkpoints/key/fold", "samples/unseen/synthetic.txt"]
    users = [*ours, "arrays/a/a.zarr/zarr.json", "msdamil-cache/notes.txt"]
    users += ["msdamil-cache/samples/cohort/synthetic.txt", "msdamil-cache/samples/cohort/my-labels.csv"]
    for age, path in enumerate(
        [*(cache_folder() / name for name in ours), *(tmp_path / name for name in users)]
    ):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(bytes(2000))
        os.utime(path, (age, age))
    text = run("cache")[1]
    assert "of at most 50.0 GB" in text and "2.0 kB  lists of damaged tiles" in text
    assert ": 0 bytes of at most 2.0 TB" in run("cache", "--clear", "--limit", "2TB")[1]
    assert not kept() and not any((cache_folder() / name).exists() for name in ours)
    assert all((tmp_path / name).exists() for name in users)
    assert run("cache", "--limit", "200")[0] == 2 and eviction.limit() == 2 * 10**12


def test_embedding_more_than_the_limit_says_so_and_then_obeys_it(toy_cohort, tiny_encoder):
    events = []
    eviction.set_limit(10_000)
    assert (
        msd.embed(toy_cohort[:3], encoder=tiny_encoder, augment=0, progress=msd.Progress(events.append))
        == [20] * 3
    )
    assert sum("msdamil cache --limit" in event.text for event in events if isinstance(event, Note)) == 1
    assert sum(each.size for each in eviction.entries()) <= 10_000


def test_runs_that_write_read_and_evict_the_same_entries_get_the_right_values():
    eviction.set_limit(250_000)

    def work(number):
        return cache.remembered(f"key{number % 5}", lambda: VALUES + number % 5)[-1] - VALUES[-1]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(40))) == [number % 5 for number in range(40)]
