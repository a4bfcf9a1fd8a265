from concurrent.futures import ThreadPoolExecutor

import slide_files
from toys import toy_slide

from napari_msdamil import open_slide
from napari_msdamil.slides.damage import despite_damage


@despite_damage
def read_all(slide):
    return slide.read((0, 0), slide.shape, slide.mpp)


def damage_seen_by_each_attempt(slide, meanwhile):
    attempts = []

    @despite_damage
    def job():
        attempts.append(len(slide.damaged))
        meanwhile()

    job()
    return attempts


def in_another_thread(slide):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(read_all, slide).result()


def test_damage_restarts_only_the_jobs_on_that_slide(tmp_path):
    intact = open_slide(toy_slide(tmp_path / "intact.tif", 30))
    a, b, c = (open_slide(slide_files.spoil(toy_slide(tmp_path / f"{n}.tif", n), [2])) for n in (31, 32, 33))
    assert damage_seen_by_each_attempt(intact, lambda: in_another_thread(a)) == [0]
    assert a.damaged == {(0, 0, 2)}
    assert damage_seen_by_each_attempt(b, lambda: in_another_thread(b)) == [0, 1]
    assert damage_seen_by_each_attempt(c, lambda: read_all(c)) == [0, 1]
