"""Commands that train, judge and keep models."""

import csv
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Any, cast, get_args

import click

from kgplugin.cli import sharing
from kgplugin.cli.common import Invocation, pairs, with_invocation
from kgplugin.cli.output import printable
from kgplugin.cli.scoring import calibrate
from kgplugin.drafts import draft_of
from kgplugin.errors import InputError, unknown
from kgplugin.models.registry import AUTO, METHODS

_FILE = click.Path(exists=True, dir_okay=False)
_NEW_FILE = click.Path(dir_okay=False, path_type=Path)
_format_option = click.option("--format", "file_format", help="Of the files. Default: from their names and content.")
_MOST_TYPES_SHOWN = 30
_TYPE_COLUMNS = (
    *("type", "rankings", "mrr", "mrrError", "hits1", "hits3", "hits10", "popularityMrr", "popularityHits10"),
    *("auroc", "aurocError", "averagePrecision", "averagePrecisionError", "negatives", "completeness"),
)
_SHOWN_TYPE_COLUMNS = "type", "rankings", "mrr", "mrrError", "hits10", "popularityMrr", "auroc", "completeness"
_BIN_COLUMNS = "lowest", "proposals", "confidence", "precision", "heldOut"
_SUMMARY_COLUMNS = (
    "model",
    "method",
    "chosen",
    "nodes",
    "relationships",
    "qualifiers",
    "features",
    "seconds",
    "validationMrr",
    "testMrr",
)


@click.command()
@click.argument("model")
@click.option("--method", help=f"{', '.join([AUTO, *METHODS])}. Default: {AUTO}.")
@click.option("--minutes", type=float, help="The most that the whole job may take. Default: 5.")
@click.option("--steps", type=int, help="Train each member for this many steps, however long they take.")
@click.option("--repeat", metavar="MODEL", help="Follow the recipe and the steps of this model.")
@click.option("--seed", type=int)
@click.option("--graph", help="A projection. Default: the whole database.")
@click.option("--device", help="cpu, cuda or auto.")
@click.option("--valid", type=_FILE, help="Validation statements of your own. Then nothing is held out.")
@_format_option
@click.option("--member", "members", multiple=True, metavar="METHOD", help="Limit auto to these methods.")
@click.option("--set", "settings", multiple=True, metavar="NAME=VALUE", help="A setting of the method.")
@click.option(
    "--feature",
    "features",
    multiple=True,
    metavar="PROPERTY",
    help="Learn from this property of the nodes. Default: all.",
)
@click.option("--no-features", is_flag=True, help="Learn from no property or label of the nodes.")
@click.option(
    "--encoder", metavar="OWNER/MODEL", help="A sentence encoder on Hugging Face, which also reads the nodes' text."
)
@click.option("--target", "targets", multiple=True, metavar="TYPE", help="Spend the time on this type. Default: all.")
@click.option(
    "--completeness",
    multiple=True,
    metavar="[TYPE=]SHARE",
    help="The share of true facts that the graph holds. Default: estimated.",
)
@click.option("--force", is_flag=True, help="Replace the model of this name even if the new one is clearly worse.")
@click.option("--final-pass/--no-final-pass", default=None, help="End by learning the held-out statements too.")
@with_invocation
def train(
    run: Invocation,
    model: str,
    valid: str | None,
    file_format: str | None,
    members: tuple[str, ...],
    settings: tuple[str, ...],
    features: tuple[str, ...],
    no_features: bool,
    targets: tuple[str, ...],
    completeness: tuple[str, ...],
    **config: Any,
) -> None:
    """Train a model, and wait for it."""
    config |= {"members": list(members) or None, "settings": pairs(settings), "target": list(targets) or None}
    if features and no_features:
        raise InputError("Give either --feature or --no-features.")
    config["features"] = False if no_features else list(features) or None
    overall = len(completeness) == 1 and "=" not in completeness[0]
    config["completeness"] = click.FLOAT(completeness[0]) if overall else pairs(completeness) or None
    [job] = run.kg.call("train", model, valid=_packed(run, [valid] if valid else [], file_format), **config)
    _show_with_notes(run, run.wait(job["jobId"], f"Training {model}"))


