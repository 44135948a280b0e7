"""Commands that move data in and out."""

from typing import Any

import click

from kgplugin.cli.common import Invocation, progress_bar, with_invocation
from kgplugin.cli.output import printable
from kgplugin.cli.read_flags import WRITABLE, with_read_flags


@click.command()
@click.argument("files", nargs=-1)
@click.option("--skip-invalid", is_flag=True, help="Load the valid records and write the others to a rejects file.")
@click.option("--rejects", metavar="FILE", help="Default: FIRST_FILE.rejects.jsonl in the current folder.")
@click.option("--dry-run", is_flag=True, help="Check and count by relation; write nothing.")
@with_read_flags
@with_invocation
def load(run: Invocation, files: tuple[str, ...], **flags: Any) -> None:
    """Load RDF, Wikidata or tables. `-` is standard input."""
    if not files and not flags["labels"]:
        raise click.UsageError("Name at least one file, or - for standard input.")
    config = {name: list(value) if isinstance(value, tuple) else value for name, value in flags.items() if value != ()}
    with progress_bar("Loading") as progress:
        summary = run.kg.load(list(files), progress=progress, **config)
    if run.style == "table":
        click.echo(printable("\n".join(_report(summary))))
    else:
        run.show([summary])


def _report(summary: dict[str, Any]) -> list[str]:
    def counted(counts: dict[str, int]) -> list[str]:
        return [f"{count:>12,}  {name}" for name, count in counts.items()]

    lines = ["Read {read:,} records: {stored:,} stored, {skipped:,} skipped, {rejected:,} rejected.".format(**summary)]
    if summary["dryRun"]:
        lines += [
            "This was a dry run, and nothing was written. Statements by relation:",
            *counted(summary["relations"]),
        ]
    else:
        lines.append(
            "{statements:,} statements, {links:,} of them links. Created {nodesCreated:,} nodes and "
            "{relationshipsCreated:,} relationships in {seconds:.1f} s.".format(**summary)
        )
    if summary["relationshipsUpdated"] or summary["relationshipsDeleted"]:
        lines.append(
            "Updated {relationshipsUpdated:,} relationships and deleted {relationshipsDeleted:,}.".format(**summary)
        )
    for title, key in ("Skipped, because the record:", "skippedBecause"), ("Warnings:", "warnings"):
        lines += [title, *counted(summary[key])] if summary[key] else []
    lines += summary["notes"] + [f"Rejected {message}" for message in summary["firstRejects"]]
    return lines + ([f"All rejected records are in {summary['rejectsFile']}."] if summary["rejectsFile"] else [])


@click.command()
@click.argument("file")
@click.option("--format", type=click.Choice(WRITABLE), help="Default: from the file's name.")
@click.option("--predictions", is_flag=True, help="Add predicted links, as unasserted statements (RDF only).")
@with_invocation
def export(run: Invocation, file: str, **config: Any) -> None:
    """Write the graph as RDF 1.2, a table or statements. `-` is standard output."""
    with progress_bar("Exporting") as progress:
        summary = run.kg.export(file, progress=progress, **config)
    if run.style != "table" and file != "-":
        run.show([summary])
    else:
        lines = [f"Wrote {summary['statements']:,} statements to {summary['file']}.", *summary["notes"]]
        click.echo(printable("\n".join(lines)), err=file == "-")


COMMANDS = load, export
