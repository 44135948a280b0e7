"""kg.prediction.list and count, kg.accept, kg.reject, kg.comment, and kg.verdict.list and withdraw."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Annotated, Any, Literal

from msgspec import Meta
from msgspec.structs import asdict

from kgplugin.duplicates import SAME_AS
from kgplugin.errors import InputError, unknown
from kgplugin.options import Count, Options, Share
from kgplugin.runtime import ownership
from kgplugin.runtime.context import Context
from kgplugin.runtime.lookup import Lookup
from kgplugin.runtime.serving import serve
from kgplugin.store.database import NodeRef, RelationshipRef, Row
from kgplugin.store.sync.defaults import tokens
from kgplugin.store.writeback import queue, records, reopening, review, verdicts
from kgplugin.store.writeback.review import Link
from kgplugin.store.writeback.transactions import Batches, take_turns
from kgplugin.store.writeback.verdicts import Verdict

_LONGEST_COMMENT = 10_000


class PredictionFilter(Options, kw_only=True):
    run: str | None = None
    model: str | None = None
    types: list[str] | None = None
    min_confidence: Share | None = None
    max_confidence: Share | None = None
    exclude: list[str] | None = None  # ids, such as those of the pages before this one


class PredictionListOptions(PredictionFilter, kw_only=True):
    limit: Count = 50


class ReviewOptions(Options, kw_only=True):
    comment: Annotated[str, Meta(max_length=_LONGEST_COMMENT)] | None = None
    qualifiers: dict[str, Any] = {}  # of a link that is given as a list
    model: str | None = None  # whose keys name that link's nodes; by default the whole database's


class WithdrawOptions(Options):
    reopen: bool = False


class VerdictListOptions(Options, kw_only=True):
    verdict: Literal["accepted", "rejected"] | None = None
    model: str | None = None
    types: list[str] | None = None
    limit: Count | None = None


def list_predictions(context: Context, config: PredictionListOptions) -> list[Row]:
    """The written predictions that await a verdict, most confident first. Their ids are never reused."""
    rows = queue.list_predictions(context.database, asdict(config), config.limit)
    return [
        row
        | {"source": NodeRef(row["source"]), "target": NodeRef(row["target"])}
        | {"relationship": RelationshipRef(row["relationship"])}
        for row in rows
    ]


def count_predictions(context: Context, config: PredictionFilter) -> list[Row]:
    """How many written predictions await a verdict, by run and type."""
    return queue.count_predictions(context.database, asdict(config))


def accept(context: Context, relationship: object, config: ReviewOptions) -> list[Row]:
    """Turn a prediction into a fact that keeps its provenance.

    Give the PREDICTED relationship, its id from kg.prediction.list, or `[source, type, target]`.
    """
    given = _given(context, relationship, config)
    with _reviewing(context):
        if (link := _link(context, given)).prediction is None:
            raise InputError("No unreviewed prediction has that link, with those qualifiers.")
        return [_row(review.accept(context.database, link, ownership.caller_of(context), config.comment))]


def reject(context: Context, relationship: object, config: ReviewOptions) -> list[Row]:
    """Remove a link's predictions, and never propose it again.

    Give the PREDICTED relationship, its id from kg.prediction.list, or `[source, type, target]`. That link need never
    have been proposed.
    """
    database, given = context.database, _given(context, relationship, config)
    with _reviewing(context):
        if (link := _link(context, given)).prediction is None:
            if link.type not in (types := [*tokens(database, "relationshipType"), SAME_AS]):
                raise unknown("relationship type", link.type, types)
            if link.qualifiers is None and review.is_stored(database, link):
                raise InputError("That link is stored. Delete it, or withdraw its acceptance, before rejecting it.")
        return [_row(review.reject(database, link, ownership.caller_of(context), config.comment))]


def comment(context: Context, subject: object, text: str, config: Options) -> list[Row]:
    """Add a comment to a PREDICTED relationship, or to the prediction or verdict with this id."""
    if not text.strip() or len(text) > _LONGEST_COMMENT:
        raise InputError(f"A comment needs some text, of at most {_LONGEST_COMMENT:,} characters.")
    if not isinstance(subject, RelationshipRef | str):
        raise InputError(f"Expected a PREDICTED relationship, or the id of a prediction or verdict, not {subject!r}.")
    with _reviewing(context):
        given = subject if isinstance(subject, str) else subject.id
        return [review.comment_on(context.database, given, ownership.caller_of(context), text)]


def list_verdicts(context: Context, config: VerdictListOptions) -> list[Row]:
    """The accepted and rejected links, newest first."""
    listed = verdicts.list_verdicts(context.database, None if config.verdict is None else config.verdict == "accepted")
    return [
        _row(verdict)
        for verdict in listed
        if config.model in (None, verdict.model) and (config.types is None or verdict.type in config.types)
    ][: config.limit]


def withdraw(context: Context, id: str, config: WithdrawOptions) -> list[Row]:
    """Take back a verdict. A rejected link may be proposed again, and an accepted one is deleted.

    `reopen` also puts its prediction back for review, as `relationship`, unless that one's run was undone.
    """
    with _reviewing(context) as batches:
        verdict = review.verdict_with(context.database, id)
        if not ownership.caller_of(context).may_change(verdict.reviewer_id, verdict.reviewed_by):
            raise InputError(f"Only its reviewer, {verdict.reviewed_by}, or an administrator can withdraw it.")
        prediction = reopening.kept(context.database, verdict) if config.reopen else None
        review.withdraw(batches, verdict)
        reopened = reopening.reopen(context.database, verdict, prediction) if prediction else None
    relationship = None if reopened is None else RelationshipRef(reopened)
    return [_row(verdict) | {"verdict": "withdrawn", "relationship": relationship}]


@contextmanager
def _reviewing(context: Context) -> Iterator[Batches]:
    batches = Batches(context.database, context.progress, background=False)
    with context.database.transaction():
        take_turns(context.database)
        records.migrate(batches)
        yield batches


def _given(context: Context, given: object, config: ReviewOptions) -> RelationshipRef | str | Link:
    """With a list's nodes looked up, which can take long and so is done before the lock is taken."""
    match given:
        case RelationshipRef() | str() if config.qualifiers:
            raise InputError("'qualifiers' goes with [source, type, target]. A prediction has its own.")
        case RelationshipRef() | str():
            return given
        case [source, str(type_), target]:
            snapshot = context.snapshot() if config.model is None else serve(context, config.model).snapshot
            lookup = Lookup(context, snapshot)
            start, end = (lookup.node(lookup.entity(node)).id for node in (source, target))
            return Link(start, type_, end, verdicts.qualifiers_text(lookup.given_qualifiers(config.qualifiers)))
    raise InputError(f"Expected a PREDICTED relationship, its id or [source, type, target], not {given!r}.")


def _link(context: Context, given: RelationshipRef | str | Link) -> Link:
    if isinstance(given, Link):
        # A duplicate is predicted one way round, and may be named in either.
        ways = [given, replace(given, source=given.target, target=given.source)][: 1 + (given.type == SAME_AS)]
        return next((found for way in ways for found in review.predictions_of(context.database, way)), given)
    if isinstance(given, str):
        return review.prediction_with(context.database, given)
    return review.prediction_at(context.database, given.id)


def _row(verdict: Verdict) -> Row:
    return {
        "source": NodeRef(verdict.source),
        "type": verdict.type,
        "target": NodeRef(verdict.target),
        "verdict": "accepted" if verdict.accepted else "rejected",
        "relationship": None if verdict.relationship is None else RelationshipRef(verdict.relationship),
        "id": verdict.id,
        "qualifiers": verdict.qualifiers,
        "model": verdict.model,
        "confidence": verdict.confidence,
        "reviewedBy": verdict.reviewed_by,
        "reviewedAt": verdict.reviewed_at,
        "comments": verdict.comments,
        "value": verdict.value,
    }
