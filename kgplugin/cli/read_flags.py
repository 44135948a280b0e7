"""The flags that say how a file is read."""

from collections.abc import Callable

import click

WRITABLE = "turtle", "ntriples", "nquads", "trig", "table", "statements"
_FORMATS = (*WRITABLE, "rdfxml", "jsonld", "wikidata")


def _listed(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> list[str]:
    return [item.strip() for value in values for item in value.split(",")]


_FLAGS = (
    click.option("--format", type=click.Choice(_FORMATS), help="Default: from each file's name, then its content."),
    click.option("--language", metavar="TAG", help="The language of `name`. Default: en."),
    click.option("--confidence", metavar="NAME", help="The column or predicate that holds the confidence, or `none`."),
    click.option("--labels", multiple=True, metavar="FILE", help="A table of keys and their labels."),
    click.option("--subject", metavar="COLUMN", help="Tables: a column, by name or by position from 1."),
    click.option("--predicate", metavar="COLUMN"),
    click.option("--object", metavar="COLUMN"),
    click.option("--relation", metavar="TYPE", help="Tables: the type of all rows, where no column gives it."),
    click.option(
        "--qualifier", "qualifiers", multiple=True, metavar="COLUMN", help="Tables. Default: all other columns."
    ),
    click.option(
        "--entity-qualifier", "entity_qualifiers", multiple=True, metavar="COLUMN", help="One that holds entities."
    ),
    click.option("--negated", metavar="COLUMN[=VALUE]", help="Tables: the column that negates its row, or `none`."),
    click.option("--subject-label", metavar="LABEL", help="Tables: the label of each subject. Its key is LABEL:ID."),
    click.option("--object-label", metavar="LABEL"),
    click.option("--shared-ids", is_flag=True, default=None, help="Tables: an id is the same node at both ends."),
    click.option("--header/--no-header", default=None, help="Tables. Default: a header is told by its usual names."),
    click.option("--separator", metavar="CHARACTER", help="Tables. Default: detected."),
    click.option("--base", metavar="IRI", help="RDF: what relative IRIs are resolved against. Default: the file."),
    click.option("--reifiers", type=click.Choice(["auto", "merge", "distinct"]), help="RDF: 2021's reading, or 1.2's."),
    click.option("--dump", metavar="NAME", help="RDF: the files are parts of this dump and share their blank nodes."),
    click.option(
        "--property", "properties", multiple=True, callback=_listed, metavar="P31", help="Wikidata: keep these."
    ),
    click.option(
        "--class", "classes", multiple=True, callback=_listed, metavar="Q5", help="Wikidata: keep instances of these."
    ),
    click.option(
        "--languages", multiple=True, callback=_listed, metavar="TAG,...", help="Keep text in these, or `all`."
    ),
    click.option("--encoding", metavar="NAME", help="Of text files, such as cp1252. Default: UTF-8."),
    click.option("--context", multiple=True, metavar="[URL=]FILE", help="JSON-LD: a local copy of a remote context."),
)


def with_read_flags(command: Callable[..., None]) -> Callable[..., None]:
    for flag in reversed(_FLAGS):
        command = flag(command)
    return command
