import pytest

from tests.kit.tools import launcher


@pytest.fixture(scope="session")
def executable(tmp_path_factory):
    """Alone in its folder, so that a test can put it on PATH."""
    return launcher(tmp_path_factory.mktemp("bin"))
