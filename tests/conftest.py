import shutil
import subprocess

import pytest
from support.agents import Desk
from support.daemon import ROOT, Tersely
from support.mock import Mock
from support.witness import Witness

SAMPLE = ROOT / "samples/duplicate-webhooks.jsonl"


@pytest.fixture(scope="session")
def compiled(tmp_path_factory):
    """A cache that holds the bundled provider, so that each test need not compile it."""
    first = Tersely(tmp_path_factory.mktemp("home"))
    first.run("compact", SAMPLE)
    return first.home / "cache"


@pytest.fixture
def tersely(tmp_path, compiled):
    tersely = Tersely(tmp_path / "home")
    shutil.copytree(compiled, tersely.home / "cache")
    yield tersely
    tersely.stop()


@pytest.fixture
def mock():
    """A strict provider with an 8,000-token window. No test may send it a malformed request."""
    with Mock(window=8000) as mock:
        yield mock
        assert mock.invalid == []


@pytest.fixture
def sample():
    return SAMPLE


@pytest.fixture(scope="session")
def guests():
    """The folder of the test components, built from source."""
    subprocess.run([ROOT / "plugins/build", "--guests"], check=True)
    return ROOT / "target/guests"


@pytest.fixture(scope="session")
def unruly_installed(tmp_path_factory, guests):
    """A state folder in which the test guest is installed, and so compiled."""
    first = Tersely(tmp_path_factory.mktemp("home"))
    first.run("plugin", "install", guests / "unruly.wasm")
    return first.home


@pytest.fixture
def witness(tersely, unruly_installed):
    """Installs the test guest. It reports here once `witness.plugins()` is in the configuration."""
    for folder in ("plugins", "cache"):
        shutil.copytree(unruly_installed / folder, tersely.home / folder, dirs_exist_ok=True)
    with Witness() as witness:
        yield witness


@pytest.fixture
def shared():
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        pytest.skip("../shared is absent")
    return folder


@pytest.fixture
def desk_for(tersely, tmp_path):
    """Makes a user with this real agent, and a strict provider with room for it."""
    with Mock(window=1_000_000, bind_signatures=True) as mock:
        yield lambda agent: Desk(agent, tersely, mock, tmp_path)
        assert mock.invalid == []