@click.command()
@click.argument("model", default="")
@click.option("--test", "tests", type=_FILE, multiple=True, help="Default: the edges that the training held out.")
@click.option("--filter", "filters", type=_FILE, multiple=True, help="More true statements, never counted as wrong.")
@_format_option
@click.option("--type", "types", multiple=True, help="Judge only this relationship type.")
@click.option("--negatives", type=_FILE, multiple=True, help="False statements, for AUROC and average precision.")
@click.option("--tails-only", is_flag=True, help="Rank targets only, not sources too.")
@click.option("--shapes", is_flag=True, help="Judge answers to complex queries, drawn from the held-out edges.")
@click.option(
    "--queries", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="Or to those of this file."
)
@click.option("--per-shape", type=int, help="How many queries of each shape. Default: 50.")
@click.option("--plot", type=_NEW_FILE, help="Draw the reliability diagram into this file (.png, .svg or .pdf).")
@with_invocation
def evaluate(
    run: Invocation,
    model: str,
    tests: tuple[str, ...],
    filters: tuple[str, ...],
    file_format: str | None,
    types: tuple[str, ...],
    negatives: tuple[str, ...],
    tails_only: bool,
    shapes: bool,
    queries: Path | None,
    per_shape: int | None,
    plot: Path | None,
) -> None:
    """Judge a model: filtered MRR and Hits in both directions, with ties at their mean rank."""
    files = {"test": _packed(run, tests, file_format), "filter": _packed(run, filters, file_format)}
    if shapes or queries or per_shape is not None:
        from kgplugin.cli.query_files import evaluate_queries

        evaluate_queries(run, model, queries, files["test"], per_shape)
        return
    files["negatives"] = _packed(run, negatives, file_format)
    [report] = run.kg.call(
        "model.evaluate",
        model,
        types=list(types) or None,
        protocol={"tailsOnly": True} if tails_only else None,
        **files,
    )
    report["types"] = _in_order(report["types"], _TYPE_COLUMNS)
    report["reliability"] = _in_order(report["reliability"], _BIN_COLUMNS)
    if run.style == "table":
        _print_report(run, report)
    else:
        run.show([report] if run.json else report["types"])
    if plot:
        _plot_reliability(report, plot)


@click.group("model")
def model_commands() -> None:
    """List, resume, share, move and drop models."""


@click.command("models")
@with_invocation
def list_models(run: Invocation) -> None:
    """List your models, and how far the graph has moved since each was trained."""
    rows = run.kg.call("model.list")
    if run.style == "table":
        shown = "model", "owner", "status", "chosen", "trainedAt", "relationships", "testMrr", "nodesAdded", "drift"
        problems = [" ".join(row["notes"]) for row in rows if row["status"] == "unusable"]
        run.show(_in_order(rows, shown), "No models. Train one with `kgplugin train NAME`.")
        _print_notes(problems)
    else:
        run.show(rows)


model_commands.add_command(list_models, "list")
for _command in calibrate, *sharing.MODEL_COMMANDS:
    model_commands.add_command(_command)


@model_commands.command()
@click.argument("model")
@click.option("--minutes", type=float, help="Default: 5.")
@click.option("--device", help="cpu, cuda or auto.")
@click.option("--force", is_flag=True, help="Replace the live model even if the result is clearly worse.")
@with_invocation
def resume(run: Invocation, model: str, **config: Any) -> None:
    """Train on from the last checkpoint."""
    [job] = run.kg.call("model.resume", model, **config)
    _show_with_notes(run, run.wait(job["jobId"], f"Training {model}"))


@model_commands.command()
@click.argument("model")
@with_invocation
def drop(run: Invocation, model: str) -> None:
    """Delete a model."""
    run.show(run.kg.call("model.drop", model))


@model_commands.command()
@click.argument("model")
@click.argument("file", type=_NEW_FILE)
@click.option("--whole", is_flag=True, help="For administrators: keep the names that the graph no longer shows.")
@with_invocation
def export(run: Invocation, model: str, file: Path, whole: bool) -> None:
    """Write a model to a file."""
    from kgplugin.paths import write_atomically

    [row] = run.kg.call("model.export", model, whole=whole)
    write_atomically(file, row["bytes"])
    run.show([{"model": model, "file": str(file), "bytes": len(row["bytes"])}])
    if row["leftOut"]:
        _print_notes([f"{row['leftOut']:,} keys and names that you can no longer read were left out."])


@model_commands.command("import")
@click.argument("model")
@click.argument("file", type=_FILE)
@click.option("--graph", help="The projection to serve it on. Default: the one that it was trained on.")
@click.option("--replace", is_flag=True, help="Replace a model of that name.")
@with_invocation
def import_model(run: Invocation, model: str, file: str, **config: Any) -> None:
    """Add a model that was exported, or trained from files."""
    [row] = run.kg.call("model.import", model, Path(file).read_bytes(), **config)
    _show_with_notes(run, row)


