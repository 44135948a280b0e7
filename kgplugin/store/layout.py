"""The layout that the loaders write, and the one node that records its version and its names."""

import random
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from kgloaders.names import Names
from kgplugin.errors import DatabaseError, InputError, RetryableError
from kgplugin.store.database import Database, Row

LAYOUT_VERSION = 1

# Statements that are no relationship: quoted, deprecated, without a value, or with a literal and annotations.
STATEMENT = "_KgStatement"
# Those of them that say a link does not hold: a table's negated rows, and Wikidata's deprecated and novalue statements.
DENIAL = "_KgDenial"

SCHEMA = {
    "kg_resource_uri": "CREATE CONSTRAINT kg_resource_uri IF NOT EXISTS FOR (n:Resource) REQUIRE n.uri IS UNIQUE",
    "kg_resource_name": "CREATE INDEX kg_resource_name IF NOT EXISTS FOR (n:Resource) ON (n.name)",
    "kg_statement_subject": f"CREATE INDEX kg_statement_subject IF NOT EXISTS FOR (n:{STATEMENT}) ON (n._kgSubject)",
    "kg_layout": "CREATE CONSTRAINT kg_layout IF NOT EXISTS FOR (n:_KgLayout) REQUIRE n._kgLayout IS UNIQUE",
}
_INDEX_POLL_SECONDS = 0.05
_SCHEMA_ATTEMPTS = 7

# Setting a property takes the node's lock until the transaction ends, so batches of two loads take turns.
_LOCK = """
MERGE (n:_KgLayout {_kgLayout: true}) ON CREATE SET n:_Kg, n._kgVersion = $version, n._kgRecorded = true
SET n._kgLock = true REMOVE n._kgLock"""


@dataclass
class Layout:
    predicates: Names = field(default_factory=lambda: Names("predicates"))
    classes: Names = field(default_factory=lambda: Names("classes"))
    qualifiers: dict[str, bool] = field(default_factory=dict)  # property key -> whether it holds entities' uris
    keys: list[str] = field(default_factory=list)  # the properties that node files gave as keys
    recorded: bool = True  # whether every load so far has recorded its source

    @classmethod
    def read(cls, database: Database) -> "Layout":
        return cls._of(database.read("MATCH (n:_KgLayout) RETURN properties(n) AS stored"))

    @classmethod
    def _of(cls, rows: list[Row]) -> "Layout":
        stored = rows[0]["stored"] if rows else {}
        _check_version(stored.get("_kgVersion"))

        def pairs(names: str, values: str) -> dict:
            return dict(zip(stored.get(names, ()), stored.get(values, ()), strict=True))

        return cls(
            Names("predicates", pairs("_kgPredicates", "_kgPredicateIris")),
            Names("classes", pairs("_kgClasses", "_kgClassIris")),
            pairs("_kgQualifiers", "_kgQualifierIsEntity"),
            list(stored.get("_kgKeys", ())),
            not stored or "_kgRecorded" in stored,
        )

    def save(self, database: Database) -> None:
        """Add these names to the stored ones. It is done before any data is written, so a killed load keeps them."""
        with database.transaction():
            stored = self._of(database.write(f"{_LOCK} RETURN properties(n) AS stored", {"version": LAYOUT_VERSION}))
            properties: Row = {}
            for key, iris_key, ours, theirs in (
                ("_kgPredicates", "_kgPredicateIris", self.predicates, stored.predicates),
                ("_kgClasses", "_kgClassIris", self.classes, stored.classes),
            ):
                iris = theirs.iris | ours.iris
                if len(set(iris.values())) < len(iris) or any(iris[name] != iri for name, iri in theirs.iris.items()):
                    raise InputError("Another load took one of this load's names meanwhile. Run it again.")
                properties |= {key: list(iris), iris_key: list(iris.values())}
            keys = sorted(stored.qualifiers.keys() | self.qualifiers.keys())
            entities = [stored.qualifiers.get(key, False) or self.qualifiers.get(key, False) for key in keys]
            properties |= {"_kgQualifiers": keys, "_kgQualifierIsEntity": entities}
            database.write("MATCH (n:_KgLayout) SET n += $properties", {"properties": properties})


