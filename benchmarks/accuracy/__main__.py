from benchmarks.command import run

run(__package__)
