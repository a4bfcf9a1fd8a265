"""Time, memory and a clean start. Peers' environments import this too, so it needs only Python itself."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from time import perf_counter, process_time
from unittest import mock

from benchmarks import ROOT

CALL = """
import json, sys
sys.path.insert(0, {root!r})
from {module} import {name}
result = {name}(*json.load(sys.stdin))
print()
print(json.dumps(result))
"""


class Stopwatch:
    """Times a `with` block: `seconds` on the clock, and `cpu` seconds of all the process's threads."""

    def __enter__(self):
        self._wall = perf_counter()
        self._cpu = process_time()
        return self

    def __exit__(self, *_):
        self.seconds = perf_counter() - self._wall
        self.cpu = process_time() - self._cpu

    def __str__(self):
        return f"{self.seconds:.1f} s ({self.cpu:.1f} s of CPU)"


def peak_gb(usage=None):
    """Return the peak memory of this process, or the one in a child's `usage`. Needs Linux or macOS."""
    import resource

    usage = usage or resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


@contextmanager
def empty_cache():
    """Yield a temporary folder, which meanwhile also holds the cache and the user's data."""
    with tempfile.TemporaryDirectory() as folder:
        places = {"MSDAMIL_CACHE": f"{folder}/cache", "MSDAMIL_DATA": f"{folder}/data"}
        with mock.patch.dict(os.environ, places):
            yield Path(folder)


def in_new_process(function, *arguments, python=sys.executable, timeout=None, **environment):
    """Call a module's function in a new process. Arguments and result travel as JSON, paths as text."""
    code = CALL.format(root=str(ROOT), module=function.__module__, name=function.__name__)
    given = json.dumps(arguments, default=str)
    printed = subprocess.check_output(
        [python, "-c", code], input=given, env=os.environ | environment, text=True, timeout=timeout
    )
    return json.loads(printed.splitlines()[-1])
