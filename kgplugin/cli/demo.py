"""`kgplugin demo`: the whole job on a small graph of countries, in a Neo4j of its own."""

import shlex
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

import click

from kgplugin import paths
from kgplugin.cli.common import Invocation, progress_bar, spinner, without_connection
from kgplugin.cli.matching import flattened

if TYPE_CHECKING:
    from kgplugin.client.client import Client

_HIDDEN = [
    ["Venezuela", "SPEAKS", "Spanish"],
    ["Argentina", "SPEAKS", "Spanish"],
    ["Uruguay", "BORDERS", "Brazil"],
    ["Portugal", "PAYS_IN", "Euro"],
    ["Slovakia", "MEMBER_OF", "EU"],
    ["Poland", "MEMBER_OF", "NATO"],
    ["Chile", "IN_REGION", "SouthAmerica"],
    ["Honduras", "MEMBER_OF", "OAS"],
    ["Austria", "BORDERS", "Germany"],
]
_COMPLETENESS = 0.98  # nine facts of 550 are hidden, which so small a graph cannot show
_PATTERN = "MATCH ({name: 'Brazil'})<-[:BORDERS]-(c)-[:SPEAKS]->({name: 'Spanish'})"
_QUESTION = f"{_PATTERN} RETURN c.name AS country"


@click.command()
@click.option("--seconds", type=click.FloatRange(1), default=30, show_default=True, help="The most time to train.")
@without_connection
def demo(run: Invocation, seconds: float) -> None:
    """Load a small graph, hide some facts, train, and find them again. Your own database is left alone."""
    from kgplugin.client.client import connect_locally
    from kgplugin.local.server import LocalServer

    server = LocalServer(paths.home() / "demo")
    server.stop()
    shutil.rmtree(server.home, ignore_errors=True)
    _say(run, "Starting a Neo4j just for the demo")
    try:
        with spinner("Starting"):
            kg = connect_locally(server)
        with kg:
            tour(run, kg, seconds)
    finally:
        server.stop()
    _say(run, "What to try next")
    click.echo(
        f"""  export KGPLUGIN_HOME={shlex.quote(str(server.home))} NEO4J_URI=    # use the demo's database
  kgplugin predict Portugal PAYS_IN
  kgplugin explain "{_PATTERN} RETURN c" Uruguay
  kgplugin ui                    # a page to review those links, ask questions and see the model
  kgplugin db env                # the login, for any Bolt client
  kgplugin db stop; unset KGPLUGIN_HOME
Then your own graph: kgplugin load FILE, and kgplugin train MODEL.""",
        err=run.style != "table",
    )


def tour(run: Invocation, kg: "Client", seconds: float, steps: int | None = None) -> None:
    loaded = kg.load(Path(__file__).with_name("countries.ttl"))
    kg.cypher(
        "MATCH (source)-[r]->(target) WHERE [source.name, type(r), target.name] IN $facts DELETE r", facts=_HIDDEN
    )
    _say(run, f"Loaded {loaded['links']} facts about countries, and deleted these")
    run.show([dict(zip(("source", "type", "target"), fact, strict=True)) for fact in _HIDDEN])

    _say(run, f"CALL kg.train('countries', {{completeness: {_COMPLETENESS}}}), for up to {seconds:g} seconds")
    with progress_bar("Training") as progress:
        kg.wait(
            kg.call("train", "countries", minutes=seconds / 60, steps=steps, completeness=_COMPLETENESS)[0]["jobId"],
            progress,
        )

    _say(run, f"Which of Brazil's neighbours speak Spanish? In plain Cypher:\n{_QUESTION}")
    run.show(kg.cypher(_QUESTION))
    _say(run, "The same query, unchanged, through CALL kg.match(...):")
    run.show(list(map(flattened, kg.call("match", _QUESTION, top_k=4))))

    [written] = kg.call("complete.write", limit=15)
    _say(run, f"CALL kg.complete.write({{limit: 15}}) wrote these PREDICTED links, as run {written['run']}")
    run.show(
        kg.cypher(
            "MATCH (source)-[p:PREDICTED]->(target) RETURN source, p.type AS type, target, p.confidence AS confidence, "
            "[source.name, p.type, target.name] IN $facts AS deleted, p.evidence AS because ORDER BY confidence DESC",
            facts=_HIDDEN,
        )
    )


def _say(run: Invocation, text: str) -> None:
    click.secho(f"\n{text}", bold=True, err=run.style != "table")


COMMANDS = (demo,)
