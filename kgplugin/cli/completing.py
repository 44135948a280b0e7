"""Commands that write predicted links, review them and take them back."""

from typing import Any

import click

from kgplugin.cli.common import Invocation, pairs, spinner, with_invocation
from kgplugin.store.reserved import PREDICTED, RUN_MARK


@click.command()
@click.option("--model", help="Needed when there are several.")
@click.option("--type", "types", multiple=True, help="Complete this relationship type. Default: all.")
@click.option("--label", "labels", multiple=True, help="Only links from nodes with this label.")
@click.option("--node", "nodes", multiple=True, help="Only links from the node with this key or name.")
@click.option("--qualifier", "qualifiers", multiple=True, metavar="NAME=VALUE", help="Predict under this qualifier.")
@click.option("--top-k", type=int, help="The most links for each source and type. Default: 10.")
@click.option("--limit", type=int, help="The most links in all. Default: 100,000.")
@click.option("--min-confidence", type=float, help="Default: 0.5, unless --top-k or --limit is given.")
@click.option("--precision", type=float, help="The share of the links that should be true.")
@click.option("--write", is_flag=True, help="Write them as PREDICTED relationships, in a run that can be undone.")
@click.option("--estimate", is_flag=True, help="Only say how much time and memory it would take.")
@with_invocation
def complete(run: Invocation, write: bool, estimate: bool, qualifiers: tuple[str, ...], **options: Any) -> None:
    """List the links most likely to be missing, or write them."""
    config = {key: value for key, value in options.items() if value != ()} | {"qualifiers": pairs(qualifiers)}
    if estimate:
        run.show(run.kg.call("complete.estimate", **config))
    elif write:
        _write_in_background(run, "Completing", "complete.write", **config)
    else:
        with spinner("Completing"):
            links = run.kg.call("complete.stream", **config)
        run.show(links, "No link is that likely. Try a lower --min-confidence, or --limit 20 for the best.")


@click.command()
@click.option("--run", "run_id", help="Only this run's.")
@click.option("--limit", type=click.IntRange(0), default=50, show_default=True)
@with_invocation
def review(run: Invocation, run_id: str | None, limit: int) -> None:
    """List the written predictions that await a verdict, with the ids that accept and reject take."""
    rows = run.kg.cypher(
        f"MATCH (source)-[p:{PREDICTED}]->(target) WHERE p.{RUN_MARK} = coalesce($run, p.{RUN_MARK}) "
        "RETURN elementId(p) AS id, source, p.type AS type, target, p.confidence AS confidence, "
        "p.conflict AS conflict, p.evidence AS evidence ORDER BY confidence DESC LIMIT $limit",
        run=run_id,
        limit=limit,
    )
    run.show(rows, "No predictions await a verdict.")


def _verdict(verb: str, summary: str) -> click.Command:
    @click.command(verb, help=f"{summary} `kgplugin review` lists the IDS.")
    @click.argument("ids", nargs=-1, required=True)
    @with_invocation
    def command(run: Invocation, ids: tuple[str, ...]) -> None:
        for element_id in ids:
            run.show(run.kg.call(verb, element_id))

    return command


@click.command()
@with_invocation
def runs(run: Invocation) -> None:
    """List the runs that can be undone, newest first."""
    run.show(run.kg.call("run.list"), "No runs.")


@click.command()
@click.argument("run_id", metavar="RUN")
@with_invocation
def undo(run: Invocation, run_id: str) -> None:
    """Remove what a run wrote, and restore what it replaced."""
    _write_in_background(run, "Undoing", "undo", run_id)


def _write_in_background(run: Invocation, title: str, verb: str, *arguments: Any, **config: Any) -> None:
    [started] = run.kg.call(verb, *arguments, background=True, **config)
    summary = run.wait(started.pop("jobId"), title)
    run.show([{column: summary[column] for column in started}])


COMMANDS = (
    complete,
    review,
    _verdict("accept", "Turn predictions into facts."),
    _verdict("reject", "Remove predictions, never to be proposed again."),
    runs,
    undo,
)
