"""Commands that predict nodes' properties and labels."""

from collections.abc import Callable
from typing import Any

import click

from kgplugin.cli.common import Invocation, spinner, with_invocation
from kgplugin.cli.completing import write_in_background

Command = Callable[..., None]


def _source_flags(command: Command) -> Command:
    click.option("--feature", "features", multiple=True, help="Predict from this property. Default: all.")(command)
    click.option("--graph", help="Only within this projection.")(command)
    return click.option("--model", help="Only within this model's projection.")(command)


def _number_flags(command: Command) -> Command:
    click.option("--kind", type=click.Choice(["category", "number"]), help="Default: as its values look.")(command)
    return click.option("--coverage", type=float, help="The share of values that intervals hold. Default: 0.9.")(
        command
    )


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in options.items() if value != ()}


@click.command("property")
@click.argument("node")
@click.argument("name")
@click.option("--top-k", type=int, help="At most this many categories. Default: 10.")
@_number_flags
@_source_flags
@with_invocation
def property_(run: Invocation, node: str, name: str, **options: Any) -> None:
    """Predict the property NAME of the node with this key or name."""
    with spinner("Predicting"):
        rows = run.kg.call("predict.property", node, name, **_given(options))
    run.show(rows, "No values.")


@click.command()
@click.argument("node")
@click.option("--label", "labels", multiple=True, help="Choose from these. Default: all.")
@click.option("--top-k", type=int, help="At most this many. Default: 10.")
@_source_flags
@with_invocation
def label(run: Invocation, node: str, **options: Any) -> None:
    """Rank the labels that the node with this key or name lacks."""
    with spinner("Predicting"):
        rows = run.kg.call("predict.label", node, **_given(options))
    run.show(rows, "No labels.")


@click.command()
@click.option("--property", "properties", multiple=True, help="Complete this property.")
@click.option("--predict-label", "predict_labels", multiple=True, help="Choose from these labels.")
@click.option("--label", "labels", multiple=True, help="Only nodes with this label. Default: those like the holders.")
@click.option("--node", "nodes", multiple=True, help="Only the node with this key or name.")
@click.option("--min-confidence", type=float, help="Default: 0.5.")
@click.option("--limit", type=int, help="The most values. Default: 100,000.")
@click.option("--write", is_flag=True, help="Write them as predictions, in a run that can be undone.")
@_number_flags
@_source_flags
@with_invocation
def values(run: Invocation, write: bool, **options: Any) -> None:
    """List the likeliest missing properties and labels, or write them for review."""
    if not options["properties"] and not options["predict_labels"]:
        raise click.UsageError("Give --property or --predict-label.")
    if write:
        write_in_background(run, "Predicting", "values.write", **_given(options))
        return
    with spinner("Predicting"):
        rows = run.kg.call("values.stream", **_given(options))
    run.show(rows, "No value is that likely. Try a lower --min-confidence.")


COMMANDS = property_, label, values
