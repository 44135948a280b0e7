"""Fixtures for a real Neo4j. docs/architecture.md lists the variables that choose it."""

import filecmp
import os
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from click.testing import CliRunner
from filelock import FileLock
from hypothesis import HealthCheck, settings

import kgplugin
from kgplugin.cli.main import main
from kgplugin.client.client import connect_locally
from kgplugin.local.server import LocalServer
from kgplugin.local.tools import plugin_jar
from tests.container import ContainerServer, container_is_wanted
from tests.support import wipe

ROOT = Path(__file__).parents[1]
# Workers take whole files in this order, and then the rest, so that they end together on short ones.
LONGEST_FIRST = "engine", "operations", "cli", "training", "loaders", "formats", "test_main_job.py", "store", "models"
# A test's JVM lives too briefly to gain from the optimising compiler, which takes a core from the other worker.
JVM_FLAGS = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=240m -Xms512m"

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")


def pytest_configure(config):
    """Workers, and the engines that they start, inherit an equal share of the cores."""
    if workers := config.getoption("numprocesses", None):
        for library in "OMP", "MKL", "OPENBLAS":
            os.environ.setdefault(f"{library}_NUM_THREADS", str(max(1, os.cpu_count() // workers)))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"server", "local_server"} & set(item.fixturenames):
            item.add_marker("integration")
    if "PYTEST_XDIST_WORKER" in os.environ:
        places = {name: place for place, name in enumerate(LONGEST_FIRST)}
        items.sort(key=lambda item: places.get(item.path.relative_to(ROOT / "tests").parts[0], len(places)))


def kept_home():
    """The home whose server outlives the run. Of several workers, the first has it."""
    return os.environ.get("KGPLUGIN_TEST_HOME") if os.environ.get("PYTEST_XDIST_WORKER", "gw0") == "gw0" else None


@pytest.fixture(scope="session", autouse=True)
def home(tmp_path_factory):
    """No test can reach the user's own database or models."""
    folder = Path(kept_home() or tmp_path_factory.mktemp("home"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KGPLUGIN_HOME", str(folder))
        patch.setenv("JDK_JAVA_OPTIONS", os.environ.get("JDK_JAVA_OPTIONS", JVM_FLAGS))
        for name in "URI", "USERNAME", "PASSWORD", "DATABASE":
            patch.delenv(f"NEO4J_{name}", raising=False)
        yield folder


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("KGPLUGIN_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        give_up = pytest.fail if os.environ.get("KGPLUGIN_TEST_REQUIRE_DATA") else pytest.skip
        give_up(f"needs the benchmark data, which is not in {folder}: set KGPLUGIN_DATA")
    return folder


@pytest.fixture(scope="session")
def cases():
    return ROOT / "tests" / "cases"


@pytest.fixture(scope="session")
def local_server(home):
    """Started by the same code as `kgplugin db start`. A test that asks for it talks to no other."""
    server = LocalServer(home)
    with FileLock(home / "tests.lock"):
        if running := server.process():
            if not filecmp.cmp(plugin_jar(), server.folder / "plugins" / "kgplugin.jar", shallow=False):
                server.stop()
            else:
                for engine in running.children():
                    with suppress(psutil.NoSuchProcess):
                        engine.kill()
        try:
            server.start()
            if language := os.environ.get("KGPLUGIN_TEST_CYPHER"):
                with connect_locally(server) as kg:
                    kg.cypher(f"ALTER DATABASE neo4j SET DEFAULT LANGUAGE CYPHER {int(language)}")
            yield server
        finally:
            if not kept_home():
                server.stop()


@pytest.fixture(scope="session")
def server(request, home):
    """The local server, unless a container is asked for."""
    if container_is_wanted():
        with ContainerServer(home).running() as container:
            yield container
    else:
        yield request.getfixturevalue("local_server")


@pytest.fixture(autouse=True)
def _leave_the_container(request, monkeypatch):
    if "local_server" in request.fixturenames:
        monkeypatch.delenv("NEO4J_URI", raising=False)


@pytest.fixture
def kg(server):
    """A client that goes through the jar, on an empty database with no models."""
    with kgplugin.connect(plugin=True) as client:
        wipe(client)
        yield client


@pytest.fixture
def kg_bolt(kg):
    """A client of the same database that runs every verb in this process, as where no jar can be installed."""
    with kgplugin.connect(plugin=False) as client:
        yield client


@pytest.fixture(params=["jar", "bolt"])
def kg_either(request, server):
    return request.getfixturevalue("kg" if request.param == "jar" else "kg_bolt")


@pytest.fixture
def database(kg_bolt):
    return kg_bolt.database


@pytest.fixture
def cli():
    """Runs a command, checks its exit code and returns click's result."""

    def run(*arguments, code=0, **options):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)
        assert result.exit_code == code, result.output
        return result

    return run
