"""Folds the statement, value and reference nodes of Wikidata's RDF into the statements that its JSON gives."""

import re
from collections.abc import Iterator
from itertools import groupby
from urllib.parse import unquote

import pyarrow as pa

from kgloaders.names import RDF_TYPE
from kgloaders.staging import Buffer, Staging
from kgloaders.statements import COPY, GLOBE, NO_VALUE, QUANTITY, SOME_VALUE, TIME, Detail, Qualifier, encode
from kgloaders.wikidata.filters import filter_other_triples, filter_statements
from kgloaders.wikidata.routing import DERIVED
from kgloaders.wikidata.values import (
    DIRECT,
    EARTH,
    ENTITIES,
    GREGORIAN,
    NO_VALUE_CLASS,
    PRECISIONS,
    PROP,
    REFERENCE,
    SITES,
    STATEMENT,
    VALUE,
    WIKIBASE,
    best_rank,
    short_id,
    time_from_rdf,
)

DERIVED_FROM = "http://www.w3.org/ns/prov#wasDerivedFrom"
WKT = "http://www.opengis.net/ont/geosparql#wktLiteral"
UNITLESS = "Q199"
_UNKNOWN = "_:", *(site + ".well-known/genid/" for site in SITES)
# Images, maps and tables, which the JSON gives by name.
_COMMONS_FILE = r"^https?://commons\.wikimedia\.org/(wiki/Special:FilePath|data/main)/"
_SNAK = re.compile(rf"{PROP}(statement|qualifier|reference)/(value/)?(P\d+)")
_RANKS = {f"{WIKIBASE}{rank.title()}Rank": rank for rank in ("normal", "preferred", "deprecated")}

Triples = list[tuple[str, str, str | None]]  # predicate's IRI, object, datatype


def _begins(column: str, prefixes: tuple[str, ...]) -> str:
    return "(" + " OR ".join(f"starts_with({column}, '{prefix}')" for prefix in prefixes) + ")"


_IS_UNKNOWN = f"(datatype IS NULL AND {_begins('object', _UNKNOWN)})"
_OF_ENTITY = f"{_begins('subject', ENTITIES)} AND NOT {_begins('subject', STATEMENT)}"


def fold_statement_nodes(staging: Staging) -> None:
    if not staging.count("parts"):
        return
    staging.drop_repeats("parts")
    _find_statements(staging)
    filter_statements(staging)
    _gather(staging)
    filter_other_triples(staging)
    _keep_leftovers(staging)
    for table in "parts", "roots", "links", "truthy", "leftovers":
        staging.replace(table, f"FROM {table} WHERE false")


def _find_statements(staging: Staging) -> None:
    """`roots` are the statement nodes that have one owner and one value, and `links` all the nodes they reach."""
    staging.replace(
        "roots",
        f"""SELECT o.object AS root, min(o.subject) AS owner, min(o.property) AS property,
            min(CASE WHEN v.predicate = '{RDF_TYPE}' THEN '{NO_VALUE}' WHEN v.unknown THEN '{SOME_VALUE}'
                ELSE v.object END) AS simple
        FROM (SELECT *, predicate[{len(PROP) + 1}:] AS property FROM parts
              WHERE regexp_full_match(predicate, '{PROP}P\\d+') AND datatype IS NULL) o
        JOIN (SELECT *, {_IS_UNKNOWN} AS unknown,
                  CASE WHEN predicate = '{RDF_TYPE}' THEN replace(object, '{NO_VALUE_CLASS}', '')
                  ELSE replace(predicate, '{PROP}statement/', '') END AS property
              FROM parts WHERE {_begins("subject", STATEMENT)}) v
        ON v.subject = o.object AND v.property = o.property
        GROUP BY root HAVING count(*) = 1""",
    )
    inner = f"{_begins('p.object', VALUE + REFERENCE)} AND p.datatype IS NULL"
    staging.replace(
        "links",
        f"""WITH near AS (SELECT root, p.object AS node FROM roots JOIN parts p ON p.subject = root WHERE {inner})
        SELECT root, root AS node FROM roots UNION FROM near
        UNION SELECT root, p.object FROM near JOIN parts p ON p.subject = node WHERE {inner}""",
    )
    # A truthy triple repeats a statement's simple value. One with no statement behind it is a statement itself.
    staging.replace(
        "truthy",
        f"""SELECT subject AS owner, object, datatype,
            replace(CASE WHEN predicate = '{RDF_TYPE}' THEN object ELSE predicate END, '/novalue/', '/direct/') AS iri,
            iri[{len(DIRECT) + 1}:] AS property,
            CASE WHEN predicate = '{RDF_TYPE}' THEN '{NO_VALUE}' WHEN {_IS_UNKNOWN} THEN '{SOME_VALUE}'
                ELSE object END AS simple
        FROM parts WHERE {_OF_ENTITY} AND (starts_with(predicate, '{DIRECT}') OR predicate = '{RDF_TYPE}')""",
    )
    staging.replace(
        "leftovers",
        f"""FROM parts WHERE subject NOT IN (SELECT node FROM links) AND NOT ({_OF_ENTITY} AND
            (starts_with(predicate, '{DIRECT}') OR predicate = '{RDF_TYPE}' OR object IN (SELECT root FROM roots)))""",
    )


