"""Commands that ask: query, count, predict and explain."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from kgplugin.cli.common import Invocation, pairs, with_invocation
from kgplugin.cli.output import printable
from kgplugin.drafts import draft_of

Decorator = Callable[[Callable[..., None]], Callable[..., None]]


def _together(*decorators: Decorator) -> Decorator:
    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


_guess_options = _together(
    click.option("--model", "-m", help="May be left out where there is only one."),
    click.option("--any-label", is_flag=True, help="Also guess nodes with labels that the type has never reached."),
    click.option("--weigh-by-confidence", is_flag=True, help="Count a stored edge as its confidence, not as 1."),
    click.option("--strict", is_flag=True, help="Make a notice an error."),
)
_pattern_options = _together(
    click.option("--param", "-p", "params", multiple=True, metavar="NAME=VALUE", help="A value is JSON, or else text."),
    _guess_options,
    click.option("--logic", type=click.Choice(["product", "goedel", "lukasiewicz"]), help="Default: product."),
    click.option("--ignore-qualifiers", is_flag=True, help="Apply a hop's property map to stored statements only."),
)
_ranking_options = _together(
    click.option("--top-k", "-k", type=int, help="The most guesses to show."),
    click.option("--min-score", type=float, help="Leave out rows that score less."),
)


@click.command()
@click.argument("pattern")
@_ranking_options
@click.option("--include-known/--no-known", default=None, help="Show stored answers. Default: yes.")
@_pattern_options
@with_invocation
def query(run: Invocation, pattern: str, params: tuple[str, ...], **config: Any) -> None:
    """Answer a Cypher pattern: stored answers first, then the likeliest missing ones."""
    _show_answers(run, "query", pattern, params=pairs(params), **config)


@click.command()
@click.argument("pattern")
@_pattern_options
@with_invocation
def count(run: Invocation, pattern: str, params: tuple[str, ...], **config: Any) -> None:
    """Count a pattern's stored answers, and estimate how many there really are."""
    _show_answers(run, "count", pattern, params=pairs(params), **config)


@click.command()
@click.argument("node")
@click.argument("type_", metavar="TYPE")
@click.option("--direction", type=click.Choice(["OUT", "IN"], case_sensitive=False), help="Default: out.")
@click.option("--label", "labels", multiple=True, help="Show only nodes with one of these labels.")
@click.option("--qualifier", "-q", "qualifiers", multiple=True, metavar="NAME=VALUE", help="Of the relationship.")
@_ranking_options
@click.option("--include-known/--no-known", default=None, help="Show stored relationships. Default: no.")
@_guess_options
@with_invocation
def predict(run: Invocation, node: str, type_: str, qualifiers: tuple[str, ...], **config: Any) -> None:
    """Rank the missing relationships of one TYPE for a NODE, given by its key or its name."""
    _show_answers(run, "predict", node, type_, qualifiers=pairs(qualifiers), **config)


@click.command()
@click.argument("pattern")
@click.argument("answer", required=False)
@click.option("--html", type=click.Path(dir_okay=False, path_type=Path), help="Also draw it as a page in this file.")
@_ranking_options
@_pattern_options
@with_invocation
def explain(
    run: Invocation, pattern: str, answer: str | None, html: Path | None, params: tuple[str, ...], **config: Any
) -> None:
    """Show why ANSWER (a key or a name; by default the best guess) answers a pattern."""
    from kgplugin.cli.explanation import Explanation
    from kgplugin.cli.explanation_page import page

    rows = run.kg.call("explain", pattern, answer, params=pairs(params), **config)
    explanation = Explanation.of(rows)
    if html:
        with draft_of(html) as draft:
            draft.write_text(page(pattern, explanation), encoding="utf-8")
        click.echo(f"Wrote {printable(str(html))}", err=True)
    if run.style == "table":
        click.echo("\n".join(map(printable, explanation.lines())))
    else:
        run.show(rows)


def _show_answers(run: Invocation, verb: str, *arguments: str, **config: Any) -> None:
    rows = run.kg.call(verb, *arguments, **config)
    notice = rows.notice
    run.show([{column: value for column, value in row.items() if column != "notice"} for row in rows], "No answers.")
    if notice:
        click.echo(printable(notice), err=True)


COMMANDS = query, count, predict, explain
