"""The command for qualifier values."""

from typing import Any

import click

from kgplugin.cli.common import Invocation, pairs, with_invocation


@click.command()
@click.argument("statement", nargs=3, metavar="SOURCE TYPE TARGET")
@click.argument("name")
@click.option("--model", help="Default: the only one with StarE.")
@click.option("--having", multiple=True, metavar="NAME=VALUE", help="Pick the statement that has this qualifier.")
@click.option("--top-k", type=int, help="At most this many guesses. Default: 10.")
@click.option("--min-score", type=float, help="Leave out lower scores.")
@click.option("--include-known/--no-known", default=None, help="Show stored values. Default: no.")
@with_invocation
def qualifier(run: Invocation, statement: tuple[str, ...], name: str, having: tuple[str, ...], **config: Any) -> None:
    """Rank the values of the qualifier NAME on a stored statement. Give its nodes by key or by name."""
    run.show(run.kg.call("predict.qualifier", list(statement), name, qualifiers=pairs(having), **config), "No values.")


COMMANDS = (qualifier,)
