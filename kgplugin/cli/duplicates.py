"""The command that finds duplicates."""

from typing import Any

import click

from kgplugin.cli.common import Invocation, spinner, with_invocation
from kgplugin.cli.completing import write_in_background

_NONE = "No pair is that likely. Try a lower --min-confidence."


@click.command()
@click.option("--label", "labels", multiple=True, help="Compare the nodes with these labels with each other.")
@click.option("--property", "properties", multiple=True, help="Compare this property. Default: all.")
@click.option("--across", metavar="PROPERTY", help="Names each node's source. A source has no duplicates of its own.")
@click.option("--min-confidence", type=float, help="Default: 0.5.")
@click.option("--limit", type=int, help="The most pairs. Default: 100,000.")
@click.option("--graph", help="Only within this projection.")
@click.option("--write", is_flag=True, help="Write them as predictions of SAME_AS, in a run that can be undone.")
@click.option("--types", is_flag=True, help="List the relationship types that mean the same instead.")
@with_invocation
def duplicates(run: Invocation, write: bool, types: bool, **options: Any) -> None:
    """List the nodes that are likely to stand for the same thing, or write them for review. Nothing is merged."""
    config = {key: value for key, value in options.items() if value not in ((), None)}
    if types and (write or config.keys() & {"labels", "properties", "across"}):
        raise click.UsageError("--types takes only --min-confidence, --limit and --graph.")
    if write:
        write_in_background(run, "Finding duplicates", "duplicates.write", **config)
        return
    with spinner("Finding duplicates"):
        pairs = run.kg.call("duplicates.types" if types else "duplicates.stream", **config)
    run.show(pairs if run.json else [pair | {"evidence": " | ".join(pair["evidence"])} for pair in pairs], _NONE)


COMMANDS = (duplicates,)
