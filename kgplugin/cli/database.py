"""Commands for the server and the engine."""

import os
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from kgplugin.cli.common import Invocation, pairs, with_invocation, without_connection

if TYPE_CHECKING:
    from kgplugin.local.server import LocalServer

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def _server() -> "LocalServer":
    from kgplugin.local.server import LocalServer

    return LocalServer()


def _show_state(run: Invocation, server: "LocalServer") -> None:
    process = server.process()
    running = {"uri": server.start().uri, "pid": process.pid} if process else {"uri": None, "pid": None}
    run.show([{"running": bool(process), **running, "version": server.version, "home": str(server.folder)}])


@click.group()
def db() -> None:
    """Run the local Neo4j, with the plugin installed."""


@db.command()
@without_connection
def start(run: Invocation) -> None:
    """Start it, fetching Neo4j the first time."""
    server = _server()
    server.start()
    _show_state(run, server)


@db.command()
@without_connection
def stop(run: Invocation) -> None:
    """Stop it. Its data stays."""
    server = _server()
    server.stop()
    _show_state(run, server)


@db.command("status")
@without_connection
def db_status(run: Invocation) -> None:
    """Say whether it runs, and where."""
    _show_state(run, _server())


@db.command()
@without_connection
def env(run: Invocation) -> None:
    """Print its login for a shell to eval, starting it if need be."""
    login = _server().start()
    if run.style != "table":
        run.show([vars(login)])
        return
    for name, value in ("URI", login.uri), ("USERNAME", login.user), ("PASSWORD", login.password):
        click.echo(f"export NEO4J_{name}={shlex.quote(value)}")


@click.command()
@click.argument("statement")
@click.option("--param", "params", multiple=True, metavar="NAME=VALUE", help="A parameter, as JSON or text.")
@with_invocation
def cypher(run: Invocation, statement: str, params: tuple[str, ...]) -> None:
    """Run one Cypher statement, or with - the one on standard input."""
    run.show(run.kg.cypher(sys.stdin.read() if statement == "-" else statement, **pairs(params)))


@click.command()
@with_invocation
def status(run: Invocation) -> None:
    """Show the engine's version, process and load."""
    run.show(run.kg.call("status"))


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="Beyond loopback, TLS is required.")
@click.option("--port", type=click.IntRange(0, 65535), default=7690, show_default=True)
@click.option("--token-file", type=_FILE, required=True, envvar="KG_ENGINE_TOKEN_FILE", help="The jar's shared secret.")
@click.option("--certificate", type=_FILE, help="A PEM certificate, for TLS.")
@click.option("--key", type=_FILE, help="Its private key.")
def serve(host: str, port: int, token_file: Path, certificate: Path | None, key: Path | None) -> None:
    """Run the engine for a Neo4j on another host."""
    from kgplugin.engine.listen import serve_tcp

    serve_tcp(host, port, token_file.read_text().strip(), certificate, key)


@click.command()
@click.argument("neo4j_home", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--remove", is_flag=True, help="Take the jar and its settings out again. Models and data stay.")
@without_connection
def install(run: Invocation, neo4j_home: Path, remove: bool) -> None:
    """Put the plugin into an existing Neo4j."""
    from kgplugin.local import install as installer

    files = (installer.uninstall if remove else installer.install)(neo4j_home)
    run.show([{"removed" if remove else "written": str(file)} for file in files], "The plugin is not installed there.")
    if files:
        click.echo("Restart Neo4j for this to take effect.", err=True)


@click.command()
@with_invocation
def doctor(run: Invocation) -> None:
    """Check each link from here to the graph, and name the fix."""
    from kgplugin.local.doctor import examine

    rows = list(examine(lambda: run.kg, local=not (run.login["uri"] or os.environ.get("NEO4J_URI"))))
    run.show(rows)
    if not rows[-1]["ok"]:
        raise SystemExit(1)


COMMANDS = db, cypher, status, serve, install, doctor
