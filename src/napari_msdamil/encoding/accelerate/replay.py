"""A function of one CUDA batch, recorded once and replayed as a single launch.

Launching a network's kernels one by one takes Python's lock each time, and so waits on the threads that read.
"""

import threading
from collections.abc import Callable

import torch
from torch import Tensor


class Replay:
    """Call it from any thread with at most `shape[0]` uint8 rows on the host. Uploads overlap computing."""

    def __init__(self, function: Callable[[Tensor], Tensor], shape: tuple[int, ...], device: torch.device):
        self._input = torch.zeros(shape, dtype=torch.uint8, device=device)
        self._lock = threading.Lock()
        with torch.cuda.device(device):
            self._uploads, self._work = torch.cuda.Stream(), torch.cuda.Stream()
            torch.cuda.current_stream().synchronize()
            with torch.cuda.stream(self._work):
                function(self._input)  # cuDNN makes its plans on first use, which a recording forbids
            self._graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self._graph, stream=self._work, capture_error_mode="thread_local"):
                self._output = function(self._input)

    def __call__(self, rows: Tensor) -> Tensor:
        with torch.cuda.stream(self._uploads):
            uploaded = rows.pin_memory().to(self._input.device)
        with self._lock, torch.cuda.stream(self._work):
            self._input[: len(rows)].copy_(uploaded)
            self._graph.replay()
            output = self._output[: len(rows)].to("cpu", non_blocking=True)
            done = self._work.record_event(torch.cuda.Event(blocking=True))
        done.synchronize()
        return output
