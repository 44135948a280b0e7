import secrets
from contextlib import contextmanager, nullcontext

import psutil
import pytest

from kgplugin.client.client import connect_locally
from tests.support import eventually, has_ended, start_engine


class Engine:
    """The engine behind the jar: its child, or `kgplugin serve`, which this restarts as a supervisor would."""

    def __init__(self, kg, server, folder):
        self.kg, self.folder = kg, folder
        self.settings = server.folder / "conf" / "kg.conf"
        self.served = None

    def process(self):
        return psutil.Process(self.kg.status()[0]["pid"])

    def kill(self, process=None):
        process = process or self.process()
        process.kill()
        eventually(lambda: has_ended(process))

    def recover(self):
        if self.served and self.served.poll() is not None:
            self._start()

    @contextmanager
    def remote(self, *flags, **settings):
        child, original = self.process(), self.settings.read_bytes()
        (self.folder / "token").write_text(secrets.token_hex(16))
        self._flags, self._settings = flags, settings
        self._start()
        self.kill(child)
        try:
            yield self
        finally:
            self.settings.write_bytes(original)
            self.served.kill()
            self.served.wait()

    def _start(self):
        self.served, self.address = start_engine(self.folder / "token", *self._flags)
        settings = {"address": self.address, "token_file": self.folder / "token"} | self._settings
        self.settings.write_text("".join(f"engine.{key}={value}\n" for key, value in settings.items()))


@pytest.fixture
def child(kg, local_server, tmp_path):
    return Engine(kg, local_server, tmp_path)


@pytest.fixture(scope="module", params=["child", "remote"])
def engine(request, local_server, tmp_path_factory):
    """One for all of a file's tests, since each new engine imports torch again."""
    with connect_locally(local_server) as kg:
        engine = Engine(kg, local_server, tmp_path_factory.mktemp("engine"))
        with engine.remote() if request.param == "remote" else nullcontext():
            yield engine
