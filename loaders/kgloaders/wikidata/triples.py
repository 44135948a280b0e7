"""Wikidata's statements in its own RDF layout, which `nodes` reads back."""

import hashlib
from collections.abc import Iterator

from kgloaders.names import RDF_TYPE, Names
from kgloaders.statements import GLOBE, NO_VALUE, QUANTITY, SOME_VALUE, TIME, Qualifier, Statement, encode
from kgloaders.wikidata.nodes import DERIVED_FROM, UNITLESS, WKT
from kgloaders.wikidata.values import (
    DIRECT,
    EARTH,
    NO_VALUE_CLASS,
    PROP,
    REFERENCE,
    VALUE,
    WIKIBASE,
    entity_iri,
    time_to_rdf,
)

Triple = tuple[str, str, str, str | None]  # subject, predicate's IRI, object, datatype
Field = tuple[str, str, str | None]


def statement_triples(statement: Statement, predicates: Names, blanks: Iterator[str]) -> Iterator[Triple]:
    node, detail = statement.id or "", statement.details()
    iri = predicates.iri(statement.predicate)

    def snak(subject: str, role: str, value: Qualifier) -> Iterator[Triple]:
        name, text, datatype = value
        direct = predicates.iri(name)
        if not direct.startswith(DIRECT):
            yield subject, direct, text, datatype
            return
        yield truthy_triple(subject, direct.replace(DIRECT, f"{PROP}{role}/"), text, datatype, blanks)
        if datatype in (TIME, QUANTITY, GLOBE):
            value_node = VALUE[0] + _digest((text, datatype))
            yield subject, direct.replace(DIRECT, f"{PROP}{role}/value/"), value_node, None
            kind, fields = _fields(text, datatype)
            yield value_node, RDF_TYPE, WIKIBASE + kind, None
            yield from ((value_node, WIKIBASE + field, *rest) for field, *rest in fields)  # type: ignore[misc]

    if detail.best:
        yield truthy_triple(statement.subject, iri, statement.object, statement.datatype, blanks)
        yield node, RDF_TYPE, WIKIBASE + "BestRank", None
    yield statement.subject, iri.replace(DIRECT, PROP), node, None
    yield node, RDF_TYPE, WIKIBASE + "Statement", None
    yield node, WIKIBASE + "rank", f"{WIKIBASE}{(detail.rank or '').title()}Rank", None
    yield from snak(node, "statement", statement[1:4])
    for qualifier in detail.qualifiers:
        yield from snak(node, "qualifier", qualifier)
    for reference in detail.references:
        undescribed = len(reference) == 1 and predicates.iri(reference[0][0]) == DERIVED_FROM
        reference_node = reference[0][1] if undescribed else REFERENCE[0] + _digest(reference)
        yield node, DERIVED_FROM, reference_node, None
        for value in () if undescribed else reference:
            yield from snak(reference_node, "reference", value)


def truthy_triple(subject: str, iri: str, text: str, datatype: str | None, blanks: Iterator[str]) -> Triple:
    """A value in its simple form."""
    if datatype == NO_VALUE:
        return subject, RDF_TYPE, NO_VALUE_CLASS + iri.rpartition("/")[2], None
    if datatype == SOME_VALUE:
        return subject, iri, next(blanks), None
    if datatype == GLOBE:
        latitude, longitude, _, globe = text.split(" ")
        return subject, iri, f"{'' if globe == EARTH else f'<{entity_iri(globe)}> '}Point({longitude} {latitude})", WKT
    if datatype in (TIME, QUANTITY):
        return subject, iri, *_fields(text, datatype)[1][0][1:]
    return subject, iri, text, None if datatype == "anyURI" else datatype


def _fields(text: str, datatype: str | None) -> tuple[str, list[Field]]:
    """A value node's class and fields, the simple value first."""
    first, second, *rest = text.split(" ")
    if datatype == TIME:
        offsets = zip(("Timezone", "Before", "After"), rest[1:] or ["0"], strict=False)
        return "TimeValue", [
            ("timeValue", time_to_rdf(first, int(second), rest[0]), "dateTime"),
            ("timePrecision", second, "integer"),
            ("timeCalendarModel", entity_iri(rest[0]), None),
            *((f"time{name}", offset, "integer") for name, offset in offsets),
        ]
    if datatype == QUANTITY:
        bounds = zip(("Lower", "Upper"), rest, strict=False)
        return "QuantityValue", [
            ("quantityAmount", first, "decimal"),
            ("quantityUnit", entity_iri(UNITLESS if second == "1" else second), None),
            *((f"quantity{side}Bound", bound, "decimal") for side, bound in bounds),
        ]
    precision: list[Field] = [] if rest[0] == "-" else [("geoPrecision", rest[0], "double")]
    position: list[Field] = [("geoLatitude", first, "double"), ("geoLongitude", second, "double")]
    return "GlobecoordinateValue", [*position, *precision, ("geoGlobe", entity_iri(rest[1]), None)]


def _digest(value: object) -> str:
    return hashlib.sha256(encode(value)).hexdigest()[:32]
