import threading
from concurrent.futures import ThreadPoolExecutor

import torch

from napari_msdamil.encoding.threads import in_threads


def test_workers_get_a_core_each_and_other_threads_keep_theirs():
    all_started = threading.Barrier(3)

    def work(item):
        if item < 3:
            all_started.wait(60)
        return item * 2, torch.get_num_threads()

    before = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        results = in_threads(work, iter(range(20)))
        assert [next(results) for _ in range(10)] == [(i, (2 * i, 1)) for i in range(10)]
        with ThreadPoolExecutor(1) as other:
            assert other.submit(torch.get_num_threads).result() == torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(before)
