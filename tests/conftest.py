from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def data():
    """The folder of real tissue."""
    if not (SHARED / "data").is_dir():
        pytest.skip("the real tissue in ../shared/data is absent")
    return SHARED / "data"


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    """One feature cache for the whole run, apart from the user's."""
    with pytest.MonkeyPatch.context() as patch:
        folder = tmp_path_factory.mktemp("cache")
        patch.setenv("MSDAMIL_CACHE", str(folder))
        yield folder
