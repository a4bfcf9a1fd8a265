"""What several benchmarks measure. Peak memory needs Linux or macOS."""

import resource
import sys


def peak_gb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e9 if sys.platform == "darwin" else 1e9 / 1024
    )
