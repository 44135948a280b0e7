"""The command for rules."""

from typing import Any

import click

from kgplugin.cli.common import Invocation, with_invocation

_TABLE = "rule", "support", "confidence", "pcaConfidence", "headCoverage", "weight", "sampled"


@click.command()
@click.option("--model", help="Default: the only one that has rules.")
@click.option("--type", "types", multiple=True, help="Only rules for this relationship type.")
@click.option("--top-k", type=int, help="Rules for each type. Default: 10.")
@click.option("--min-support", type=int, help="Default: 2.")
@click.option("--min-confidence", type=float, help="Default: 0.")
@click.option("--details", is_flag=True, help="Show each rule with its examples and the query that counts it.")
@click.option("--write", is_flag=True, help="Store the rules in the graph, in a run that can be undone.")
@with_invocation
def rules(run: Invocation, details: bool, write: bool, **config: Any) -> None:
    """List a model's rules by relationship type, or store them."""
    given = {option: value for option, value in config.items() if value != ()}
    rows = run.kg.call("rules.write" if write else "rules.stream", **given)
    if write or run.style != "table" or not rows:
        run.show(rows, "No rules meet the thresholds.")
    elif details:
        for row in rows:
            pairs = {name: list(map(_ends, row[name])) for name in ("examples", "counterExamples", "proposals")}
            run.show([{column: row[column] for column in row if column not in ("body", "params")} | pairs])
    else:
        run.show([{column: row[column] for column in _TABLE} for row in rows])


def _ends(pair: list[Any]) -> dict[str, Any]:
    return dict(zip("xy", pair, strict=True))


COMMANDS = (rules,)
