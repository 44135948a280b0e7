"""kg.match."""

from typing import Annotated, Any

from msgspec import Meta
from neo4j.graph import Node

from kgplugin.errors import InputError
from kgplugin.matching.guessing import Guesser
from kgplugin.matching.running import Match
from kgplugin.matching.syntax import calls_a_procedure
from kgplugin.options import Options, Share
from kgplugin.query.cypher.tokens import tokenize
from kgplugin.runtime.context import Context
from kgplugin.runtime.lookup import Lookup
from kgplugin.runtime.serving import serve
from kgplugin.store.database import Database, NodeRef, Row


class MatchOptions(Options, kw_only=True):
    model: str | None = None
    params: dict[str, Any] = {}
    top_k: Annotated[int, Meta(ge=0, le=2**31)] | None = None  # 10; no limit where the query aggregates
    min_score: Share | None = None  # 0; 0.5 for what an aggregate counts
    any_label: bool = False
    strict: bool = False  # makes a notice an error


def match(context: Context, cypher: str, config: MatchOptions) -> list[Row]:
    """The rows of any read query as if the graph were complete, each with its score and the links that it guessed.

    With a notice and no rows, a call that yields `notice` gets one row whose `row` is null.
    """
    served = serve(context, config.model)
    lookup = Lookup(context, served.snapshot)
    guesser = Guesser(served, lookup, context.progress, config.any_label)
    query = Match(lookup, guesser, context.progress, cypher, config.params)
    found = query.stored_rows() if config.top_k == 0 else query.rows(config.top_k, config.min_score)
    rows = [
        {"row": row.values, "score": row.score, "known": row.known, "guessed": guesser.describe_all(row.formula)}
        for row in found
    ]
    notice = " ".join(dict.fromkeys(query.notices + query.limits)) or None
    if notice and config.strict:
        raise InputError(notice)
    shared = {"columns": query.columns(found), "notice": notice}
    if notice and not rows:
        rows = [{"row": None, "score": None, "known": None, "guessed": []}]
    return [row | shared for row in rows]


def guessed_pairs(context: Context, cypher: str, config: MatchOptions) -> tuple[list[int], list[Row], str | None]:
    """For writing: the ids of all rows' sources, each pair that only guesses give with its best score, and a notice."""
    # A procedure that writes may run others that do, so Neo4j would not stop them.
    if calls_a_procedure(tokenize(cypher)):
        raise InputError("kg.match.write takes no query that calls a procedure.")
    rows = match(context, cypher, config)
    if not rows:
        return [], [], None
    ends = "source", "target"
    if not set(ends) <= set(rows[0]["columns"]):
        raise InputError("The query must return two nodes, as source and target.")
    scores: dict[tuple[int, ...], float] = {}
    known = set()
    for row in rows:
        nodes = [row["row"][end] for end in ends] if row["row"] else [None]
        if None not in nodes:
            pair = tuple(_node_id(context.database, node) for node in nodes)
            scores[pair] = max(row["score"], scores.get(pair, 0))
            known |= {pair} if row["known"] else set()
    links = [
        {"source": pair[0], "target": pair[1], "confidence": score}
        for pair, score in scores.items()
        if pair not in known
    ]
    return sorted({pair[0] for pair in scores}), links, rows[0]["notice"]


def _node_id(database: Database, value: object) -> int:
    if isinstance(value, NodeRef):
        return value.id
    if isinstance(value, Node):
        return database.read("MATCH (n) WHERE elementId(n) = $id RETURN id(n) AS id", {"id": value.element_id})[0]["id"]
    raise InputError(f"The query must return two nodes, as source and target, not {value!r:.80}.")