def _gather(staging: Staging) -> None:
    columns = "subject", "predicate", "object", "datatype", "id", "detail", "asserted"
    statements = Buffer(staging, "statements", columns, size=10_000)
    rows = staging.rows("""SELECT owner, property, root, node, predicate, object, datatype
        FROM roots JOIN links USING (root) JOIN parts ON subject = node ORDER BY owner, property, root""")
    for (owner, property_), of_property in groupby(rows, lambda row: row[:2]):
        folded = []
        for root, of_statement in groupby(of_property, lambda row: row[2]):
            nodes: dict[str, Triples] = {}
            for row in of_statement:
                nodes.setdefault(row[3], []).append(row[4:])
            folded.append((root, *_statement(root, property_, nodes, staging)))
        best = best_rank([detail.rank or "" for _, _, detail in folded])
        for root, value, detail in folded:
            detail.best = detail.rank == best
            statements.add((owner, *value, root, encode(detail).decode(), detail.rank != "deprecated"))
    statements.flush()
    # Its page's own count tells a whole entity from one that was cut, whose other statements must stay.
    count, revision = (staging.predicates.find(iri) for iri in (f"{WIKIBASE}statements", "http://schema.org/version"))
    staging.sql(
        f"""INSERT INTO statements (subject, predicate, object, datatype)
        SELECT owner, '{COPY}', coalesce(max(try_cast(v.object AS BIGINT))::TEXT, ''), 'string'
        FROM (SELECT owner, regexp_extract(owner, '[^/]*$') AS entity, count(*) AS n FROM roots GROUP BY ALL) r
        JOIN statements c ON regexp_extract(c.subject, '[^/]*$') = entity AND c.predicate = $1 AND c.object = n::TEXT
        LEFT JOIN statements v ON v.subject = c.subject AND v.predicate = $2 GROUP BY owner""",
        count,
        revision,
    )


def _statement(root: str, property_: str, nodes: dict[str, Triples], staging: Staging) -> tuple[Qualifier, Detail]:
    detail = Detail(rank="normal")
    own: Triples = []
    for iri, text, datatype in nodes[root]:
        if iri == f"{WIKIBASE}rank" and text in _RANKS:
            detail.rank = _RANKS[text]
        elif iri == DERIVED_FROM and text.startswith(REFERENCE):
            snaks = [snak for _, snak in _snaks(nodes.get(text, []), nodes, staging)]
            # A reference that the file does not describe is known by its IRI alone.
            detail.references.append(sorted(snaks, key=encode) or [(staging.predicates.of(iri), text, "anyURI")])
        else:
            own.append((iri, text, datatype))
    name = staging.predicates.of(DIRECT + property_)
    found = list(_snaks(own, nodes, staging))
    main = min(
        (pair for pair in found if pair[1][0] == name), key=lambda pair: (pair[0] != "statement", pair[0] != "type")
    )
    found.remove(main)
    detail.qualifiers = sorted((snak for _, snak in found), key=encode)
    detail.references.sort(key=encode)
    for qualifier, _, datatype in detail.qualifiers:
        staging.use_qualifier(qualifier, datatype is None)
    return main[1], detail