def _check_version(version: int | None) -> None:
    if version and version > LAYOUT_VERSION:
        raise InputError(
            f"This database was loaded with layout version {version}, and this kgplugin knows only up to "
            f"version {LAYOUT_VERSION}. Upgrade kgplugin."
        )


def lock(database: Database) -> None:
    database.write(_LOCK, {"version": LAYOUT_VERSION})


def save_keys(database: Database, keys: list[str]) -> None:
    known = "coalesce(n._kgKeys, [])"
    database.write(
        f"{_LOCK} SET n._kgKeys = {known} + [key IN $keys WHERE NOT key IN {known}]",
        {"version": LAYOUT_VERSION, "keys": keys},
    )


def mark_recorded(database: Database) -> None:
    database.write("MATCH (n:_KgLayout) SET n._kgRecorded = true")


def check_resources_are_loaded(database: Database) -> None:
    """Refuse to put a constraint on the user's own `Resource` nodes."""
    # Nodes first: a load that starts meanwhile makes its constraint before its first node.
    if not database.read("MATCH (n:Resource) RETURN 1 LIMIT 1"):
        return
    by_statements = "MATCH (n:_KgLayout) WHERE n._kgClasses IS NOT NULL OR n._kgKeys IS NULL RETURN 1"
    if not database.read(by_statements) and {"label": "Resource", "properties": ["uri"]} not in database.constraints():
        raise InputError(
            "This database has :Resource nodes of your own. A load of triples uses that label, and would put a "
            "uniqueness constraint on their `uri`. Nothing was changed. To load into those nodes, first run "
            f"`{SCHEMA['kg_resource_uri']}`. To keep them apart, give them another label, load into another database, "
            "or load with --nodes and --relationships, which use your own labels."
        )


def create_schema(database: Database, names: Collection[str] = SCHEMA.keys()) -> None:
    """Returns once the indexes can be used."""
    for name in names:
        for attempt in range(1, _SCHEMA_ATTEMPTS + 1):
            try:
                if name not in _built(database):
                    database.write(SCHEMA[name])
                break
            except (DatabaseError, RetryableError) as error:
                # Even with IF NOT EXISTS, it fails while another load is creating the same one.
                if attempt == _SCHEMA_ATTEMPTS:
                    raise DatabaseError(f"Loading needs `{SCHEMA[name]}`, which Neo4j refused: {error}") from None
                time.sleep(random.uniform(0, _INDEX_POLL_SECONDS * 2**attempt))
    query = "SHOW INDEXES YIELD name, state WHERE name IN $names AND state = 'POPULATING' RETURN name"
    while database.read(query, {"names": list(names)}):
        time.sleep(_INDEX_POLL_SECONDS)


def _built(database: Database) -> set[str]:
    """A constraint's index is listed before the constraint holds."""
    rows = database.read("SHOW INDEXES YIELD name, owningConstraint")
    return {row["name"] for row in rows if row["owningConstraint"] or "CONSTRAINT" not in SCHEMA.get(row["name"], "")}


def qualifier_properties(database: Database) -> dict[str, bool]:
    """The relationship properties that loads wrote as qualifiers, and whether each holds the `uri`s of entities."""
    rows = database.read("""MATCH (n:_KgLayout)
        RETURN n._kgVersion AS version, n._kgQualifiers AS keys, n._kgQualifierIsEntity AS entities""")
    if not rows:
        return {}
    _check_version(rows[0]["version"])
    return dict(zip(rows[0]["keys"] or (), rows[0]["entities"] or (), strict=True))


def forbidden_links(database: Database, types: Sequence[str] | None = None) -> list[tuple[int, str, int | None]]:
    """(source node, type, target node) of deprecated statements, and (source node, type, None) of novalue ones."""
    rows = database.read(
        f"""MATCH (s:{DENIAL}) WHERE $types IS NULL OR s._kgType IN $types
        MATCH (a:Resource {{uri: s._kgSubject}}) OPTIONAL MATCH (b:Resource {{uri: s._kgObject}})
        WITH a, s, b WHERE b IS NOT NULL OR s._kgDatatype IS NOT NULL
        RETURN collect(DISTINCT [id(a), s._kgType, CASE WHEN s._kgDatatype IS NULL THEN id(b) END]) AS links""",
        {"types": None if types is None else list(types)},
    )
    return [(source, type_, target) for source, type_, target in rows[0]["links"]]
