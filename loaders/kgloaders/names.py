"""Short, stable names for predicates and classes."""

import re
from collections.abc import Mapping
from itertools import chain, count
from urllib.parse import quote, unquote

from kgloaders.errors import InputError
from kgloaders.limits import MAX_NAME_CHARACTERS, MAX_TYPES

RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
RDF_TYPE = RDF + "type"
RDFS_LABEL = "http://www.w3.org/2000/01/rdf-schema#label"
XSD = "http://www.w3.org/2001/XMLSchema#"
PLAIN_NAME = "urn:kgplugin:name:"  # how RDF spells a name that is no IRI

_WIKIDATA_PROPERTY = re.compile(r"P\d+")
_WIKIDATA_DIRECT = "http://www.wikidata.org/prop/direct/"
_LONGEST_LOCAL_NAME = MAX_NAME_CHARACTERS // 2


def local_name(iri: str) -> str:
    iri = iri.rstrip("/#:")
    cut = max(iri.rfind("/"), iri.rfind("#"))
    return iri[(cut if cut >= 0 else iri.rfind(":")) + 1 :][-_LONGEST_LOCAL_NAME:].replace("\0", "") or "unnamed"


def default_name(key: str) -> str:
    """The name of an entity that has no label: an IRI's local name, or a table's name as written."""
    return local_name(key) if key.startswith(("http://", "https://", "urn:", "file:")) else key[:MAX_NAME_CHARACTERS]


def is_reserved(name: str) -> bool:
    return name.startswith(("_kg", "_Kg"))


def plain_name_iri(name: str) -> str:
    return PLAIN_NAME + quote(name, safe="")


def key_of(iri: str) -> str:
    return unquote(iri.removeprefix(PLAIN_NAME)) if iri.startswith(PLAIN_NAME) else iri


def _prefix(iri: str) -> str:
    from rdflib import Graph  # slow to import, and needed only on a clash

    namespace = iri[: iri.rfind(local_name(iri))]
    for prefix, known in Graph(bind_namespaces="rdflib").namespaces():
        if str(known).partition(":")[2] == namespace.partition(":")[2]:
            return prefix
    words = [word for word in re.findall(r"[A-Za-z]\w+", namespace) if word not in ("www", "org", "com", "net")]
    return words[-1][:40] if words else "ns"


class Names:
    """An IRI is named by its local name, with a prefix when another IRI has that name. A name never changes."""

    def __init__(self, kind: str, iris: Mapping[str, str] | None = None) -> None:
        self.kind = kind
        self.iris = dict(iris or {})  # by name
        self._names = {iri: name for name, iri in self.iris.items()}

    def of(self, iri: str) -> str:
        return self._names.get(iri) or self._add(iri)

    def find(self, iri: str) -> str | None:
        return self._names.get(iri)

    def iri(self, name: str) -> str:
        return self.iris.get(name) or plain_name_iri(name)

    def _add(self, iri: str) -> str:
        if len(self._names) >= MAX_TYPES:
            raise InputError(f"The data has more than {MAX_TYPES:,} {self.kind}, which is the limit.")
        name = key_of(iri)
        if name == iri or not name or is_reserved(name) or "\0" in name or len(name) > MAX_NAME_CHARACTERS:
            name = local_name(iri)
            # Wikidata spells one property in a dozen namespaces, and the direct one stands for them all.
            borrowed = _WIKIDATA_PROPERTY.fullmatch(name) and "wikidata.org/" in iri and iri != _WIKIDATA_DIRECT + name
            if name in self.iris or is_reserved(name) or borrowed:
                prefix = _prefix(iri)
                candidates = (f"{prefix}{number}__{name}" for number in chain([""], count(2)))
                name = next(candidate for candidate in candidates if candidate not in self.iris)
            self.iris[name] = iri
        self._names[iri] = name
        return name
