"""Checks each link from this command to the graph, and names the fix for the first that is broken."""

import os
import platform
from collections.abc import Callable, Iterator
from typing import Any

from kgplugin.client.client import Client
from kgplugin.errors import KgError
from kgplugin.local.install import require_platform
from kgplugin.local.tools import plugin_jar
from kgplugin.store.database import Row
from kgplugin.verbs import VERBS
from kgplugin.version import __version__


def examine(connect: Callable[[], Client], local: bool) -> Iterator[Row]:
    """One row a check, up to the first that fails."""
    checks: list[tuple[str, Callable[[], Any], str | None]] = []
    if local:
        checks += [("platform", _platform, None), ("jar", plugin_jar, None)]
    checks += [
        ("neo4j", lambda: _server(connect()), "Check NEO4J_URI and the login, or unset them to use the local Neo4j."),
        ("procedures", lambda: _procedures(connect()), "Run `kgplugin install NEO4J_HOME` and restart Neo4j."),
        ("engine", lambda: _engine(connect()), "Check conf/kg.conf, and that Neo4j's user can run that Python."),
        ("graph", lambda: _graph(connect()), "The user needs read access to the graph."),
        ("models", lambda: f"{len(connect().call('model.list'))} stored", "Reinstall kgplugin where the engine runs."),
        (
            "device",
            lambda: connect().call("status", device=True)[0]["device"],
            "Reinstall torch where the engine runs.",
        ),
    ]
    for name, check, fix in checks:
        try:
            yield {"check": name, "ok": True, "detail": str(check()), "fix": None}
        except (KgError, OSError) as error:
            yield {"check": name, "ok": False, "detail": str(error), "fix": fix}
            return


def _platform() -> str:
    require_platform()
    return f"{platform.system()} {platform.machine()}"


def _server(kg: Client) -> str:
    [row, *_] = kg.cypher("CALL dbms.components() YIELD versions, edition RETURN versions[0] AS version, edition")
    if tuple(int(part) for part in row["version"].split("-")[0].split(".")[:2]) < (5, 26):
        raise KgError(f"Neo4j {row['version']} is too old: upgrade to 5.26 or later.")
    return f"{row['version']} {row['edition']} at {kg.database.uri}"


def _procedures(kg: Client) -> str:
    names = {row["name"] for row in kg.cypher("SHOW PROCEDURES YIELD name WHERE name STARTS WITH 'kg.'")}
    if not names:
        return "none: verbs run in this process. For CALL kg.*, run `kgplugin install NEO4J_HOME` and restart Neo4j"
    if missing := sorted({f"kg.{verb}" for verb in VERBS} - names):
        raise KgError(f"Missing: {', '.join(missing)}.")
    return f"{len(names)} installed"


def _engine(kg: Client) -> str:
    [row] = kg.call("status")
    if row["version"] != __version__:
        raise KgError(f"The engine is version {row['version']} and this command {__version__}.")
    return f"{row['version']}, " + ("this process" if row["pid"] == os.getpid() else f"process {row['pid']}")


def _graph(kg: Client) -> str:
    [row] = kg.cypher("RETURN COUNT { () } AS nodes, COUNT { ()-->() } AS relationships")
    return f"{row['nodes']:,} nodes, {row['relationships']:,} relationships"
