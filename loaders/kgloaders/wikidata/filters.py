"""The filters by class and property, on Wikidata's RDF."""

from kgloaders.staging import Staging
from kgloaders.wikidata.entities import FILTERED_CLASS, FILTERED_PROPERTY
from kgloaders.wikidata.values import ENTITIES, ENTITY, PROP, STATEMENT, WIKIBASE, pattern_of

FILTERED_PAGE = "is page data, a sitelink or a definition that the filters leave out"
_SCHEMA = "http://schema.org/"
_PAGES = r"^https?://([^/]+\.)?(wik[a-z]+|mediawiki)\.org/"
# The query service's copy has a page's data on the entity itself.
_PAGE_DATA = (
    *(_SCHEMA + name for name in ("version", "dateModified")),
    *(WIKIBASE + name for name in ("sitelinks", "statements", "identifiers", "timestamp")),
)


def _is_entity(column: str) -> str:
    entity, statement = (f"regexp_matches({column}, '{pattern_of(prefixes)}')" for prefixes in (ENTITIES, STATEMENT))
    return f"({entity} AND NOT {statement})"


def _is_member(column: str) -> str:
    """A lexeme's forms and senses go with it."""
    return rf"(regexp_replace({column}, '-[FS]\d+$', '') IN (FROM members))"


def filter_statements(staging: Staging) -> None:
    """Filters `roots`, `truthy` and `leftovers`, before statements are made of them."""
    options = staging.options
    if options.classes:
        staging.replace(
            "members",
            f"""SELECT owner FROM (FROM roots UNION ALL BY NAME FROM truthy) WHERE property = 'P31' AND simple IN $1
            AND coalesce(root, '') NOT IN (SELECT subject FROM parts WHERE object = '{WIKIBASE}DeprecatedRank')""",
            [ENTITY + id_ for id_ in options.classes],
        )
    size = """SELECT (SELECT count(*) FROM parts WHERE subject IN (SELECT node FROM links SEMI JOIN roots USING (root)))
        + (SELECT count(*) FROM roots) + (SELECT count(*) FROM truthy) + (SELECT count(*) FROM leftovers)"""
    for wanted, kept, kept_leftover, parameters, reason in (
        (options.classes, _is_member("owner"), _is_member("subject"), [], FILTERED_CLASS),
        (
            options.properties,
            "property IN $1",
            f"{_is_entity('subject')} AND regexp_extract(predicate, '[^/]*$') IN $1",
            [options.properties],
            FILTERED_PROPERTY,
        ),
    ):
        if wanted:
            before = staging.value(size)
            for table, condition in ("roots", kept), ("truthy", kept), ("leftovers", kept_leftover):
                staging.replace(table, f"FROM {table} WHERE {condition}", *parameters)
            staging.report.skip_stored(reason, before - staging.value(size))


def filter_other_triples(staging: Staging) -> None:
    """Labels, page data and sitelinks go with their entity. Asking for properties leaves out the last two."""
    options, find = staging.options, staging.predicates.find
    if not options.classes and not options.properties:
        return
    unwanted = "true" if options.properties else f"NOT {_is_member('object')}"
    pages = f"""SELECT subject FROM statements WHERE predicate = ? AND regexp_matches(subject, '{_PAGES}')
        AND NOT {_is_entity("subject")} AND {_is_entity("object")} AND {unwanted}"""
    _drop(staging, FILTERED_PAGE, f"subject IN ({pages})", find(_SCHEMA + "about"))
    in_use = "SELECT object FROM statements WHERE predicate = ?"
    sites = f"predicate = ? AND subject NOT IN ({in_use})"
    _drop(staging, FILTERED_PAGE, sites, find(WIKIBASE + "wikiGroup"), find(_SCHEMA + "isPartOf"))
    # Each property comes with OWL definitions of its predicates, one of them through a blank node.
    defines = f"starts_with(subject, '{PROP}')"
    blanks = f"SELECT object FROM statements WHERE {defines} AND starts_with(object, '_:')"
    _drop(staging, FILTERED_PAGE, f"{defines} OR subject IN ({blanks}) OR subject = '{WIKIBASE}Dump'")
    if options.classes:
        _drop(staging, FILTERED_CLASS, f"{_is_entity('subject')} AND NOT {_is_member('subject')}")
    if options.properties:
        own = f"predicate IN ?::TEXT[] OR (starts_with(object, '{PROP}') AND datatype IS NULL)"
        names = [name for iri in _PAGE_DATA if (name := find(iri))]
        _drop(staging, FILTERED_PAGE, f"{_is_entity('subject')} AND id IS NULL AND ({own})", names)


def _drop(staging: Staging, reason: str, condition: str, *parameters: object) -> None:
    staging.report.skip_stored(reason, staging.value(f"DELETE FROM statements WHERE {condition}", *parameters))