def _snaks(triples: Triples, nodes: dict[str, Triples], staging: Staging) -> Iterator[tuple[str, Qualifier]]:
    """Each value with its role. A full value stands in for the simple one beside it."""
    name_of = staging.predicates.of
    matches = [(_SNAK.fullmatch(iri), iri, text, datatype) for iri, text, datatype in triples]
    full = {
        (match[1], match[3], text): value
        for match, _, text, _ in matches
        if match and match[2] and (value := _compound(nodes.get(text, [])))
    }
    for (role, id_, _), value in full.items():
        yield role, (name_of(DIRECT + id_), *value)
    replaced = {key[:2] for key in full}
    for match, iri, text, datatype in matches:
        if iri == RDF_TYPE and text.startswith(NO_VALUE_CLASS):
            yield "type", (name_of(text.replace(NO_VALUE_CLASS, DIRECT)), "", NO_VALUE)
        elif not match:
            if not (iri == RDF_TYPE and text.startswith(WIKIBASE)):
                yield "other", (name_of(iri), text, datatype)
        elif not match[2] and not (datatype and (match[1], match[3]) in replaced):
            yield match[1], (name_of(DIRECT + match[3]), *_simple(text, datatype))


def _simple(text: str, datatype: str | None) -> tuple[str, str | None]:
    if datatype or text.startswith(ENTITIES):
        return text, datatype
    if text.startswith(_UNKNOWN):
        return "", SOME_VALUE
    file = re.match(_COMMONS_FILE, text)
    return (unquote(text[file.end() :]), "string") if file else (text, "anyURI")


def _compound(triples: Triples) -> tuple[str, str] | None:
    """The value of a value node, or None if it is incomplete."""
    fields = {iri.removeprefix(WIKIBASE): short_id(text) for iri, text, _ in triples}
    try:
        if "timeValue" in fields:
            precision, calendar = int(fields["timePrecision"]), fields.get("timeCalendarModel", GREGORIAN)
            if precision not in PRECISIONS:
                return None
            text = f"{time_from_rdf(fields['timeValue'], precision, calendar)} {precision} {calendar}"
            offsets = [int(fields.get(f"time{part}", 0)) for part in ("Timezone", "Before", "After")]
            return " ".join([text, *map(str, offsets if any(offsets) else [])]), TIME
        if "quantityAmount" in fields:
            unit = fields.get("quantityUnit", UNITLESS)
            bounds = [fields.get(f"quantity{side}Bound", "") for side in ("Lower", "Upper")]
            parts = [fields["quantityAmount"], "1" if unit == UNITLESS else unit, *(bounds if all(bounds) else [])]
            return " ".join(parts), QUANTITY
        latitude, longitude = float(fields["geoLatitude"]), float(fields["geoLongitude"])
        automatic = (RDF_TYPE, f"{WIKIBASE}GeoAutoPrecision", None) in triples or "geoPrecision" not in fields
        step = "-" if automatic else float(fields["geoPrecision"])
        return f"{latitude} {longitude} {step} {fields.get('geoGlobe', EARTH)}", GLOBE
    except (KeyError, ValueError):
        return None


def _keep_leftovers(staging: Staging) -> None:
    """Whatever did not turn out to be part of a statement is ordinary RDF."""
    is_value = _begins("subject", VALUE)
    staging.report.skip_stored(DERIVED, staging.count("leftovers", is_value))
    # As `_simple` does for a statement's value: only entities are nodes.
    staging.replace(
        "leftovers",
        f"""FROM leftovers WHERE NOT {is_value} UNION SELECT owner, iri,
            CASE WHEN special THEN '' WHEN file THEN coalesce(try(url_decode(name)), name) ELSE object END,
            CASE WHEN special THEN simple WHEN file THEN 'string' WHEN url THEN 'anyURI' ELSE datatype END, NULL
        FROM (SELECT *, simple IN ('{NO_VALUE}', '{SOME_VALUE}') AS special,
                datatype IS NULL AND NOT {_begins("object", ENTITIES)} AS url,
                url AND regexp_matches(object, '{_COMMONS_FILE}') AS file,
                CASE WHEN file THEN regexp_replace(object, '{_COMMONS_FILE}', '') END AS name
              FROM truthy ANTI JOIN roots USING (owner, property, simple))""",
    )
    for (iri,) in staging.sql("SELECT DISTINCT predicate FROM leftovers ORDER BY ALL"):
        staging.predicates.of(iri)
    for batch in staging.batches("FROM leftovers", rows=50_000):
        staging.append_triples(pa.table(batch))
