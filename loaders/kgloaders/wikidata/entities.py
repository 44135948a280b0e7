"""Wikidata's JSON entities as statements. A record is one statement; labels come along uncounted."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from kgloaders.errors import InputError
from kgloaders.names import RDFS_LABEL
from kgloaders.report import KEPT_CHARACTERS, excerpt, place
from kgloaders.source import Source
from kgloaders.staging import COLUMNS, Staging
from kgloaders.statements import COPY, GLOBE, NO_VALUE, QUANTITY, SOME_VALUE, TIME, Detail, Qualifier, encode
from kgloaders.wikidata.records import (
    Claim,
    Entity,
    Part,
    Snak,
    Snaks,
    decode_entity,
    decode_references,
    records,
    term_decoder,
)
from kgloaders.wikidata.values import (
    DIRECT,
    EARTH,
    ENTITY,
    PRECISIONS,
    WIKIBASE,
    best_rank,
    entity_iri,
    short_id,
    statement_iri,
)

_DESCRIPTION, _ALIAS = "http://schema.org/description", "http://www.w3.org/2004/02/skos/core#altLabel"
TERM_IRIS = RDFS_LABEL, _DESCRIPTION, _ALIAS
_TERMS = {
    "labels": RDFS_LABEL,
    "lemmas": RDFS_LABEL,
    "representations": RDFS_LABEL,
    "glosses": _DESCRIPTION,
    "descriptions": _DESCRIPTION,
    "aliases": _ALIAS,
}
_SPELLINGS = "lemmas", "representations"  # a word is kept in whatever language it is
_ONTOLEX = "http://www.w3.org/ns/lemon/ontolex#"
_ID_LETTERS = {"item": "Q", "property": "P", "lexeme": "L", "form": "L", "sense": "L", "mediainfo": "M"}
_ID = re.compile(r"[QPM]\d{1,20}|L\d{1,20}(-[FS]\d{1,20})?", re.ASCII)
_PROPERTY_ID = re.compile(r"[Pp]\d{1,20}", re.ASCII)
_TERM_MAP = re.compile(rb'\{\s*(\}|"[^"]*"\s*:\s*[\[{])')
_AMOUNT = re.compile(r"[+-]?\d+(\.\d+)?([eE][+-]?\d+)?")
_RANKS = ("normal", "preferred", "deprecated")
_ROWS_AT_ONCE = 20_000
_BYTES_AT_ONCE = 64 * 2**20

FILTERED_PROPERTY = "has a property that was not asked for"
FILTERED_CLASS = "is about an entity of another class"


class _Names(dict[str, str]):
    """Property id -> its name in the database."""

    def __init__(self, staging: Staging) -> None:
        self._predicates = staging.predicates

    def __missing__(self, id_: str) -> str:
        if not _PROPERTY_ID.fullmatch(id_):
            raise ValueError(f"{excerpt(id_)} is not a property id")
        name = self[id_] = self._predicates.of(DIRECT + id_)
        return name


def _value(name: str, snak: Snak) -> Qualifier:
    if (datavalue := snak.datavalue) is None:
        if snak.snaktype not in ("somevalue", "novalue"):
            raise ValueError(f"a value of {name} is missing")
        return name, "", SOME_VALUE if snak.snaktype == "somevalue" else NO_VALUE
    value, kind = datavalue.value, datavalue.type
    if isinstance(value, str):
        return name, value, "anyURI" if snak.datatype == "url" else "string"
    if kind == "wikibase-entityid" and (0 < len(value.id) <= 100 or value.numeric_id):
        return name, entity_iri(value.id[:100] or f"{_ID_LETTERS.get(value.entity_type, 'Q')}{value.numeric_id}"), None
    if kind == "time" and value.time and " " not in value.time and value.precision in PRECISIONS:
        text = f"{value.time} {value.precision:.0f} {short_id(value.calendarmodel)}"
        if value.timezone or value.before or value.after:
            text += f" {value.timezone} {value.before} {value.after}"
        return name, text, TIME
    if kind == "quantity" and _AMOUNT.fullmatch(value.amount):
        bounds = f" {value.lowerBound} {value.upperBound}" if value.lowerBound and value.upperBound else ""
        return name, f"{value.amount} {short_id(value.unit)}{bounds}", QUANTITY
    if kind == "monolingualtext" and value.language:
        return name, value.text, "@" + value.language.lower()
    if kind == "globecoordinate" and value.latitude is not None and value.longitude is not None:
        precision = "-" if value.precision is None else float(value.precision)
        return name, f"{value.latitude} {value.longitude} {precision} {short_id(value.globe or EARTH)}", GLOBE
    raise ValueError(f"a value of {name} is not a valid {excerpt(kind)}")


def _is_entity(entity: Entity) -> bool:
    """Other JSON has ids such as `P1` too, so more than the id must be Wikibase's."""
    if not _ID.fullmatch(entity.id):
        return False
    if entity.claims or entity.statements:
        return True
    if entity.type is not None:
        return _ID_LETTERS.get(entity.type) == entity.id[0]
    has_terms = any(_TERM_MAP.match(getattr(entity, field)) for field in _TERMS)
    return has_terms or entity.claims is not None or entity.statements is not None


