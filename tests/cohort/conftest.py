import pytest


@pytest.fixture
def touch(tmp_path):
    """Make empty files below the test's folder: reading a cohort never opens a slide."""

    def make(*names):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).touch()

    return make
