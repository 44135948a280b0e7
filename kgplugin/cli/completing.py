"""Commands that write predicted links, review them and take them back."""

from typing import Any

import click

from kgplugin.cli.common import Invocation, pairs, spinner, with_invocation

_PREDICTION_TABLE = (
    "id",
    "source",
    "type",
    "target",
    "value",
    "qualifiers",
    "confidence",
    "conflict",
    "evidence",
    "comments",
)


@click.command()
@click.option("--model", help="Needed when there are several.")
@click.option("--type", "types", multiple=True, help="Complete this relationship type. Default: all.")
@click.option("--label", "labels", multiple=True, help="Only links from nodes with this label.")
@click.option("--node", "nodes", multiple=True, help="Only links from the node with this key or name.")
@click.option("--target-label", "target_labels", multiple=True, help="Only links to nodes with this label.")
@click.option("--target", "targets", multiple=True, help="Only links to the node with this key or name.")
@click.option("--sample", type=int, help="This many links from across the range of confidences, for review.")
@click.option("--qualifier", "qualifiers", multiple=True, metavar="NAME=VALUE", help="Predict under this qualifier.")
@click.option(
    "--top-k", type=int, help="The most links for each source and type. Default: 10, or 100 above a threshold."
)
@click.option("--limit", type=int, help="The most links in all. Default: 100,000.")
@click.option("--min-confidence", type=float, help="Default: 0.5, unless --top-k or --limit is given.")
@click.option("--precision", type=float, help="The share of the links that should be true.")
@click.option("--exhaustive", is_flag=True, help="Score every source. By default a large graph skips the unpromising.")
@click.option("--write", is_flag=True, help="Write them as PREDICTED relationships, in a run that can be undone.")
@click.option("--estimate", is_flag=True, help="Only say how much time and memory it would take.")
@with_invocation
def complete(run: Invocation, write: bool, estimate: bool, qualifiers: tuple[str, ...], **options: Any) -> None:
    """List the links most likely to be missing, or write them."""
    config = {key: value for key, value in options.items() if value != ()} | {"qualifiers": pairs(qualifiers)}
    if estimate:
        run.show(run.kg.call("complete.estimate", **config))
    elif write:
        write_in_background(run, "Completing", "complete.write", **config)
    else:
        with spinner("Completing"):
            links = run.kg.call("complete.stream", **config)
        run.show(links, "No link is that likely. Try a lower --min-confidence, or --limit 20 for the best.")


@click.command()
@click.option("--run", "run_id", help="Only this run's.")
@click.option("--model", help="Only this model's.")
@click.option("--type", "types", multiple=True, help="Only links of this type.")
@click.option("--min-confidence", type=float)
@click.option("--max-confidence", type=float)
@click.option("--limit", type=click.IntRange(0), default=50, show_default=True)
@with_invocation
def review(run: Invocation, run_id: str | None, types: tuple[str, ...], **config: Any) -> None:
    """List the written predictions that await a verdict, with the ids that accept and reject take."""
    rows = run.kg.call("prediction.list", run=run_id, types=types or None, **config)
    shown = rows if run.json else [{column: row[column] for column in _PREDICTION_TABLE} for row in rows]
    run.show(shown, "No predictions await a verdict.")


def _verdict(verb: str, summary: str) -> click.Command:
    @click.command(verb, help=f"{summary} `kgplugin review` lists the IDS.")
    @click.argument("ids", nargs=-1)
    @click.option("--link", "links", nargs=3, multiple=True, metavar="SOURCE TYPE TARGET", help="In place of an id.")
    @click.option("--qualifier", "qualifiers", multiple=True, metavar="NAME=VALUE", help="A qualifier of --link.")
    @click.option("--model", help="Whose keys name the nodes of --link. Default: the whole database's.")
    @click.option("--comment", help="Keep this with the verdict.")
    @with_invocation
    def command(
        run: Invocation, ids: tuple[str, ...], links: tuple[Any, ...], qualifiers: tuple[str, ...], **config: Any
    ) -> None:
        if not ids and not links:
            raise click.UsageError("Give an id, or --link.")
        for given in (*ids, *links):
            run.show(run.kg.call(verb, given, qualifiers=pairs(qualifiers), **config))

    return command


@click.command()
@click.argument("subject", metavar="ID")
@click.argument("text")
@with_invocation
def comment(run: Invocation, subject: str, text: str) -> None:
    """Add a comment to a prediction or a verdict."""
    run.show(run.kg.call("comment", subject, text))


@click.command()
@click.option("--verdict", type=click.Choice(["accepted", "rejected"]), help="Only these.")
@click.option("--model", help="Only those on this model's predictions.")
@click.option("--type", "types", multiple=True, help="Only links of this type.")
@click.option("--limit", type=int, help="Default: all.")
@with_invocation
def verdicts(run: Invocation, types: tuple[str, ...], **config: Any) -> None:
    """List the accepted and rejected links, newest first."""
    run.show(run.kg.call("verdict.list", types=types or None, **config), "No verdicts.")


@click.command()
@click.argument("ids", nargs=-1, required=True)
@click.option("--reopen", is_flag=True, help="Put their predictions back for review.")
@with_invocation
def withdraw(run: Invocation, ids: tuple[str, ...], reopen: bool) -> None:
    """Take back verdicts: a rejected link may be proposed again, and an accepted one is deleted."""
    for id_ in ids:
        run.show(run.kg.call("verdict.withdraw", id_, reopen=reopen))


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
    write_in_background(run, "Undoing", "undo", run_id)


@click.command()
@click.option("--loads", is_flag=True, help="Also what loads keep beside the data. Exports are then no longer exact.")
@click.option("--dry-run", is_flag=True, help="Only count.")
@click.option("--yes", is_flag=True, help="Do not ask first.")
@with_invocation
def purge(run: Invocation, loads: bool, dry_run: bool, yes: bool) -> None:
    """Remove every prediction, verdict, estimated confidence, rule and run. Accepted links and loaded data stay."""
    if dry_run or not yes:
        [counts] = run.kg.call("purge", loads=loads, dry_run=True)
        del counts["jobId"]
        if dry_run:
            run.show([counts])
            return
        found = ", ".join(f"{name}: {count:,}" for name, count in counts.items())
        click.confirm(f"Remove these from '{run.kg.database.name}' for good? {found}", abort=True, err=True)
    write_in_background(run, "Purging", "purge", loads=loads)


def write_in_background(run: Invocation, title: str, verb: str, *arguments: Any, **config: Any) -> None:
    [started] = run.kg.call(verb, *arguments, background=True, **config)
    summary = run.wait(started.pop("jobId"), title)
    run.show([{column: summary[column] for column in started}])


COMMANDS = (
    complete,
    review,
    _verdict("accept", "Turn predictions into facts."),
    _verdict("reject", "Remove predictions, or rule out links, never to be proposed again."),
    comment,
    verdicts,
    withdraw,
    runs,
    undo,
    purge,
)
