"""The demo from an empty cache, with the encoder's weights downloaded: without napari, and with its window.

The window needs a display. It is closed once it shows the result beside the aligned IHC section.
"""

import subprocess
import sys
from pathlib import Path
from time import time
from unittest import mock

from benchmarks.measures import Stopwatch, empty_cache, in_new_process


def with_window(out):
    """Return the time at which the window was ready."""
    from napari_msdamil.cli import app

    def until_ready():
        import napari
        from qtpy.QtCore import QEventLoop, QTimer

        from napari_msdamil.gui.workspace import workspace_of

        jobs = workspace_of(napari.current_viewer()).ihc.jobs
        loop = QEventLoop()
        timer = QTimer(interval=100, timeout=lambda: jobs.busy or loop.quit())
        timer.start()
        loop.exec()
        if jobs.error.text():
            sys.exit(jobs.error.text())

    with mock.patch("napari.run", until_ready):
        app(["demo", "--out", out], standalone_mode=False)
    return time()


def main():
    with empty_cache() as folder, Stopwatch() as watch:
        command = [Path(sys.executable).with_name("msdamil"), "demo", "--no-gui", "--out", folder / "demo"]
        subprocess.run(command, check=True, capture_output=True)
    print(f"Without a window: {watch.seconds:.1f} s")
    with empty_cache() as folder:
        began = time()
        print(f"Until the window is ready: {in_new_process(with_window, folder / 'demo') - began:.1f} s")
