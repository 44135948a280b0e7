"""Commands about the probability of given links: score, and model calibrate."""

from typing import Any

import click

from kgplugin.cli.common import Invocation, pairs, with_invocation
from kgplugin.cli.output import printable

_TABLE = click.Path(exists=True, dir_okay=False, allow_dash=True)
_encoding_option = click.option("--encoding", help="Default: UTF-8, or what a byte order mark says.")


@click.command()
@click.argument("file", type=_TABLE)
@click.option("--model", "-m", help="May be left out where there is only one.")
@click.option("--qualifier", "-q", "qualifiers", multiple=True, metavar="NAME=VALUE", help="Of every link.")
@click.option("--any-label", is_flag=True, help="Also score links to labels that the type has never reached.")
@_encoding_option
@with_invocation
def score(run: Invocation, file: str, encoding: str | None, qualifiers: tuple[str, ...], **config: Any) -> None:
    """Give the probability of each link in FILE: a table of source, type and target, by key or name."""
    run.show(run.kg.call("score", _links(file, encoding), qualifiers=pairs(qualifiers), **config), "No links.")


@click.command()
@click.argument("model")
@click.option("--positives", type=_TABLE, help="A table of links that were checked and found true.")
@click.option("--negatives", type=_TABLE, help="A table of links that are false.")
@_encoding_option
@with_invocation
def calibrate(run: Invocation, model: str, encoding: str | None, **files: str | None) -> None:
    """Refit a model's probabilities to the verdicts since its training."""
    [row] = run.kg.call(
        "model.calibrate", model, **{name: _links(file, encoding) for name, file in files.items() if file}
    )
    if run.style != "table":
        run.show([row])
        return
    table, notes = row.pop("reliability"), row.pop("notes")
    run.show([row])
    run.show(
        [{name: line[name] for name in ("lowest", "verdicts", "before", "after", "accepted")} for line in table], ""
    )
    for note in notes:
        click.echo(printable(note), err=True)


def _links(file: str, encoding: str | None) -> list[list[str]]:
    from kgloaders.tables.triples import read_triples

    return [list(triple) for triple in read_triples(file, encoding)]


COMMANDS = (score,)
