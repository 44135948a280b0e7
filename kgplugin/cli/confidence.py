"""The command for confidences and doubts."""

from typing import Any

import click

from kgplugin.cli.common import Invocation, with_invocation


@click.command()
@click.option("--model", help="Default: the only one that has learned confidences.")
@click.option("--type", "types", multiple=True, help="Only relationships of this type.")
@click.option("--triple", "triples", nargs=3, multiple=True, metavar="SOURCE TYPE TARGET", help="Estimate this one.")
@click.option("--limit", type=int, help="At most this many rows. Default: all, or 100 doubts.")
@click.option("--write", is_flag=True, help="Store the estimates as kgConfidence, in a run that can be undone.")
@click.option("--doubts", is_flag=True, help="List the stored edges most in doubt. Needs no model.")
@click.option("--graph", help="With --doubts: a projection. Default: the whole database.")
@click.option("--minutes", type=float, help="With --doubts: the most time to take. Default: 1.")
@click.option("--seed", type=int, help="With --doubts. Default: 0.")
@with_invocation
def confidence(run: Invocation, write: bool, doubts: bool, **config: Any) -> None:
    """Estimate the confidence of edges, or list those most in doubt."""
    if write and doubts:
        raise click.UsageError("Choose either --write or --doubts.")
    given = {option: value for option, value in config.items() if value not in (None, ())}
    if write:
        [started] = run.kg.call("confidence.write", background=True, **given)
        run.show([run.wait(started["jobId"], "Writing confidences")])
    else:
        run.show(run.kg.call("confidence.doubts" if doubts else "confidence.stream", **given), "No edges.")


COMMANDS = (confidence,)
