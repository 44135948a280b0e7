"""What one subject's statements become when more are loaded. The order of loads does not matter, but for
Wikidata, where a later copy replaces an earlier one."""

from collections.abc import Collection, Hashable, Iterable

from kgloaders.rdf.annotations import annotate
from kgloaders.report import Report
from kgloaders.statements import Statement, detail_json
from kgloaders.wikidata.values import STATEMENT


def is_wikidata(statement: Statement) -> bool:
    return bool(statement.id and statement.id.startswith(STATEMENT) and '"rank":' in (statement.detail or ""))


def identity(statement: Statement) -> Hashable:
    """Equal for two versions of one statement."""
    if statement.id is None:
        return statement
    if is_wikidata(statement):
        return statement.id
    return (*statement.triple, statement.id, statement.detail if statement.id[0] == "#" else None)


def merged(stored: Iterable[Statement], incoming: Iterable[Statement], confidences: set[str]) -> list[Statement]:
    """`confidences` are the names of the annotations that give one."""
    statements = {identity(statement): statement for statement in stored}
    weighed = {s.triple for s in statements.values() if s.confidence and s.id is None and s.detail is None}
    for statement in incoming:
        if statement.is_plain and statement.triple in weighed:
            continue
        earlier = statements.get(key := identity(statement))
        if earlier and earlier != statement and not is_wikidata(statement):
            statement = _united(earlier, statement, confidences)
        statements[key] = statement
    reified = {statement.triple for statement in statements.values() if statement.id}
    asserted = {statement.triple for statement in statements.values() if statement.asserted} & reified
    if not asserted:
        return list(statements.values())
    # A quoted triple is a fact once any file asserts it, and a reified fact stands in for its bare triple.
    result = [
        statement._replace(asserted=True)
        if statement.triple in asserted and not is_wikidata(statement) and not statement.details().denies
        else statement
        for statement in statements.values()
    ]
    covered = {statement.triple for statement in result if statement.id and statement.asserted}
    return [statement for statement in result if not (statement.is_plain and statement.triple in covered)]


def _united(earlier: Statement, later: Statement, confidences: set[str]) -> Statement:
    asserted = earlier.asserted or later.asserted
    if earlier.detail == later.detail:
        return earlier._replace(asserted=asserted)
    details = earlier.details(), later.details()
    stated = [detail.confidence for detail in details if detail.confidence]
    annotations = [*details[0].qualifiers, *details[1].qualifiers, *stated]
    detail = details[0]
    detail.confidence = None
    confidence = annotate(detail, annotations, confidences | {name for name, _, _ in stated}, Report())
    return earlier._replace(confidence=confidence, detail=detail_json(detail), asserted=asserted)


def surviving(
    stored: list[Statement], incoming: list[Statement], complete: bool, terms: Collection[str], only: Collection[str]
) -> list[Statement]:
    """What a new copy of an entity, or a new row of a label file, leaves in place.

    A complete copy removes the Wikidata statements that it lacks, among the properties in `only` if any are given.
    Values of the predicates in `terms` replace those in the same language.
    """
    ids = {statement.id for statement in incoming}
    renewed = {(s.predicate, s.datatype) for s in incoming if s.predicate in terms}

    def gone(statement: Statement) -> bool:
        if statement.is_plain:
            return (statement.predicate, statement.datatype) in renewed and not statement.is_link
        covered = complete and (not only or statement.predicate in only)
        return covered and statement.id not in ids and is_wikidata(statement)

    return [statement for statement in stored if not gone(statement)]