@model_commands.command()
@click.argument("model")
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@with_invocation
def split(run: Invocation, model: str, folder: Path) -> None:
    """Write a model's split as train.tsv, valid.tsv and test.tsv, to compare other tools on it."""
    rows = run.kg.call("model.split", model)
    triple = ["source", "type", "target"]
    columns = triple + ["confidence"] * any(row["confidence"] is not None for row in rows)
    qualified = any(row["qualifiers"] for row in rows)
    tables: dict[Path, list[list[object]]] = {}
    for part in "train", "valid", "test":
        own = [row for row in rows if row["part"] == part]
        tables[folder / f"{part}.tsv"] = [[row[column] for column in columns] for row in own]
        if qualified:
            lines = [[*(row[column] for column in triple), *chain(*row["qualifiers"])] for row in own]
            tables[folder / f"{part}.statements"] = lines
    if existing := [path for path in tables if path.exists()]:
        raise InputError(f"{existing[0]} exists already. Name another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as drafts:
        for path, lines in tables.items():
            with drafts.enter_context(draft_of(path)).open("w", encoding="utf-8", newline="") as file:
                csv.writer(file, delimiter="\t" if path.suffix == ".tsv" else ",", lineterminator="\n").writerows(lines)
    run.show([{"file": str(path), "statements": len(lines)} for path, lines in tables.items()])
    if rows[0]["leftOut"]:
        _print_notes([f"{rows[0]['leftOut']:,} statements that you can no longer read were left out."])


def _packed(run: Invocation, files: Sequence[str], file_format: str | None) -> bytes | None:
    """The files' statements, named as a load into this database would name them."""
    if not files:
        return None
    from kgloaders.options import Format, ReadOptions
    from kgplugin.graph.files import read_graph
    from kgplugin.graph.packing import pack
    from kgplugin.store.layout import Layout

    if file_format not in (None, *get_args(Format)):
        raise unknown("format", file_format, get_args(Format))
    options = ReadOptions(format=cast("Format | None", file_format))
    graph = read_graph(list(files), options, Layout.read(run.kg.database).predicates.iris)
    return pack(graph, graph.head[:0], graph.head[:0])


def _in_order(rows: list[dict[str, Any]], columns: Sequence[str]) -> list[dict[str, Any]]:
    """Neo4j does not keep the order of a map's keys."""
    return [{column: row.get(column) for column in columns} for row in rows]


def _show_with_notes(run: Invocation, row: dict[str, Any]) -> None:
    if run.style == "table":
        run.show(_in_order([row], _SUMMARY_COLUMNS))
        _print_notes(row["notes"])
    else:
        run.show([row])


def _print_notes(notes: list[str]) -> None:
    for note in notes:
        click.echo(printable(note))


def _print_report(run: Invocation, report: dict[str, Any]) -> None:
    if report["mrr"] is not None:
        run.show([{key: value for key, value in report.items() if not isinstance(value, list)}])
        click.echo()
        run.show(_in_order(report["types"][:_MOST_TYPES_SHOWN], _SHOWN_TYPE_COLUMNS))
        if len(report["types"]) > _MOST_TYPES_SHOWN:
            click.echo(f"... and {len(report['types']) - _MOST_TYPES_SHOWN} more types: see --csv or --json.")
        click.echo()
    if report["reliability"]:
        run.show([row | {"proposals": round(row["proposals"])} for row in report["reliability"]])
        click.echo(
            f"\n`precision` takes the graph to hold {report['completeness']:.0%} of all facts. "
            "Only verdicts can check that."
        )
    _print_notes([f"{twin}." for twin in report["twins"]] + report["notes"])


def _plot_reliability(report: dict[str, Any], path: Path) -> None:
    try:
        from matplotlib.figure import Figure
    except ImportError:
        raise InputError("--plot needs matplotlib: pip install 'kgplugin[pictures]'.") from None
    if not (bins := report["reliability"]):
        raise InputError(
            "This model had too few held-out edges to measure its calibration, so there is nothing to plot."
        )
    figure = Figure(figsize=(5, 5), layout="constrained")
    axes = figure.add_subplot(xlabel="Stated confidence", ylabel="Share of proposals", xlim=(0, 1), ylim=(0, 1.02))
    axes.plot([0, 1], [0, 1], ":", color="gray")
    for column, label in ("precision", "true, corrected for unknown facts"), ("heldOut", "found among held-out edges"):
        axes.plot([row["confidence"] for row in bins], [row[column] for row in bins], "o-", label=label)
    axes.legend()
    try:
        with draft_of(path if path.suffix else path.with_suffix(".png")) as draft:
            figure.savefig(draft)
    except ValueError as error:
        raise InputError(f"Cannot write {path}: {error}") from None


COMMANDS = train, evaluate, list_models, model_commands
