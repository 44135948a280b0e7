"""The command that runs any read query: match."""

from typing import Any

import click

from kgplugin.cli.common import Invocation, pairs, with_invocation
from kgplugin.cli.output import printable

_OWN_COLUMNS = "score", "known", "guessed"


@click.command()
@click.argument("cypher")
@click.option("--param", "-p", "params", multiple=True, metavar="NAME=VALUE", help="A value is JSON, or else text.")
@click.option("--model", "-m", help="May be left out where there is only one.")
@click.option("--top-k", "-k", type=int, help="The most guessed matches. Default: 10, or all for an aggregate.")
@click.option("--min-score", type=float, help="Leave out matches that score less. Default: 0.5 for an aggregate.")
@click.option("--any-label", is_flag=True, help="Also guess nodes with labels that the type has never reached.")
@click.option("--strict", is_flag=True, help="Make a notice an error.")
@with_invocation
def match(run: Invocation, cypher: str, params: tuple[str, ...], **config: Any) -> None:
    """Run a read query as if the graph were complete."""
    rows = run.kg.call("match", cypher, params=pairs(params), **config)
    run.show([{name: row[name] for name in ("row", *_OWN_COLUMNS)} if run.json else flattened(row) for row in rows])
    if rows.notice:
        click.echo(printable(rows.notice), err=True)


def flattened(row: dict[str, Any]) -> dict[str, Any]:
    """The query's columns, and then ours. Those keep their names unless the query has taken them."""
    from kgplugin.client.values import name_of

    links = [f"({name_of(link['source'])})-[:{link['type']}]->({name_of(link['target'])})" for link in row["guessed"]]
    own = zip(_OWN_COLUMNS, (row["score"], row["known"], links), strict=True)
    values = {name: row["row"][name] for name in row["columns"]}
    return values | {f"kg.{name}" if name in values else name: value for name, value in own}


COMMANDS = (match,)
