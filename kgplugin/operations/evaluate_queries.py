"""kg.query.evaluate."""

from dataclasses import replace
from typing import Annotated

import msgspec
import numpy as np

from kgplugin.errors import InputError
from kgplugin.evaluation.queries.files import QueryFile
from kgplugin.evaluation.queries.metrics import as_users_ask, rank_answers, summarize, summarize_by_missing_edges
from kgplugin.evaluation.queries.renumbering import Renumbering
from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.graph import Graph
from kgplugin.graph.merging import concatenate
from kgplugin.inference.scorer import LinkScorer
from kgplugin.logic.sampler import QuerySampler
from kgplugin.operations.evaluate import Statements, graph_of
from kgplugin.options import Options
from kgplugin.runtime.context import Context
from kgplugin.runtime.held_out import before_final_pass
from kgplugin.runtime.serving import choose_model, serve
from kgplugin.store.database import Row

_BLANK: Row = dict.fromkeys(("shape", "missingEdges", "queries", "mrr", "hits1", "hits3", "hits10", "mape", "spearman"))


class EvaluateQueriesOptions(Options):
    per_shape: Annotated[int, msgspec.Meta(ge=1, le=100_000)] = 50
    seed: int = 0
    test: Statements | None = None  # by default, the test edges that the training held out
    queries: bytes | None = None  # in place of sampled ones: a query file, as `kgplugin evaluate` sends it


def evaluate(context: Context, model: str, config: EvaluateQueriesOptions) -> list[Row]:
    """How well a model answers queries of the 14 benchmark shapes whose answers need held-out edges.

    A row for each shape, then for `avg_p` and `avg_n`, then for each shape and number of edges that an answer lacks.
    """
    model = choose_model(context, model or None)
    if config.queries is None:
        scorer, whole = _own_split(context, model) if config.test is None else _given(context, model, config.test)
        full: Adjacency | None = whole.adjacency
        queries = QuerySampler(whole.adjacency, config.seed).held_out(scorer.graph.adjacency, config.per_shape)
        if not queries:
            raise InputError(
                f"There is no edge that model '{model}' lacks to make queries from. Give some as 'test' (--test)."
            )
    elif config.test is not None:
        raise InputError("Give either 'queries' or 'test', not both.")
    else:
        scorer = serve(context, model).scorer
        renumbering = Renumbering(_decoded(config.queries), scorer.graph)
        queries, full = renumbering.queries(), renumbering.full()
    outcomes = rank_answers(as_users_ask(scorer, scorer.graph), queries, progress=context.progress)
    rows = [{"shape": shape} | metrics for shape, metrics in summarize(outcomes).items()]
    if full is not None:
        split = summarize_by_missing_edges(outcomes, scorer.graph.stored, full)
        rows += ({"shape": shape, "missingEdges": count} | metrics for (shape, count), metrics in split.items())
    return [_BLANK | row for row in rows]


def _own_split(context: Context, name: str) -> tuple[LinkScorer, Graph]:
    """The model before its final pass, and the graph with its held-out edges."""
    model, split = before_final_pass(context, name)
    return model.assembly.bind(
        model.members, split.train_and_valid if len(split.test_ids) else split.train
    ), split.graph


def _given(context: Context, name: str, test: Statements) -> tuple[LinkScorer, Graph]:
    """The served model, and its graph with the test statements whose nodes and type it has."""
    scorer = serve(context, name).scorer
    graph = scorer.graph
    whole = concatenate([graph, graph_of(test, "test")])
    inside = (np.maximum(whole.head, whole.tail) < graph.num_entities) & (whole.type < len(graph.types))
    if not inside[graph.num_statements :].any():
        raise InputError("No test statement has its nodes and type in the model's graph. Nodes are named by key.")
    return scorer, replace(whole.select(np.flatnonzero(inside)), keys=graph.keys, types=graph.types)


def _decoded(packed: bytes) -> QueryFile:
    try:
        return msgspec.msgpack.decode(packed, type=QueryFile)
    except msgspec.DecodeError:
        raise InputError("'queries' is filled in by `kgplugin evaluate --queries FILE`.") from None
