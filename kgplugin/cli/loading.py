"""Commands that move data in and out."""

from collections.abc import Sequence
from typing import Any

import click

from kgplugin.cli.common import Invocation, progress_bar, with_invocation
from kgplugin.cli.output import printable
from kgplugin.cli.read_flags import WRITABLE, with_read_flags
from kgplugin.progress import Progress


@click.command()
@click.argument("files", nargs=-1)
@click.option("--nodes", multiple=True, metavar="[LABEL=]FILE[,FILE...]", help="Node files that share one header.")
@click.option("--relationships", multiple=True, metavar="[TYPE=]FILE[,FILE...]", help="The same for relationships.")
@click.option("--id-column", metavar="COLUMN", help="Plain node tables: the key.")
@click.option("--label-column", metavar="COLUMN", help="Plain node tables: the labels, or `none`.")
@click.option("--id-type", type=click.Choice(["string", "integer"]), help="Node files: how ids are stored.")
@click.option("--array-delimiter", metavar="CHARACTER", help="In neo4j-admin's arrays and labels. Default: `;`.")
@click.option("--replace", is_flag=True, help="Make the graph match this version of the source.")
@click.option("--source", metavar="NAME", help="What --replace knows the input by. Default: the files' paths.")
@click.option("--skip-invalid", is_flag=True, help="Load the valid records and write the others to a rejects file.")
@click.option("--rejects", metavar="FILE", help="Default: FIRST_FILE.rejects.jsonl in the current folder.")
@click.option("--dry-run", is_flag=True, help="Check and count by relation; write nothing, and use no server.")
@with_read_flags
@with_invocation
def load(run: Invocation, files: tuple[str, ...], **flags: Any) -> None:
    """Load RDF, Wikidata, tables or a property graph. `-` is standard input."""
    if not files and not any(flags[name] for name in ("labels", "nodes", "relationships")):
        raise click.UsageError("Name at least one file, or - for standard input.")
    config: dict[str, Any] = {
        name: list(value) if isinstance(value, tuple) else value for name, value in flags.items() if value != ()
    }
    with progress_bar("Loading") as progress:
        summary = (_dry_run if flags["dry_run"] else run.kg.load)(list(files), progress=progress, **config)
    if run.style == "table":
        click.echo(printable("\n".join(_report(summary))))
    else:
        run.show([summary])


def _dry_run(files: list[str], progress: Progress, labels: Sequence[str] = (), **config: Any) -> dict[str, Any]:
    from kgplugin.client.client import _config_map
    from kgplugin.operations.load import LoadOptions, load_inputs
    from kgplugin.options import parse_options

    return load_inputs(progress, files, parse_options(LoadOptions, _config_map(config)), labels)


def _report(summary: dict[str, Any]) -> list[str]:
    def counted(counts: dict[str, int]) -> list[str]:
        return [f"{count:>12,}  {name}" for name, count in counts.items()]

    lines = ["Read {read:,} records: {stored:,} stored, {skipped:,} skipped, {rejected:,} rejected.".format(**summary)]
    is_graph = summary["nodes"] is not None
    size = (
        "{nodes:,} nodes and {links:,} relationships."
        if is_graph
        else "{statements:,} statements, {links:,} of them links."
    )
    if summary["dryRun"]:
        by = f"{size} By type:".format(**summary) if is_graph else "Statements by relation:"
        lines += [f"This was a dry run, and nothing was written. {by}", *counted(summary["relations"])]
    else:
        created = " Created {nodesCreated:,} nodes and {relationshipsCreated:,} relationships in {seconds:.1f} s."
        lines.append((size + created).format(**summary))
    for things in "nodes", "relationships":
        if summary[f"{things}Updated"] or summary[f"{things}Deleted"]:
            lines.append(
                f"Updated {summary[f'{things}Updated']:,} {things} and deleted {summary[f'{things}Deleted']:,}."
            )
    for key, title in (
        ("conflicts", "conflict(s) with what you or another source set, which was kept:"),
        ("differences", "difference(s) from the earlier load of this source. --replace makes the graph match:"),
    ):
        if summary[key]:
            first = summary[f"first{key.title()}"]
            more = [f"and {summary[key] - len(first):,} more"] if summary[key] > len(first) else []
            lines += [f"{summary[key]:,} {title}", *(f"    {text}" for text in first + more)]
    for title, key in ("Skipped, because the record:", "skippedBecause"), ("Warnings:", "warnings"):
        lines += [title, *counted(summary[key])] if summary[key] else []
    lines += summary["notes"] + [f"Rejected {message}" for message in summary["firstRejects"]]
    return lines + ([f"All rejected records are in {summary['rejectsFile']}."] if summary["rejectsFile"] else [])


@click.command()
@click.argument("file", required=False)
@click.option("--nodes", metavar="FILE", help="With --relationships: a property graph, as neo4j-admin's files.")
@click.option("--relationships", metavar="FILE")
@click.option("--format", type=click.Choice(WRITABLE), help="Default: from the file's name.")
@click.option("--predictions", is_flag=True, help="Add predicted links, as unasserted statements (RDF only).")
@with_invocation
def export(run: Invocation, file: str | None, **config: Any) -> None:
    """Write the graph as RDF 1.2, a table, statements or a property graph. `-` is standard output."""
    with progress_bar("Exporting") as progress:
        summary = run.kg.export(file, progress=progress, **config)
    if run.style != "table" and file != "-":
        run.show([summary])
    else:
        wrote = "{statements:,} statements to {file}" if file else "{nodes:,} nodes and {relationships:,} relationships"
        lines = [f"Wrote {wrote.format(**summary)}.", *summary["notes"]]
        click.echo(printable("\n".join(lines)), err=file == "-")


COMMANDS = load, export
