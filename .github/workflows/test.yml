name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.14"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
          cache: pip
      - uses: actions/cache@v4
        with:
          path: ~/.cache/huggingface
          key: encoders-${{ runner.os }}
      - if: runner.os == 'Linux'
        run: .ci/run
      - if: runner.os == 'Windows'
        name: Install a software OpenGL
        uses: pyvista/setup-headless-display-action@v4
      - if: runner.os != 'Linux'
        run: python -m pip install ".[test]"
      - if: runner.os != 'Linux'
        run: python -m pytest
