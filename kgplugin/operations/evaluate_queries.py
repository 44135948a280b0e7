"""kg.query.evaluate."""

from typing import Annotated

import msgspec

from kgplugin.errors import InputError
from kgplugin.operations.context import Context
from kgplugin.operations.evaluate import Statements, held_out
from kgplugin.operations.serving import choose_model, serve
from kgplugin.options import Options
from kgplugin.query.evaluation import rank_answers, summarize, summarize_by_missing_edges
from kgplugin.query.files import QueryFile
from kgplugin.query.guided import GuidedSets
from kgplugin.query.renumbering import Renumbering
from kgplugin.query.sampler import QuerySampler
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
        predictor, whole = held_out(context, model, config.test)
        full = whole.adjacency
        queries = QuerySampler(full, config.seed).held_out(predictor.graph.stored, config.per_shape)
        if not queries:
            raise InputError(f"Model '{model}' has no held-out edges to make queries from. Give some as 'test'.")
    elif config.test is not None:
        raise InputError("Give either 'queries' or 'test', not both.")
    else:
        predictor = serve(context, model).predictor
        renumbering = Renumbering(_decoded(config.queries), predictor.graph)
        queries, full = renumbering.queries(), renumbering.full()
    sets = GuidedSets(predictor, predictor.graph, predictor.device)
    outcomes = rank_answers(sets.execute, queries, progress=context.progress)
    rows = [{"shape": shape} | metrics for shape, metrics in summarize(outcomes).items()]
    if full is not None:
        split = summarize_by_missing_edges(outcomes, predictor.graph.stored, full)
        rows += ({"shape": shape, "missingEdges": count} | metrics for (shape, count), metrics in split.items())
    return [_BLANK | row for row in rows]


def _decoded(packed: bytes) -> QueryFile:
    try:
        return msgspec.msgpack.decode(packed, type=QueryFile)
    except msgspec.DecodeError:
        raise InputError("'queries' is filled in by `kgplugin evaluate --queries FILE`.") from None
