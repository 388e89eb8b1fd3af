import zipfile
from pathlib import Path

import pytest


def unpack_release(folder, release="v1"):
    """The inputs and the results of a release's tiny runs."""
    with zipfile.ZipFile(
        Path(__file__).parents[1] / f"migrations/released/{release}.zip"
    ) as archive:
        archive.extractall(folder)
    return folder


@pytest.fixture(scope="session", params=["v1", "v2"])
def stored(request, tmp_path_factory):
    return unpack_release(tmp_path_factory.mktemp("stored"), request.param) / "results/pinned"
