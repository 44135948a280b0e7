"""Folds each reifier and the triples about it into one statement."""

from itertools import groupby

from kgloaders.errors import InputError
from kgloaders.limits import MAX_NESTING
from kgloaders.rdf.annotations import annotate, confidence_names
from kgloaders.rdf.classic import find_classic
from kgloaders.report import REPEAT
from kgloaders.staging import COLUMNS, Buffer, Staging
from kgloaders.statements import Detail, detail_json

_TRIPLE = "subject, predicate, object, datatype, graph"
_PLAIN = "s.id IS NULL AND s.detail IS NULL AND s.confidence IS NULL"


def _same_triple(left: str, right: str) -> str:
    equal = (f"{left}.{column} = {right}.{column}" for column in ("subject", "predicate", "object"))
    alike = (f"coalesce({left}.{column}, '') = coalesce({right}.{column}, '')" for column in ("datatype", "graph"))
    return " AND ".join([*equal, *alike])


_ABOUT_REIFIER = (
    "s.subject = r.id AND coalesce(s.graph, '') = coalesce(r.graph, '') AND s.id IS NULL AND s.detail IS NULL"
)


def merge_quoted(staging: Staging) -> None:
    """In 2021 every `<< s p o >>` of one triple is one term, so their reifiers get one key, innermost first."""
    merged, distinct = staging.count("reifiers", "merge"), staging.count("reifiers", "NOT merge")
    if merged:
        staging.report.note("RDF-star (2021) reading: all annotations of one quoted triple form one statement.")
    if distinct:
        staging.report.note("RDF 1.2 reading: each reifier is a statement of its own.")
    if not merged:
        return
    staging.replace("keys", "SELECT '' AS id, '' AS key WHERE false")
    staging.replace("pending", "SELECT * FROM reifiers WHERE merge")
    for _ in range(MAX_NESTING):
        staging.sql("""
            INSERT INTO keys SELECT p.id, min('_:' || md5(concat_ws(chr(31),
                coalesce(s.key, p.subject), p.predicate, coalesce(o.key, p.object), p.datatype)))
            FROM pending p LEFT JOIN keys s ON s.id = p.subject LEFT JOIN keys o ON o.id = p.object
            WHERE p.subject NOT IN (SELECT id FROM pending) AND p.object NOT IN (SELECT id FROM pending)
            GROUP BY p.id""")
        staging.replace("pending", "SELECT * FROM pending ANTI JOIN keys USING (id)")
        if not staging.count("pending"):
            break
    else:
        raise InputError(f"Quoted triples are nested more than {MAX_NESTING} deep, which is the limit.")
    ends = "coalesce(s.key, t.subject) AS subject, coalesce(o.key, t.object) AS object"
    joins = "LEFT JOIN keys s ON s.id = t.subject LEFT JOIN keys o ON o.id = t.object"
    affected = "subject IN (SELECT id FROM keys) OR object IN (SELECT id FROM keys)"
    staging.sql(f"INSERT INTO statements SELECT t.* REPLACE ({ends}) FROM (FROM statements WHERE {affected}) t {joins}")
    staging.sql(f"DELETE FROM statements WHERE {affected}")
    staging.replace(
        "reifiers",
        f"""SELECT t.* REPLACE ({ends}, coalesce(i.key, t.id) AS id)
        FROM reifiers t {joins} LEFT JOIN keys i ON i.id = t.id""",
    )


def fold_reifiers(staging: Staging) -> None:
    """Runs once the statements are free of repeats."""
    records = staging.count("reifiers", "NOT merge")
    staging.replace(
        "reifiers",
        f"""SELECT {_TRIPLE}, id, min(document) AS document, bool_and(merge) AS merge, classic
        FROM reifiers GROUP BY ALL""",
    )
    staging.report.stored += (distinct := staging.count("reifiers", "NOT merge"))
    staging.report.skip(REPEAT, records - distinct)
    find_classic(staging)
    if not staging.count("reifiers"):
        return
    _find_anonymous(staging)
    _gather(staging)
    staging.sql(f"DELETE FROM statements s USING reifiers r WHERE {_ABOUT_REIFIER}")
    # A statement is asserted if its triple is, and then stands in for the bare triple.
    staging.replace(
        "folded",
        f"""SELECT DISTINCT {_TRIPLE}, CASE WHEN anonymous THEN '#' || row_number() OVER (
                PARTITION BY {_TRIPLE}, md5(detail), document, anonymous) ELSE id END AS id, confidence, detail,
            EXISTS (FROM statements s WHERE s.asserted AND {_same_triple("s", "f")}) AS asserted
        FROM folded f""",
    )
    staging.sql(f"DELETE FROM statements s USING folded f WHERE {_PLAIN} AND {_same_triple('s', 'f')}")
    staging.sql(f"INSERT INTO statements SELECT {COLUMNS} FROM folded")


def _find_anonymous(staging: Staging) -> None:
    """A blank reifier that nothing else refers to needs no key. Its statement is then known by what it says, so it is
    recognised in an edited copy of the file."""
    # Another part of a dump may refer to a written label.
    blank = "'^_:[0-9a-f]+(_|$)'" if staging.options.dump else "'^_:'"
    staging.replace(
        "referenced",
        """SELECT DISTINCT key FROM (
            SELECT unnest([object, graph]) AS key FROM statements WHERE starts_with(object, '_:') OR graph IS NOT NULL
            UNION ALL SELECT unnest([subject, object, graph]) FROM reifiers
            UNION ALL SELECT key FROM pinned
            UNION ALL SELECT id FROM reifiers GROUP BY id HAVING count(*) > 1
            UNION ALL SELECT id FROM reifiers r SEMI JOIN statements s
                ON s.subject = r.id AND coalesce(s.graph, '') <> coalesce(r.graph, '')
        ) WHERE starts_with(key, '_:')""",
    )
    staging.replace(
        "reifiers", f"SELECT *, regexp_matches(id, {blank}) AND id NOT IN (FROM referenced) AS anonymous FROM reifiers"
    )


def _gather(staging: Staging) -> None:
    own = (*_TRIPLE.split(", "), "id", "document", "anonymous")
    staging.replace(
        "folded", f"SELECT {', '.join(own)}, 0::DOUBLE AS confidence, '' AS detail FROM reifiers WHERE false"
    )
    folded = Buffer(staging, "folded", (*own, "confidence", "detail"))
    names = confidence_names(staging.predicates, staging.options.confidence)
    rows = staging.rows(f"""
        SELECT {", ".join(f"r.{column}" for column in own)}, r.classic,
            s.predicate AS name, s.object AS text, s.datatype AS kind
        FROM reifiers r LEFT JOIN statements s ON {_ABOUT_REIFIER} ORDER BY r.id, r.rowid""")
    for (*reifier, classic), group in groupby(rows, lambda row: row[:-3]):
        detail = Detail(classic=classic)
        confidence = annotate(detail, (row[-3:] for row in group if row[-3] is not None), names, staging.report)
        for name, _, datatype in detail.qualifiers:
            staging.use_qualifier(name, datatype is None)
        folded.add((*reifier, confidence, detail_json(detail)))
    folded.flush()