def _mismatch(entity: Entity) -> str:
    if not _ID.fullmatch(entity.id):
        return f"its id {excerpt(entity.id)} is none such as Q42" if entity.id else "it has no id"
    return f"{entity.id} has no claims, and " + (f"the type {excerpt(entity.type)}" if entity.type else "no type")


def _parts(entity: Entity) -> Iterator[tuple[str, Part]]:
    """A lexeme's forms and senses, each with the predicate that links it in Wikidata's RDF."""
    for name, parts in ("lexicalForm", entity.forms), ("sense", entity.senses):
        if isinstance(parts, list):
            yield from ((_ONTOLEX + name, part) for part in parts if _ID.fullmatch(part.id))


def _lexical_links(part: Part) -> Iterator[tuple[str, str | None]]:
    yield from ((WIKIBASE + "grammaticalFeature", id_) for id_ in part.grammaticalFeatures)
    if isinstance(part, Entity):
        yield "http://purl.org/dc/terms/language", part.language
        yield WIKIBASE + "lexicalCategory", part.lexicalCategory
        yield from ((iri, inner.id) for iri, inner in _parts(part))


class _Reader:
    def __init__(self, source: Source, staging: Staging) -> None:
        self._source, self._staging, self._report = source, staging, staging.report
        options = staging.options
        self._names = _Names(staging)
        self._properties = set(options.properties)
        self._classes = {ENTITY + short_id(name) for name in options.classes}
        language = options.language.lower()
        chosen = [tag.lower() for tag in options.languages] or [language.partition("-")[0]]
        self._decode_terms = term_decoder([*chosen, language, "mul"])
        self._decode_spellings = term_decoder(["all"])
        self._has_entities = False
        self._held = 0  # bytes of the records behind the rows
        self._references: dict[bytes, list[list[Qualifier]]] = {}
        self._unqualified: dict[tuple[bytes, str, str], str] = {}
        self._rows: list[tuple[Any, ...]] = []
        self._qualifiers: set[tuple[str, str | None]] = set()
        self._copy = staging.value("SELECT coalesce(max(copy), 0) FROM claims")

    def read(self, line: int | None, record: Any, last: bool = False, wrapped: bool = False) -> None:
        try:
            entity = decode_entity(record, self._source, line)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            self._check_text(error)
            if last and "truncated" in str(error):
                raise self._source.cut_short() from None
            self._reject(line, str(error), record)
            return
        if entity.error:
            raise InputError(f"{self._source.name} holds an error from Wikidata's API: {entity.error.info}")
        if entity.entities is not None and not entity.id and not wrapped:
            for inner in entity.entities.values() if isinstance(entity.entities, dict) else entity.entities:
                self.read(line, inner, wrapped=True)
        elif entity.missing and (wrapped or _ID.fullmatch(entity.id)):
            self._report.warnings["the API marked an entity as missing"] += 1
        elif _is_entity(entity):
            self._has_entities = True
            self._held += len(record)
            wanted = not self._classes or self._has_class(entity)
            self._add(line, entity, entity.lastrevid, wanted)
            for _, part in _parts(entity) if entity.id[0] == "L" else ():
                self._add(line, part, entity.lastrevid, wanted)
        elif self._has_entities or self._report.skip_invalid:
            self._reject(line, _mismatch(entity), record)
        else:
            raise InputError(
                f"{place(self._source.name, line)}: this is not a Wikidata entity: {_mismatch(entity)}. "
                "Nothing was loaded. For JSON-LD give --format jsonld, and for a property graph --nodes."
            )

    def _check_text(self, error: Exception) -> None:
        # Which error msgspec raises depends on its version.
        undecodable = isinstance(error, UnicodeDecodeError) or "Invalid UTF-8" in str(error)
        if undecodable and not self._report.skip_invalid:
            raise self._source.undecodable() from None

    def _reject(self, line: int | None, reason: str, record: Any) -> None:
        self._report.read += 1
        text = bytes(memoryview(record)[:KEPT_CHARACTERS]).decode(errors="replace")
        self._report.reject(self._source.name, line, f"this is not a Wikidata entity: {reason}", text)

    def _has_class(self, entity: Entity) -> bool:
        claims = dict(entity.claims or entity.statements or ()).get("P31", [])
        try:
            return any(c.rank != "deprecated" and _value("P31", c.mainsnak)[1] in self._classes for c in claims)
        except ValueError:
            return False

    def _add(self, line: int | None, entity: Part, revision: int | None, wanted: bool) -> None:
        claims = getattr(entity, "statements", None) if entity.claims is None else entity.claims
        subject, rows, report = entity_iri(entity.id), self._rows, self._report
        self._copy += 1
        copy, complete = self._copy, claims is not None
        for property_, group in claims.items() if isinstance(claims, dict) else ():
            report.read += len(group)
            if not wanted or (self._properties and property_ not in self._properties):
                report.skip(FILTERED_PROPERTY if wanted else FILTERED_CLASS, len(group))
                continue
            best = best_rank([claim.rank for claim in group])
            for position, claim in enumerate(group):
                try:
                    name, text, datatype = _value(self._names[property_], claim.mainsnak)
                    detail = self._detail(claim, best)
                except (ValueError, RecursionError) as error:
                    # The stored version of a statement that cannot be read must not be taken as removed.
                    complete = False
                    reason = f"statement {claim.id or position + 1} of {entity.id}: {error}"
                    report.reject(self._source.name, line, reason, encode(claim).decode(errors="replace"))
                    continue
                id_ = statement_iri(claim.id or f"{entity.id}${property_}-{position}")
                rows.append((subject, name, text, datatype, id_, detail, claim.rank != "deprecated", copy, True))
        if wanted:
            rows.append((subject, COPY, str(revision or ""), "string", None, None, complete, copy, False))
            rows.extend((subject, *term, None, None, True, copy, False) for term in self._terms(entity))
            if entity.id[0] == "L":
                name_of = self._staging.predicates.of
                links = ((iri, id_) for iri, id_ in dict.fromkeys(_lexical_links(entity)) if _ID.fullmatch(id_ or ""))
                rows.extend(
                    (subject, name_of(iri), f"{ENTITY}{id_}", None, None, None, True, copy, False) for iri, id_ in links
                )
        if len(rows) >= _ROWS_AT_ONCE or self._held > _BYTES_AT_ONCE:
            self.flush()

    def _detail(self, claim: Claim, best: str) -> str:
        if claim.qualifiers:
            qualifiers = self._snaks(claim.qualifiers)
            self._qualifiers.update([(name, kind) for name, _, kind in qualifiers])
            return self._encode(claim, best, qualifiers)
        key = bytes(claim.references), claim.rank, best
        if (detail := self._unqualified.get(key)) is None:
            detail = self._unqualified[key] = self._encode(claim, best, [])
        return detail

    def _encode(self, claim: Claim, best: str, qualifiers: list[Qualifier]) -> str:
        if claim.rank not in _RANKS:
            raise ValueError(f"{excerpt(claim.rank)} is not a rank")
        if (references := self._references.get(raw := bytes(claim.references))) is None:
            references = self._references[raw] = [self._snaks(reference.snaks) for reference in decode_references(raw)]
            references.sort(key=encode)
        return encode(Detail(qualifiers, None, None, claim.rank, claim.rank == best, references)).decode()

    def _snaks(self, snaks: Snaks) -> list[Qualifier]:
        names = self._names
        values = [_value(names[id_], snak) for id_, group in snaks.items() for snak in group] if snaks else []
        if len(values) > 1:
            values.sort(key=encode)
        return values

    def _terms(self, entity: Part) -> Iterator[Qualifier]:
        for field, iri in _TERMS.items():
            if raw := getattr(entity, field, None):
                decode = self._decode_spellings if field in _SPELLINGS else self._decode_terms
                try:
                    for language, text in decode(raw):
                        yield self._staging.predicates.of(iri), text, "@" + language.lower()
                except (ValueError, RecursionError) as error:
                    self._check_text(error)
                    self._report.warnings[f"an entity's {field} could not be read"] += 1

    def flush(self) -> None:
        columns = "subject", "predicate", "object", "datatype", "id", "detail", "asserted", "copy", "counted"
        self._staging.append_rows("claims", columns, self._rows)
        self._rows.clear()
        self._held = 0
        self._references.clear()
        self._unqualified.clear()
        for name, kind in self._qualifiers:
            self._staging.use_qualifier(name, kind is None)


