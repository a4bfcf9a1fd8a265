"""Measurements too slow or too noisy for a test. Run them from the repository: `python -m benchmarks.speed`.

A benchmark is one module in accuracy/, speed/ or robustness/. The first line of its docstring lists it, and
the annotated arguments of its `main` are its command line. It may import the helpers in tests/.
"""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
DATA = SHARED / "data"

sys.path.append(str(ROOT / "tests"))
