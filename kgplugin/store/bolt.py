"""The database over Bolt, with the user's own login."""

import threading
from asyncio import CancelledError
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import neo4j
from neo4j import exceptions

from kgplugin.errors import DatabaseError, InputError, KgError, OutcomeUnknown, from_text
from kgplugin.store.database import Changes, Database, Parameters, Row, plain, server_error
from kgplugin.store.retry import Unavailable, retrying


@contextmanager
def translated_errors(auto_commit: bool = False) -> Iterator[None]:
    """`auto_commit` is for a write that commits without being asked, so that any lost connection hides its outcome."""
    try:
        yield
    except exceptions.AuthError:
        raise InputError("Neo4j refused the login. Check NEO4J_USERNAME and NEO4J_PASSWORD.") from None
    except exceptions.Neo4jError as error:
        raise from_text(error.message or "") or _refusal(error) from None
    except exceptions.IncompleteCommit:
        raise OutcomeUnknown("The connection to Neo4j broke during a commit, which may have happened.") from None
    except exceptions.ConfigurationError as error:
        raise InputError(f"Bad Neo4j address: {error}") from None
    except exceptions.DriverError as error:
        message = f"Cannot reach Neo4j: {str(error).splitlines()[0].rstrip('.:')}."
        if not error.is_retryable():
            raise DatabaseError(message) from None
        if auto_commit:
            raise OutcomeUnknown(f"{message} The statement may have been committed.") from None
        raise Unavailable(message) from None


def _refusal(error: exceptions.Neo4jError) -> KgError:
    ours = server_error(error.code or "", error.message or "")
    # A transaction that outgrew the server's memory would do so again. The loader splits it instead.
    if isinstance(ours, DatabaseError) and error.is_retryable() and "memory.transaction" not in str(ours):
        return Unavailable(str(ours))
    return ours


class BoltDatabase(Database):
    """Threads may share it: each has its own open transaction."""

    def __init__(self, uri: str, user: str, password: str, name: str | None = None) -> None:
        self.uri, self.user = uri, user
        self.pin: object | None = None  # while it stays the same, the user promises that the graph does too
        self._open = threading.local()
        with translated_errors():
            self.driver = neo4j.GraphDatabase.driver(
                uri, auth=(user, password), notifications_min_severity="OFF", telemetry_disabled=True
            )
            with _closing(self.driver.session(database=name)) as session:
                self.name = session.run("RETURN 1").consume().database or ""

    def close(self) -> None:
        self.driver.close()

    def run(self, query: str, parameters: Parameters = None, writes: bool = True) -> list[Row]:
        """A statement exactly as given, in a transaction of its own."""
        with translated_errors(auto_commit=writes), self._session(writes) as session:
            return _rows(session.run(query, plain(parameters)))

    def read(self, query: str, parameters: Parameters = None) -> list[Row]:
        return retrying(lambda: self.run(f"CYPHER 5 {query}", parameters, writes=False))

    def write(self, query: str, parameters: Parameters = None) -> list[Row]:
        if transaction := getattr(self._open, "transaction", None):
            with translated_errors():
                return _rows(transaction.run(f"CYPHER 5 {query}", plain(parameters)))
        return self.write_apart(query, parameters)

    def write_apart(self, query: str, parameters: Parameters = None) -> list[Row]:
        return retrying(lambda: self._commit(f"CYPHER 5 {query}", parameters))

    @contextmanager
    def transaction(self) -> Iterator[None]:
        if getattr(self._open, "transaction", None):
            yield
            return
        with translated_errors(), self._session(True) as session:
            self._open.transaction = transaction = session.begin_transaction()
            try:
                yield
            finally:
                self._open.transaction = None
            # After an error, closing the session rolls back.
            transaction.commit()

    def constraints(self) -> list[Row]:
        return self.read(
            "SHOW CONSTRAINTS YIELD type, entityType, labelsOrTypes, properties "
            "WHERE entityType = 'NODE' AND (type CONTAINS 'UNIQUENESS' OR type ENDS WITH 'KEY') "
            "RETURN labelsOrTypes[0] AS label, properties"
        )

    def changes(self, cursor: Any) -> Changes:
        return Changes(self.pin, self.pin is not None and cursor is self.pin, [], [])

    def _commit(self, query: str, parameters: Parameters) -> list[Row]:
        """With an explicit commit, the driver can tell a write that failed from one whose outcome is unknown."""
        with translated_errors(), self._session(True) as session:
            transaction = session.begin_transaction()
            rows = _rows(transaction.run(query, plain(parameters)))
            transaction.commit()
            return rows

    def _session(self, writes: bool) -> AbstractContextManager[neo4j.Session]:
        # Shared bookmarks make a read on another cluster member wait for our earlier writes.
        session = self.driver.session(
            database=self.name,
            default_access_mode=neo4j.WRITE_ACCESS if writes else neo4j.READ_ACCESS,
            bookmark_manager=self.driver.execute_query_bookmark_manager,
            fetch_size=-1,
        )
        return _closing(session)


@contextmanager
def _closing(session: neo4j.Session) -> Iterator[neo4j.Session]:
    try:
        yield session
    except KeyboardInterrupt:
        # The interrupt may have cut a message in two, and a polite close would wait for the rest, or misread it.
        # A cancelled session drops its connection, which makes the server roll back.
        session.__exit__(CancelledError, CancelledError(), None)
        raise
    finally:
        session.close()


def _rows(result: neo4j.Result) -> list[Row]:
    columns = result.keys()
    return [dict(zip(columns, record, strict=True)) for record in result]