def read_entities(source: Source, staging: Staging) -> None:
    reader = _Reader(source, staging)
    for line, record, last in records(source):
        reader.read(line, record, last)
    reader.flush()
    if "all" not in staging.options.languages:
        staging.report.note("Wikidata's labels, descriptions and aliases were read in the chosen languages and `mul`.")


def keep_last_copies(staging: Staging) -> None:
    """Of the copies of an entity, the newest revision counts, and among equals the last one read."""
    if not (total := staging.count("claims", "counted")) and not staging.count("claims"):
        return
    # A copy without its statements, such as an API reply with labels only, does not replace one that has them.
    staging.replace(
        "copies",
        f"""SELECT copy, subject, asserted, row_number() OVER (PARTITION BY subject, asserted ORDER BY
            CASE WHEN dated THEN try_cast(object AS BIGINT) END DESC, copy DESC) AS age
        FROM (SELECT *, bool_and(object <> '') OVER (PARTITION BY subject) AS dated
              FROM claims WHERE predicate = '{COPY}')""",
    )
    kept = "claims"
    if staging.count("copies") > staging.value("SELECT count(DISTINCT subject) FROM copies"):
        kept = """(FROM claims WHERE copy IN (SELECT copy FROM copies WHERE age = 1)
            QUALIFY NOT counted OR copy = max(copy) OVER (PARTITION BY id))"""
    staging.report.stored += (stored := staging.count(kept, "counted"))
    staging.report.skip("was replaced by a later copy of its entity", total - stored)
    terms = f"SELECT predicate, count(*) FROM {kept} WHERE NOT counted AND datatype IS NOT NULL GROUP BY 1"
    staging.terms.update(dict(staging.sql(terms)))
    if staging.count("statements"):
        staging.sql(f"INSERT INTO statements SELECT {COLUMNS} FROM {kept}")
    elif kept == "claims":
        staging.sql("DROP TABLE statements; ALTER TABLE claims RENAME TO statements")
    else:
        staging.replace("statements", f"SELECT {COLUMNS} FROM {kept}")
