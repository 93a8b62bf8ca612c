import os
import tempfile
from pathlib import Path

# Before any library reads them: test workers share the cores, and the user's cache stays untouched.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["OMP_WAIT_POLICY"] = "passive"
_CACHE = tempfile.TemporaryDirectory()
os.environ["OTGM_CACHE"] = _CACHE.name

import pytest  # noqa: E402
from made_up import make_table  # noqa: E402


def pytest_collection_modifyitems(items):
    """Whole calls are slow. They go first, so that no worker ends long after the others."""
    items.sort(key=lambda item: item.path.parent.name not in ("workflow", "commands"))


def _folder_from(variable):
    if not os.environ.get(variable):
        pytest.skip(f"{variable} is not set, and this test needs real files")
    return Path(os.environ[variable]).resolve()


@pytest.fixture(scope="session")
def data_dir():
    return _folder_from("OTGM_DATA")


@pytest.fixture(scope="session")
def samples_dir():
    return _folder_from("OTGM_SAMPLES")


@pytest.fixture(scope="session")
def table(tmp_path_factory):
    """A made-up keypoint set in a user's format. Tests must not change it."""
    return make_table(tmp_path_factory.mktemp("table"))
