"""Finds the reifiers that are written as ordinary triples: `rdf:Statement` and `owl:Axiom`."""

from kgloaders.limits import MAX_NESTING
from kgloaders.names import RDF, RDF_TYPE
from kgloaders.report import REPEAT
from kgloaders.staging import Buffer, Staging

OWL = "http://www.w3.org/2002/07/owl#"
_RDF_ROLES = RDF + "subject", RDF + "predicate", RDF + "object"
_OWL_ROLES = OWL + "annotatedSource", OWL + "annotatedProperty", OWL + "annotatedTarget"
# By `Detail.classic`: the reifier's class, and the predicates that give its subject, predicate and object.
VOCABULARIES = {
    "typed": (RDF + "Statement", _RDF_ROLES),
    "untyped": (None, _RDF_ROLES),
    "axiom": (OWL + "Axiom", _OWL_ROLES),
}
_IS_PART = "(predicate IN ($1, $2, $3) OR coalesce(predicate = $4 AND object = $5 AND datatype IS NULL, false))"


def find_classic(staging: Staging) -> None:
    """Moves them from `statements` to `reifiers`. Each has exactly one subject, predicate and object."""
    for typed, untyped in ("typed", "untyped"), ("axiom", None):
        class_, roles = VOCABULARIES[typed]
        names = [staging.predicates.find(role) for role in roles]
        if not all(names):
            continue
        parameters = *names, staging.predicates.find(RDF_TYPE), class_
        staging.replace(
            "classic",
            f"""SELECT subject AS id, graph,
                max(object) FILTER (predicate = $1) AS s, max(object) FILTER (predicate = $2) AS p,
                max(object) FILTER (predicate = $3) AS o, max(datatype) AS datatype, count(*) = 4 AS typed
            FROM statements WHERE {_IS_PART} AND subject NOT IN (SELECT id FROM reifiers) GROUP BY ALL
            HAVING count_if(predicate = $1) = 1 AND count_if(predicate = $2) = 1 AND count_if(predicate = $3) = 1
                AND count_if(predicate <> $3 AND datatype IS NOT NULL) = 0
                AND NOT starts_with(p, '_:') AND contains(p, ':') AND (typed OR {bool(untyped)})""",
            *parameters,
        )
        columns = "subject", "predicate", "object", "datatype", "graph", "id", "document", "merge", "classic"
        reifiers = Buffer(staging, "reifiers", columns)
        for id_, graph, subject, iri, value, datatype, has_type in staging.rows("FROM classic ORDER BY p"):
            kind = typed if has_type else untyped
            reifiers.add((subject, staging.predicates.of(iri), value, datatype, graph, id_, -1, False, kind))
        reifiers.flush()
        staging.sql(
            f"""DELETE FROM statements s WHERE {_IS_PART} AND s.id IS NULL AND s.detail IS NULL AND EXISTS (
                FROM classic r WHERE s.subject = r.id AND coalesce(s.graph, '') = coalesce(r.graph, ''))""",
            *parameters,
        )
        if typed == "axiom":
            _match_expressions(staging)


def _match_expressions(staging: Staging) -> None:
    """OWL's tools may write an axiom's class expression twice: in the triple, and again under other blank nodes as
    the annotated target. The annotations belong on the triple, and the copy is a repeat."""
    staging.replace(
        "unmatched",
        """SELECT id, subject, predicate, object, graph FROM reifiers
        ANTI JOIN statements USING (subject, predicate, object)
        WHERE classic = 'axiom' AND starts_with(object, '_:') AND datatype IS NULL""",
    )
    if not staging.count("unmatched"):
        return
    _find_shapes(staging)
    staging.replace(
        "matched",
        """SELECT u.id, u.object AS copy, min(s.object) AS original FROM unmatched u
        JOIN statements s ON s.subject = u.subject AND s.predicate = u.predicate
            AND s.graph IS NOT DISTINCT FROM u.graph
        JOIN shapes a ON a.node = u.object JOIN shapes b ON b.node = s.object AND a.shape = b.shape GROUP BY ALL""",
    )
    staging.sql("UPDATE reifiers r SET object = original FROM matched m WHERE r.id = m.id AND r.object = copy")
    staging.replace("copies", "SELECT copy AS node FROM matched")
    before = staging.count("statements")
    while staging.count("copies"):
        used = "SELECT object FROM statements UNION ALL SELECT unnest([subject, object]) FROM reifiers"
        staging.replace("unused", f"FROM copies WHERE node NOT IN ({used})")
        of_unused = "statements WHERE subject IN (FROM unused)"
        staging.replace("copies", f"SELECT object AS node FROM {of_unused} AND starts_with(object, '_:')")
        staging.sql(f"DELETE FROM {of_unused}")
    staging.report.skip_stored(REPEAT, before - staging.count("statements"))


def _find_shapes(staging: Staging) -> None:
    """Gives equal `shapes` to the blank nodes that head equal trees, from the leaves up."""
    staging.replace(
        "unshaped",
        """SELECT subject, predicate, object, datatype, starts_with(object, '_:') AND datatype IS NULL AS nested
        FROM statements WHERE starts_with(subject, '_:') AND subject NOT IN (SELECT id FROM reifiers)""",
    )
    staging.replace("shapes", "SELECT '' AS node, '' AS shape WHERE false")
    for _ in range(MAX_NESTING):
        [(added,)] = staging.sql("""
            INSERT INTO shapes SELECT subject, md5(list_sort(list(
                md5(concat_ws(chr(31), predicate, CASE WHEN nested THEN shape ELSE object END, datatype))))::TEXT)
            FROM unshaped LEFT JOIN shapes ON node = object GROUP BY subject
            HAVING bool_and(NOT nested OR shape IS NOT NULL)""")
        if not added:
            return
        staging.sql("DELETE FROM unshaped WHERE subject IN (SELECT node FROM shapes)")
