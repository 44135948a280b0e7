"""The one form that every format is read into."""

from typing import Literal, NamedTuple

import msgspec

# A value is its text and a datatype. The datatype is None for an entity, `@en` for text in a language, a bare
# name such as `integer` for XML Schema's types, any other datatype's IRI, or one of these:
TRIPLE = "!triple"  # an RDF triple term, as JSON: [subject, predicate's IRI, object, datatype]
TIME = "!time"  # Wikidata's compound values; see `wikidata.values`
QUANTITY = "!quantity"
GLOBE = "!globe"
SOME_VALUE = "!somevalue"
NO_VALUE = "!novalue"

# A row with this predicate says that its subject is a Wikidata entity of which a copy was read. Its object is the
# revision, and it is asserted if the copy lists all of the entity's statements.
COPY = ""

Qualifier = tuple[str, str, str | None]  # name, text, datatype
NEGATED: Qualifier = "negated", "true", "boolean"  # on an unasserted link, it says that the link does not hold


class Detail(msgspec.Struct, omit_defaults=True, gc=False):
    """All that is said about a statement. Lists are sorted, so equal details have equal JSON."""

    qualifiers: list[Qualifier] = []
    confidence: Qualifier | None = None  # the RDF annotation that gave the confidence, as written
    classic: Literal["typed", "untyped", "axiom"] | None = None  # written as an rdf:Statement or an owl:Axiom
    rank: str | None = None  # only Wikidata's statements have one
    best: bool = False
    references: list[list[Qualifier]] = []

    @property
    def denies(self) -> bool:
        """Whether an unasserted link with this detail is denied, and not merely quoted."""
        return self.rank == "deprecated" or NEGATED in self.qualifiers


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

    @property
    def is_plain(self) -> bool:
        """Whether nothing is said about it."""
        return self.id is None and self.detail is None and self.confidence is None

    @property
    def triple(self) -> tuple[str | None, ...]:
        """With its graph."""
        return self[:5]

    def details(self) -> Detail:
        return decode_detail(self.detail) if self.detail else Detail()


def detail_json(detail: Detail) -> str | None:
    text = encode(detail).decode()
    return None if text == "{}" else text
