"""Commands for projections and jobs."""

from typing import Any

import click

from kgplugin.cli.common import Invocation, pairs, with_invocation


@click.group()
def graph() -> None:
    """Name subgraphs to train on."""


@graph.command()
@click.argument("name")
@click.option("--label", "labels", multiple=True, help="Keep nodes with this label.")
@click.option("--type", "types", multiple=True, help="Keep relationships of this type.")
@click.option("--cypher", help="Keep what this query returns.")
@click.option("--param", "params", multiple=True, metavar="NAME=VALUE", help="A parameter of that query.")
@click.option("--around", multiple=True, metavar="KEY", help="Keep what lies within --hops of this node.")
@click.option("--hops", type=int, help="Default: 2.")
@click.option("--key", "keys", multiple=True, metavar="[LABEL=]PROPERTY", help="What identifies a node.")
@click.option("--qualifier", "qualifiers", multiple=True, help="A relationship property to use as a qualifier.")
@click.option("--confidence", help="The relationship property that holds the confidence.")
@with_invocation
def project(run: Invocation, name: str, keys: tuple[str, ...], params: tuple[str, ...], **config: Any) -> None:
    """Name a subgraph."""
    key = keys[0] if len(keys) == 1 and "=" not in keys[0] else pairs(keys) or None
    given = {option: value for option, value in config.items() if value != ()}
    run.show(run.kg.call("graph.project", name, key=key, params=pairs(params), **given))


@graph.command("list")
@with_invocation
def list_graphs(run: Invocation) -> None:
    """List your projections."""
    run.show(run.kg.call("graph.list"), "No projections: models train on the whole database.")


@graph.command()
@click.argument("name")
@with_invocation
def drop(run: Invocation, name: str) -> None:
    """Forget a projection."""
    run.show(run.kg.call("graph.drop", name))


@click.group()
def job() -> None:
    """Watch and stop background work."""


@job.command("list")
@with_invocation
def list_jobs(run: Invocation) -> None:
    """List your jobs, newest first."""
    hidden = () if run.json else ("log", "result")
    run.show([{key: row[key] for key in row if key not in hidden} for row in run.kg.call("job.list")], "No jobs.")


@job.command()
@click.argument("job_id")
@with_invocation
def wait(run: Invocation, job_id: str) -> None:
    """Wait for a job, and show its result."""
    run.show([run.wait(job_id, "Waiting")])


@job.command()
@click.argument("job_id")
@with_invocation
def cancel(run: Invocation, job_id: str) -> None:
    """Stop a job."""
    run.show(run.kg.call("job.cancel", job_id))


COMMANDS = graph, job
