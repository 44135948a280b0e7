"""Train, save, load and evaluate with no database."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from kgplugin.budget import Allowance, Budget
from kgplugin.catalog.record import Recipe
from kgplugin.catalog.trained_model import TrainedModel
from kgplugin.errors import InputError
from kgplugin.evaluation.ranking import Protocol
from kgplugin.evaluation.report import evaluate_links
from kgplugin.graph.files import read_graph
from kgplugin.graph.graph import Graph
from kgplugin.graph.holdout import split_graph
from kgplugin.graph.merging import concatenate, supplied_split
from kgplugin.graph.properties.values import read_properties
from kgplugin.graph.relations import directed
from kgplugin.graph.splits import Split
from kgplugin.inference.candidates import Candidates
from kgplugin.options import parse_options
from kgplugin.paths import write_atomically
from kgplugin.progress import Progress
from kgplugin.training.planning import check_recipe
from kgplugin.training.repeat import repeated_recipe
from kgplugin.training.session import Session, budget_for

__all__ = ["Protocol", "TrainedModel", "evaluate", "load", "resume", "train", "with_properties"]

Source = Graph | Path | str

load = TrainedModel.load


def train(
    graph: Source | Split,
    valid: Source | None = None,
    *,
    checkpoint: Path | str | None = None,
    progress: Progress | None = None,
    final_pass: bool | None = None,
    repeat: TrainedModel | Path | str | None = None,
    **options: Any,
) -> TrainedModel:
    """Train on a graph or a file, with the options of `kg.train`. Without `valid`, edges are held out.

    `repeat` is a model, or its file, whose recipe and steps this training follows.
    """
    recipe = parse_options(Recipe, options | {"finalPass": final_pass})
    original = None
    if repeat is not None:
        original = (repeat if isinstance(repeat, TrainedModel) else load(repeat, "cpu")).record
        recipe = repeated_recipe(original, recipe)
    check_recipe(recipe)
    budget = budget_for(recipe, progress or Progress(), original)
    split = (
        graph
        if isinstance(graph, Split)
        else make_split(_graph(graph), _graph(valid) if valid else None, recipe.seed, recipe.target)
    )
    return Session(split, recipe, budget, original=original).train(
        partial(write_atomically, Path(checkpoint)) if checkpoint else None
    )


def resume(
    checkpoint: Path | str, minutes: float, progress: Progress | None = None, graph: Graph | None = None
) -> TrainedModel:
    """`graph` gives the nodes' properties, which a checkpoint does not hold."""
    path, recipe = Path(checkpoint), parse_options(Recipe, {"minutes": minutes})
    budget = Budget(60 * recipe.minutes, progress or Progress())
    return Session.resumed(path.read_bytes(), str(path), budget, None, lambda saved: graph).train(
        partial(write_atomically, path)
    )


def with_properties(graph: Source, nodes: Any, key: str) -> Graph:
    """The graph with the properties in `nodes`: a data frame or an Arrow table, whose column `key` names each node."""
    graph = _graph(graph)
    return graph.with_properties(read_properties(graph.keys, nodes, key))


def make_split(graph: Graph, valid: Graph | None, seed: int, target: Sequence[str] | None = None) -> Split:
    if valid is None:
        return split_graph(graph, seed, target)
    split = supplied_split(graph, valid)
    _check_names(split.train, split.valid, "validation")
    stated = split.valid.stored.find(split.train.head, directed(split.train.type), split.train.tail) >= 0
    if len(graph.select(np.flatnonzero(stated)).stored) == len(split.valid.stored):  # they name a part of the graph
        return supplied_split(graph.select(np.flatnonzero(~stated)), valid)
    return split


def evaluate(
    model: TrainedModel,
    graph: Source,
    test: Source,
    filters: Sequence[Source] = (),
    protocol: Protocol | None = None,
    progress: Progress | None = None,
    types: Sequence[str] | None = None,
    negatives: Source | None = None,
) -> dict[str, Any]:
    """Rank the test statements of `types` with the model bound to `graph`, and tell them from `negatives`.

    Rivals stated in the graph, the test statements or `filters` are left out.
    """
    parts = [_graph(source) for source in (graph, test, *filters, *([] if negatives is None else [negatives]))]
    whole = concatenate(parts)
    observed, held_out, *others = np.split(
        np.arange(whole.num_statements), np.cumsum([part.num_statements for part in parts[:-1]])
    )
    false = None if negatives is None else whole.select(others.pop())
    known, seen, wanted = (
        whole.select(ids) for ids in (np.concatenate([observed, held_out, *others]), observed, held_out)
    )
    _check_names(seen, wanted, "test")
    if false is not None:
        _check_names(seen, false, "negative")
    wanted, false = of_types(wanted, types), false and of_types(false, types)
    return evaluate_links(model.bind(seen), wanted, known, protocol, Allowance.unlimited(progress), false)[0]


def of_types(graph: Graph, types: Sequence[str] | None) -> Graph:
    if types is None:
        return graph
    return graph.select(np.flatnonzero(np.isin(directed(graph.type), [graph.relation(type_) for type_ in types])))


def _graph(source: Source) -> Graph:
    return source if isinstance(source, Graph) else read_graph(Path(source))


def _check_names(graph: Graph, held_out: Graph, part: str) -> None:
    """A file that names things in another way would otherwise just score zero."""
    if not held_out.num_statements:
        raise InputError(f"There are no {part} statements.")
    linked = Candidates(graph).connected | (graph.stored.degree > 0)
    if not (linked[held_out.head] & linked[held_out.tail] & np.isin(held_out.type, graph.type)).any():
        first = held_out.keys[held_out.head[0]], held_out.types[held_out.type[0]], held_out.keys[held_out.tail[0]]
        example = next(iter(graph.keys.drop_null()), None)
        hint = f"Nodes are named by key, such as '{example}'." if example else "The graph's nodes have no keys."
        shown = ", ".join(map(str, first))
        raise InputError(f"No {part} statement has its nodes and type in the graph; the first is ({shown}). {hint}")
