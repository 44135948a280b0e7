"""The one form that every format is read into."""

from typing import Literal, NamedTuple

import msgspec
import pyarrow as pa

# A value is its text and a datatype. The datatype is None for an entity, `@en` for text in a language, a bare
# name such as `integer` for XML Schema's types, any other datatype's IRI, or one of these:
TRIPLE = "!triple"  # an RDF triple term, as N-Triples
TIME = "!time"  # Wikidata's compound values; see `wikidata.values`
QUANTITY = "!quantity"
GLOBE = "!globe"
SOME_VALUE = "!somevalue"
NO_VALUE = "!novalue"

Qualifier = tuple[str, str, str | None]  # name, text, datatype


class Detail(msgspec.Struct, omit_defaults=True, gc=False):
    """All that is said about a statement. Lists are sorted, so equal details have equal JSON."""

    qualifiers: list[Qualifier] = []
    confidence: Qualifier | None = None  # the RDF annotation that gave the confidence, as written
    classic: Literal["typed", "untyped"] | None = None  # written with rdf:subject, rdf:predicate and rdf:object
    rank: str | None = None  # only Wikidata's statements have one
    best: bool = False
    references: list[list[Qualifier]] = []


encode = msgspec.json.Encoder().encode
decode_detail = msgspec.json.Decoder(Detail).decode


class Statement(NamedTuple):
    subject: str
    predicate: str  # its name in the database; `Names` has the IRI
    object: str
    datatype: str | None = None
    graph: str | None = None
    id: str | None = None  # its reifier or Wikidata id; `#n` for the nth anonymous reifier that says the same
    confidence: float | None = None
    detail: str | None = None  # a Detail as JSON
    asserted: bool = True

    @property
    def is_link(self) -> bool:
        """Whether it is a fact between entities, which is stored as a relationship."""
        return self.asserted and self.datatype is None

    def details(self) -> Detail:
        return decode_detail(self.detail) if self.detail else Detail()


def detail_json(detail: Detail) -> str | None:
    text = encode(detail).decode()
    return None if text == "{}" else text


SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in ("subject", "predicate", "object", "datatype", "graph", "id")),
        ("confidence", pa.float64()),
        ("detail", pa.string()),
        ("asserted", pa.bool_()),
    ]
)
