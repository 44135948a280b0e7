"""What the engine does with a connection from the jar: a handshake, then one conversation after another."""

import hmac
import logging
import socket
import threading
from contextlib import suppress
from pathlib import Path

import msgspec

from kgplugin.engine.host import HostDatabase
from kgplugin.engine.login import Login, Logins
from kgplugin.engine.wire import Channel, Message
from kgplugin.errors import KgError, to_text
from kgplugin.progress import Progress
from kgplugin.runtime.context import Context, Workspace
from kgplugin.runtime.dispatch import dispatch
from kgplugin.runtime.job_table import Job
from kgplugin.runtime.workspaces import Workspaces
from kgplugin.store.database import Row
from kgplugin.version import __version__

_HELLO_BYTES = 4096
_HELLO_SECONDS = 10
_log = logging.getLogger(__name__)


class Service:
    def __init__(self, home: Path, token: str = "") -> None:
        self._token = token
        self._workspaces, self._logins = Workspaces(home), Logins()
        self._calls: dict[str, Progress] = {}
        self._unstarted: dict[str, tuple[Job, Workspace, Login]] = {}
        threading.Thread(target=self._workspaces.keep_evicting, name="eviction", daemon=True).start()

    def converse(self, connection: socket.socket) -> None:
        """Serve one connection until it closes."""
        channel = Channel(connection)
        with suppress(OSError, msgspec.DecodeError):
            connection.settimeout(_HELLO_SECONDS)
            refusal = self._refusal(channel.receive(_HELLO_BYTES))
            connection.settimeout(None)
            channel.send({"refused": refusal})
            while not refusal:
                opening = channel.receive()
                if opening["op"] == "cancel":
                    self._calls.get(opening["id"], Progress()).cancelled.set()
                    channel.send({})
                else:
                    self._answer(channel, opening)

    def _refusal(self, hello: Message) -> str | None:
        if not hmac.compare_digest(str(hello.get("token")).encode(), self._token.encode()):
            return "The engine refused the token. Check engine.token_file in kg.conf."
        if hello.get("version") != __version__:
            return f"The jar is version {hello.get('version')} and the engine {__version__}. Install matching ones."
        return None

    def _answer(self, channel: Channel, opening: Message) -> None:
        self._calls[opening["id"]] = Progress()
        try:
            channel.send({})
            is_job = opening["op"] == "job"
            rows = self._run_job(channel, opening) if is_job else self._call(channel, opening)
            channel.send({"op": "done", "rows": rows})
        except Exception as error:
            if not isinstance(error, KgError | ConnectionError):
                _log.exception("kg.%s failed", opening.get("verb"))
            channel.send({"op": "done", "error": to_text(error)})
        finally:
            del self._calls[opening["id"]]

    def _call(self, channel: Channel, opening: Message) -> list[Row]:
        login = self._logins.read(opening["login"])
        database = HostDatabase(channel, opening["database"], login, opening["importFolder"], in_call=True)
        workspace = self._workspaces.of(database)

        def launch(job: Job) -> None:
            self._unstarted[job.id] = job, workspace, login
            database.request("job", job=job.id)

        context = Context(database, workspace, self._calls[opening["id"]], launch, opening["yielded"])
        return dispatch(context, opening["verb"], opening["arguments"])

    def _run_job(self, channel: Channel, opening: Message) -> list[Row]:
        job, workspace, login = self._unstarted.pop(opening["job"])
        self._calls[opening["id"]] = job.progress
        database = HostDatabase(channel, opening["database"], login, opening["importFolder"], in_call=False)
        job.run(Context(database, workspace, job.progress))
        return []
