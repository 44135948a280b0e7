"""Sets aside the triples that Wikidata's RDF spells statements with, until all of them have been read."""

import pyarrow as pa
import pyarrow.compute as pc

from kgloaders.names import RDF_TYPE
from kgloaders.staging import Staging
from kgloaders.wikidata.values import ENTITIES, NO_VALUE_CLASS, PROP, REFERENCE, STATEMENT, VALUE, pattern_of

DERIVED = "is Wikidata's normalised copy of another value"


def route(triples: pa.Table, staging: Staging) -> pa.Table:
    """Stage the parts of statements and truthy triples, and return the rest."""
    if (
        not pc.any(pc.match_substring(pc.unique(triples["predicate"]), "wiki")).as_py()
        and not pc.any(pc.starts_with(triples["subject"], "http://www.wikidata.org/")).as_py()
    ):
        return triples
    subject, predicate = triples["subject"], triples["predicate"]
    no_value = pc.and_(pc.equal(predicate, RDF_TYPE), pc.starts_with(triples["object"], NO_VALUE_CLASS))
    is_entity = pc.or_(*(pc.starts_with(subject, prefix) for prefix in ENTITIES))
    of_entity = pc.and_(is_entity, pc.or_(pc.starts_with(predicate, PROP), no_value))
    inner = pc.match_substring_regex(subject, pattern_of(STATEMENT + REFERENCE + VALUE))
    part = pc.and_(pc.or_(of_entity, inner), pc.is_null(triples["graph"]))
    derived = pc.match_substring_regex(predicate, rf"^{PROP}[a-z/-]*normalized/|#quantityNormalized$")
    staging.report.skip(DERIVED, pc.sum(pc.and_(part, derived)).as_py() or 0)
    staging.append("parts", triples.filter(pc.and_not(part, derived)))
    return triples.filter(pc.invert(part))
