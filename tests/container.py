"""Neo4j from the image of docker/Dockerfile, with this checkout's `kgplugin serve` as its engine."""

import os
import secrets
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

import kgplugin
from kgplugin import paths
from kgplugin.local.server import DEFAULT_VERSION, Login, free_port
from kgplugin.local.settings import server_settings
from tests.support import start_engine


def container_is_wanted():
    choice = os.environ.get("KGPLUGIN_TEST_SERVER", "local")
    if choice not in ("local", "container"):
        raise pytest.UsageError(f"KGPLUGIN_TEST_SERVER is local or container, not '{choice}'.")
    return choice == "container"


class ContainerServer:
    """As much of `LocalServer` as tests need of any server."""

    def __init__(self, home):
        self.folder, self.port = paths.private_folder(home / "container"), free_port()
        self.login = Login(f"bolt://127.0.0.1:{self.port}", "neo4j", secrets.token_hex(16))

    def start(self):
        return self.login

    @contextmanager
    def running(self):
        """While it runs, the NEO4J_* variables lead clients and commands to it."""
        with ExitStack() as stack:
            patch = stack.enter_context(pytest.MonkeyPatch.context())
            for name, value in zip(("URI", "USERNAME", "PASSWORD"), vars(self.login).values(), strict=True):
                patch.setenv(f"NEO4J_{name}", value)
            # Its clean-up container would listen on every interface.
            patch.setenv("TESTCONTAINERS_RYUK_DISABLED", "true")
            (token := self.folder / "token").write_text(secrets.token_hex(16))
            engine, address = start_engine(token)
            stack.callback(engine.wait)
            stack.callback(engine.kill)
            try:
                stack.enter_context(self._container(address, token))
                with kgplugin.connect(plugin=True) as kg:
                    kg.status()
            except Exception as error:
                error.add_note("Neo4j did not come up in Docker. Unset KGPLUGIN_TEST_SERVER to test without it.")
                raise
            yield self

    def _container(self, engine_address, token):
        from testcontainers.core.container import DockerContainer
        from testcontainers.core.image import DockerImage
        from testcontainers.core.wait_strategies import LogMessageWaitStrategy

        image = DockerImage(
            Path(__file__).parents[1], tag="kgplugin-test", dockerfile_path="docker/Dockerfile", target="neo4j"
        ).build()
        # Only the engine opens files in the import folder, so the container needs no mount.
        imports = {"server.directories.import": paths.private_folder(self.folder / "import")}
        variables = {
            f"NEO4J_{key.replace('_', '__').replace('.', '_')}": str(value)
            for key, value in (server_settings(DEFAULT_VERSION, self.port) | imports).items()
        }
        variables |= {
            "NEO4J_AUTH": f"{self.login.user}/{self.login.password}",
            "KG_ENGINE_ADDRESS": engine_address,
            "KG_ENGINE_TOKEN_FILE": "/token",
        }
        return (
            DockerContainer(str(image), env=variables, network_mode="host")
            .with_copy_into_container(token, "/token")
            .waiting_for(LogMessageWaitStrategy(r" Started\.").with_startup_timeout(300))
        )
