"""`kgplugin.connect` and the object that it returns."""

import logging
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self, Unpack

from kgplugin import paths
from kgplugin.client.forwarding import checking_keywords
from kgplugin.client.methods import ExportKeywords, LoadKeywords, Verbs
from kgplugin.client.values import Rows, marked, with_entities
from kgplugin.errors import Cancelled, unknown
from kgplugin.options import parse_options
from kgplugin.progress import Progress
from kgplugin.store.bolt import BoltDatabase
from kgplugin.store.database import Row
from kgplugin.verbs import VERBS

if TYPE_CHECKING:
    from kgplugin.graph.tensors import GraphTensors
    from kgplugin.local.server import LocalServer
    from kgplugin.runtime.context import Context
    from kgplugin.runtime.workspaces import Workspaces

_POLL_SECONDS = 0.25
_ANSWER_COLUMNS = {"query": "node", "predict": "node", "match": "row"}


def connect(
    uri: str | None = None,
    user: str | None = None,
    password: str | None = None,
    database: str | None = None,
    plugin: bool | None = None,
) -> "Client":
    """Connect as the arguments say, else as the NEO4J_* variables do, else to the local Neo4j, started on demand.

    Verbs go through the procedures where the jar is installed, and otherwise run in this process. `plugin` decides.
    """
    uri, database = uri or os.environ.get("NEO4J_URI"), database or os.environ.get("NEO4J_DATABASE")
    if not uri:
        from kgplugin.local.server import LocalServer

        return connect_locally(LocalServer(), user, password, database, plugin)
    user, password = user or os.environ.get("NEO4J_USERNAME", "neo4j"), password or os.environ.get("NEO4J_PASSWORD", "")
    return Client(BoltDatabase(uri, user, password, database), plugin)


def connect_locally(
    server: "LocalServer",
    user: str | None = None,
    password: str | None = None,
    database: str | None = None,
    plugin: bool | None = None,
) -> "Client":
    login = server.start()
    bolt = BoltDatabase(login.uri, user or login.user, password or login.password, database)
    return Client(bolt, plugin is not False, server)


class Client(Verbs):
    """Every procedure as a method, with its config as keywords: `kg.complete.write(min_confidence=0.8)`."""

    def __init__(self, database: BoltDatabase, plugin: bool | None = None, server: "LocalServer | None" = None) -> None:
        super().__init__(self._call_as_method)
        self.database = database
        self.server = server  # the local Neo4j, if that is what this talks to
        self._plugin = plugin

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.database.close()

    @cached_property
    def has_plugin(self) -> bool:
        if self._plugin is not None:
            return self._plugin
        return bool(self.database.read("SHOW PROCEDURES YIELD name WHERE name = 'kg.status'"))

    def cypher(self, query: str, /, **parameters: Any) -> Rows[Row]:
        """Run any Cypher statement. In a cluster it goes to the writer, as the verbs do."""
        return Rows(self.database.run(query, parameters, writes=True))

    @checking_keywords()
    def call(self, verb: str, /, *arguments: Any, **config: Any) -> Rows[Row]:
        """Run `kg.<verb>`. Config keys may be in snake_case; those set to None are left out."""
        if verb not in VERBS:
            raise unknown("verb", verb, VERBS)
        rows = self._call(verb, marked([*arguments, _config_map(config)]))
        rows.notice = rows[0].get("notice") if rows else None
        if rows and verb in _ANSWER_COLUMNS and rows[0][_ANSWER_COLUMNS[verb]] is None:
            rows.clear()  # it only carried the notice
        return rows

    def _call_as_method(self, verb: str, /, *arguments: Any, **config: Any) -> Rows[Row]:
        rows = self.call(verb, *arguments, **config)
        if rows.notice and not rows:
            logging.getLogger("kgplugin").warning(rows.notice)
        return rows

    def _call(self, verb: str, values: list[Any]) -> Rows[Row]:
        if not self.has_plugin:
            from kgplugin.runtime.dispatch import dispatch

            return Rows(with_entities(self.database, dispatch(self.context(), verb, values)))
        parameters = {f"a{position}": value for position, value in enumerate(values)}
        query = f"CALL kg.{VERBS[verb].name}({', '.join(f'${name}' for name in parameters)})"
        # Each member of a cluster has its own models and jobs, so even a verb that only reads goes to the writer.
        return Rows(self.database.run(query, parameters, writes=True))

    def wait(self, job_id: str, progress: Progress | None = None) -> Row:
        """Wait for a job and return its result. An interrupt cancels the job."""
        try:
            while (job := self.call("job.wait", job_id, seconds=_POLL_SECONDS)[0])["status"] == "running":
                if progress:
                    progress.report(job["progress"], job["message"])
        except KeyboardInterrupt:
            self.call("job.cancel", job_id)
            raise
        if job["status"] == "cancelled":
            raise Cancelled(f"Job {job_id} was cancelled.")
        return job["result"]

    @checking_keywords()
    def load(self, inputs: Any = (), /, *, progress: Progress | None = None, **config: Unpack[LoadKeywords]) -> Row:
        """Load a path, a data frame, an rdflib graph or a list of them, read by this process. Returns the summary."""
        from kgloaders.read import as_list
        from kgplugin.local.offline_import import import_offline
        from kgplugin.operations.load import LoadOptions, load_inputs

        labels = as_list(config.pop("labels", []))
        options = parse_options(LoadOptions, _config_map(config))
        importer = partial(import_offline, self.server, self.database, self._has_running_jobs) if self.server else None
        return load_inputs(self.context(progress), inputs, options, labels, importer)

    def _has_running_jobs(self) -> bool:
        return any(job["status"] == "running" for job in self.call("job.list"))

    @checking_keywords()
    def export(
        self,
        file: str | os.PathLike[str] | None = None,
        /,
        *,
        progress: Progress | None = None,
        **config: Unpack[ExportKeywords],
    ) -> Row:
        """Write RDF 1.2, a table or statements to a file, or else `nodes` and `relationships`. Returns the summary."""
        from kgplugin.operations.export import ExportOptions, export

        return export(self.context(progress), file, parse_options(ExportOptions, _config_map(config)))

    def tensors(self, graph: str | None = None, device: str = "auto") -> "GraphTensors":
        """A projection, or the whole database, as tensors."""
        from kgplugin.graph.packing import unpack
        from kgplugin.graph.tensors import GraphTensors, choose_device

        chosen = choose_device(device)
        unpacked, node_ids, relationship_ids = unpack(self.call("graph.export", graph=graph)[0]["graph"])
        return GraphTensors.of(unpacked, chosen, node_ids, relationship_ids)

    @contextmanager
    def pinned(self) -> Iterator[None]:
        """Without the jar each call exports the graph again. In here only the first does, so changes go unseen."""
        self.database.pin = object()
        try:
            yield
        finally:
            self.database.pin = None

    def context(self, progress: Progress | None = None) -> "Context":
        """For running an operation in this process."""
        from kgplugin.runtime.context import Context

        return Context(self.database, self._workspaces.of(self.database), progress)

    @cached_property
    def _workspaces(self) -> "Workspaces":
        from kgplugin.runtime.workspaces import Workspaces

        return Workspaces(self.server.home if self.server else paths.home())


def _config_map(keywords: Mapping[str, Any]) -> dict[str, Any]:
    return {re.sub("_(.)", lambda x: x[1].upper(), key): value for key, value in keywords.items() if value is not None}
