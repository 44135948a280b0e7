"""The database through the jar, which serves each request as the user who made the call."""

import re
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from kgplugin.engine.login import Login
from kgplugin.engine.wire import Channel
from kgplugin.errors import Cancelled
from kgplugin.store.database import Changes, Database, Identity, Parameters, Row, Topology, server_error
from kgplugin.store.retry import retrying

_RECORD = np.dtype([("id", "<i8"), ("start", "<i8"), ("end", "<i8"), ("type", "<i4")])


class HostDatabase(Database):
    """Lasts for one call or job, and belongs to its thread."""

    def __init__(self, channel: Channel, name: str, login: Login, import_folder: str | None, in_call: bool) -> None:
        self._channel = channel
        self._in_transaction = in_call
        self.login = login
        self.name, self.user = name, login.user
        self.accounts_version, self.privileges = (login.identity, login.system_transaction), login.privileges
        self.import_folder = Path(import_folder) if import_folder else None

    def request(self, op: str, chunks: list[bytes] | None = None, **details: Any) -> Any:
        try:
            self._channel.send({"op": op, **details})
            while "chunk" in (reply := self._channel.receive()) and chunks is not None:
                chunks.append(reply["chunk"])
        except OSError:
            raise Cancelled("Neo4j ended the call.") from None
        if "error" in reply:
            raise server_error(reply["code"], reply["error"])
        return reply["result"]

    def read(self, query: str, parameters: Parameters = None) -> list[Row]:
        return retrying(lambda: self._execute("read", query, parameters))

    def write(self, query: str, parameters: Parameters = None) -> list[Row]:
        if self._in_transaction:
            return self._execute("write", query, parameters)
        return self.write_apart(query, parameters)

    def write_apart(self, query: str, parameters: Parameters = None) -> list[Row]:
        return retrying(lambda: self._execute("writeApart", query, parameters))

    @contextmanager
    def transaction(self) -> Iterator[None]:
        if self._in_transaction:
            yield
            return
        self.request("begin")
        self._in_transaction, commit = True, False
        try:
            yield
            commit = True
        finally:
            self._in_transaction = False
            self.request("end", commit=commit)

    def topology(self, types: Sequence[str] | None) -> Topology:
        chunks: list[bytes] = []
        names = self.request("topology", chunks, types=types)
        records = [np.frombuffer(chunk, _RECORD) for chunk in chunks]
        ids, starts, ends, codes = (
            np.concatenate([r[name] for r in records]) for name in ("id", "start", "end", "type")
        )
        return Topology(ids, starts, ends, codes, tuple(names))

    def constraints(self) -> list[Row]:
        return self.request("constraints")

    def changes(self, cursor: Any) -> Changes:
        return Changes(**self.request("changes", cursor=cursor))

    def identity(self) -> Identity:
        return self.login.identity

    def users(self) -> dict[str, str]:
        return self.request("users")

    def is_admin(self) -> bool:
        return self.login.is_admin

    def is_blocking_others(self) -> bool:
        # A commit that waits for a lock does not say whose it is, so any write of the caller's counts.
        if self.request("hasWritten"):
            return True
        # Readers hold locks too, which stop changes to the schema. The caller's transaction knows itself by
        # this statement's text.
        mark = uuid.uuid4().hex
        rows = self.write(f"SHOW TRANSACTIONS YIELD transactionId, status, currentQuery AS query_{mark}")
        own = [row["transactionId"] for row in rows if mark in (row[f"query_{mark}"] or "")]
        return any(name in re.findall(r"[^][, ]+", row["status"]) for row in rows for name in own)

    def _execute(self, op: str, query: str, parameters: Parameters) -> list[Row]:
        return self.request(op, query=f"CYPHER 5 {query}", parameters=dict(parameters or {}))
