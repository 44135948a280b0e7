"""Takes the parser's quads of one document to the staging tables."""

import re
from collections.abc import Callable, Iterable
from typing import Any
from xml.etree import ElementTree

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyoxigraph as ox

from kgloaders.limits import MAX_KEY_BYTES, MAX_NESTING, MAX_RECORD_BYTES
from kgloaders.names import PLAIN_NAME, RDF, XSD, key_of
from kgloaders.natives import CHECKED_DATATYPES, is_well_formed
from kgloaders.rdf.blanks import Blanks
from kgloaders.rdf.survey import LOOSE_LANGUAGE, REAL_DUMP, too_deep
from kgloaders.report import SHOWN_REJECTS, excerpt
from kgloaders.source import Source
from kgloaders.staging import BATCH_ROWS, Buffer, Staging
from kgloaders.statements import TRIPLE
from kgloaders.wikidata.routing import route
from kgloaders.wikidata.values import PROP

REIFIES = RDF + "reifies"
TRIPLE_COLUMNS = ("subject", "predicate", "object", "datatype", "graph")
_STRING = XSD + "string"
_LONG_TEXT = 1000
_HELD_CHARACTERS = BATCH_ROWS * _LONG_TEXT // 2


class Sink:
    def __init__(self, source: Source, document: int, staging: Staging, digest: Callable[[], str]) -> None:
        """`digest` gives the hash of the document, which its blank nodes are known by."""
        self.source, self.staging, self.report = source, staging, staging.report
        self._document = document
        self._blanks = Blanks(digest, staging.options.dump)
        chosen = staging.options.languages
        kept = [*chosen, staging.options.language, "mul"] if chosen and "all" not in chosen else []
        self._languages = {f"@{tag.lower()}" for tag in kept}
        self._triples: list[tuple[str | None, ...]] = []
        self._characters = 0
        self._reifiers = Buffer(staging, "reifiers", (*TRIPLE_COLUMNS, "id", "document", "merge"))
        self._pinned = Buffer(staging, "pinned", ["key"])
        self._written = False
        self.is_xml = False

    def count(self) -> int:
        """Grows with each triple that is added."""
        return self.report.read + len(self._triples)

    def add(self, quads: Iterable[Any], merge: bool = False, written: bool = False) -> None:
        """`merge` reads quoted triples as in 2021. `written` says that no blank node is anonymous."""
        self._written = written
        named, report, triples = ox.NamedNode, self.report, self._triples
        for quad in quads:
            subject, predicate, term, graph = quad.subject, quad.predicate.value, quad.object, quad.graph_name
            subject = subject.value if type(subject) is named else self._key(subject)
            graph = None if type(graph) is ox.DefaultGraph else self._key(graph)
            if type(term) is named:
                text, datatype = term.value, None
            elif type(term) is ox.Triple and predicate == REIFIES:
                self._add_reifier(subject, term, graph, merge and subject.startswith("_:"))
                continue
            else:
                text, datatype = self._value(term)
                if self._languages and self._is_unwanted(predicate, datatype):
                    report.read += 1
                    report.skip("is in another language")
                    continue
            triples.append((subject, predicate, text, datatype, graph))
            self._characters += len(subject) + len(predicate) + len(text)
            if len(triples) >= BATCH_ROWS or self._characters > _HELD_CHARACTERS:
                self._flush()

    def _is_unwanted(self, predicate: str, datatype: str | None) -> bool:
        """The values of Wikidata's statements stay in any language, as they do in its JSON."""
        other_language = bool(datatype and datatype[0] == "@" and datatype not in self._languages)
        return other_language and not predicate.startswith(PROP)

    def _add_reifier(self, reifier: str, triple: Any, graph: str | None, merge: bool) -> None:
        subject, (text, datatype) = key_of(self._key(triple.subject)), self._value(triple.object)
        text = text if datatype else key_of(text)
        # In 2021's reading a quoted triple is a term of the triple around it, not a record.
        self.report.read += not merge
        keys = subject, reifier, "" if datatype else text
        if long := next((key for key in keys if len(key) > MAX_KEY_BYTES // 4 and _is_long(key)), None):
            self.report.read += merge
            self._reject_long(long)
            return
        predicate = self.staging.predicates.of(triple.predicate.value)
        self._reifiers.add((subject, predicate, text, datatype, graph, key_of(reifier), self._document, merge))
        self._characters += len(text)
        if self._characters > _HELD_CHARACTERS:
            self._flush()

    def _key(self, node: Any) -> str:
        return self._blanks.key(node.value, self._written) if type(node) is ox.BlankNode else node.value

    def _value(self, term: Any) -> tuple[str, str | None]:
        if type(term) is ox.Triple:
            return msgspec.json.encode(self._nested(term, 1)).decode(), TRIPLE
        if type(term) is not ox.Literal:
            return self._key(term), None
        text = term.value
        if language := term.language:
            return text, f"@{language}--{term.direction}" if term.direction else f"@{language.lower()}"
        datatype = term.datatype.value
        if datatype == _STRING:
            return text, "string"
        if self.is_xml and datatype == RDF + "XMLLiteral" and "xmlns" in text:
            text = _without_unused_namespaces(text)
        elif datatype.startswith(XSD) and datatype[len(XSD) :].isalnum():
            datatype = datatype[len(XSD) :]
            if datatype in CHECKED_DATATYPES and not is_well_formed(text, datatype):
                self.report.warnings[f"a value that is no valid xsd:{datatype} was kept as written"] += 1
        return text, datatype

    def _nested(self, triple: Any, depth: int) -> list[Any]:
        """A triple term as [subject, predicate's IRI, object, datatype]."""
        if depth > MAX_NESTING:
            raise too_deep(self.source)
        for term in triple.subject, triple.object:
            if type(term) is ox.BlankNode:
                self._pinned.add([self._key(term)])
        inner = triple.object
        value = (self._nested(inner, depth + 1), TRIPLE) if type(inner) is ox.Triple else self._value(inner)
        return [self._key(triple.subject), triple.predicate.value, *value]

    def checked(self, quads: Iterable[Any], line: int | None = None, record: str | None = None) -> Iterable[Any]:
        """The acceptable ones among quads that were parsed leniently."""
        for quad in quads:
            fault = next(filter(None, map(_fault, (quad.subject, quad.predicate, quad.object, quad.graph_name))), None)
            if fault and not re.match(REAL_DUMP, quad.subject.value):
                self.reject(line, fault[0], record or fault[1])
                continue
            if fault:
                self.report.warnings["an invalid IRI or tag of Wikidata or DBpedia was kept as written"] += 1
            yield quad

    def reject(self, line: int | None, reason: str, record: str) -> None:
        if line is None and self.report.rejected < SHOWN_REJECTS:
            line = self.source.line_of(record) or self.source.line_of(record[-20:])
        self.report.read += 1
        self.report.reject(self.source.name, line, reason, record)

    def _reject_long(self, key: str) -> None:
        self.report.read -= 1
        self.reject(None, f"the IRI {excerpt(key)} is longer than the limit of {MAX_KEY_BYTES:,} bytes", key)

    def _flush(self) -> None:
        self._reifiers.flush()
        self._characters = 0
        if self._triples:
            columns = [pa.array(column, pa.string()) for column in zip(*self._triples, strict=True)]
            self._triples.clear()
            self.add_table(pa.table(columns, names=TRIPLE_COLUMNS))

    def add_table(self, triples: pa.Table) -> None:
        """Triples whose predicates are IRIs."""
        self.report.read += triples.num_rows
        if pc.max(pc.binary_length(triples["object"])).as_py() > MAX_RECORD_BYTES:
            raise self.source.too_long(None)
        for end in "subject", "object":
            is_key = pc.is_null(triples["datatype"]) if end == "object" else pa.scalar(True)
            if pc.any(plain := pc.and_(pc.starts_with(triples[end], PLAIN_NAME), is_key)).as_py():
                keys = pa.array(map(key_of, triples[end].filter(plain).to_pylist()), pa.string())
                column = pc.replace_with_mask(triples[end].combine_chunks(), plain.combine_chunks(), keys)
                triples = triples.set_column(TRIPLE_COLUMNS.index(end), end, column)
        for role in "subject", "predicate", "object", "graph":
            long = pc.greater(pc.binary_length(triples[role]), MAX_KEY_BYTES).fill_null(False)
            long = pc.and_(long, pc.is_null(triples["datatype"])) if role == "object" else long
            if pc.any(long).as_py():
                for key in triples[role].filter(long).to_pylist():
                    self._reject_long(key)
                triples = triples.filter(pc.invert(long))
        self.staging.append_triples(route(triples, self.staging))

    def close(self) -> None:
        self._flush()
        self._pinned.flush()
        self._blanks.close()


def _without_unused_namespaces(fragment: str) -> str:
    """RDF/XML asks for canonical XML literals, but the parser declares every namespace in scope."""
    try:
        return ElementTree.canonicalize(f"<x>{fragment}</x>", with_comments=True)[len("<x>") : -len("</x>")]
    except (ElementTree.ParseError, ValueError):
        return fragment


def _is_long(key: str) -> bool:
    return len(key.encode()) > MAX_KEY_BYTES


def _fault(term: Any) -> tuple[str, str] | None:
    """What a strict parser would have refused, but for over-long language tags: the reason and the text."""
    if type(term) is ox.NamedNode:
        try:
            ox.NamedNode(term.value)
        except ValueError as error:
            return f"{excerpt(term.value)} is not a valid IRI: {error}", term.value
    elif type(term) is ox.Literal:
        if term.language:
            valid = LOOSE_LANGUAGE.fullmatch(term.language)
            return None if valid else (f"'{term.language}' is not a language tag", f"@{term.language}")
        if term.datatype.value in (RDF + "langString", RDF + "dirLangString"):
            return "an rdf:langString has no language tag", "angString"
        return _fault(term.datatype)
    elif type(term) is ox.Triple:
        return _fault(term.subject) or _fault(term.predicate) or _fault(term.object)
    return None
