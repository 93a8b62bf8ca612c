import os
from pathlib import Path

import pytest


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
