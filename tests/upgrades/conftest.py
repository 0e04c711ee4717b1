import io
import subprocess
import tarfile

import pytest

from tests.drills.site import ROOT

FIRST_RELEASE = "c0b122f"


@pytest.fixture(scope="session")
def first_release(tmp_path_factory):
    """A folder with its code and its manual."""
    command = ["git", "archive", FIRST_RELEASE, "autobid", "README.md", "docs"]
    try:
        archive = subprocess.run(command, cwd=ROOT, capture_output=True, check=True)
    except (FileNotFoundError, subprocess.CalledProcessError):
        # Under CI too, where a clone may be shallow.
        pytest.skip(f"{FIRST_RELEASE} is not here; `git fetch --unshallow` gets it")
    folder = tmp_path_factory.mktemp(FIRST_RELEASE)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return folder
