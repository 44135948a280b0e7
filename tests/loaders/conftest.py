import pytest

import kgplugin
from tests.loaders.support import clear
from tests.support import wipe


@pytest.fixture(scope="module")
def client(server):
    with kgplugin.connect(plugin=True) as client:
        wipe(client)
        yield client


@pytest.fixture
def kg(client):
    """An empty database that keeps its indexes, since Neo4j plans every query again after one is dropped."""
    clear(client)
    return client


@pytest.fixture
def table(tmp_path):
    def write(text, name="table.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write
