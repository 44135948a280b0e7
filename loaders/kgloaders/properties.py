"""The properties that plain Cypher sees: native values derived from the exact ones."""

from collections.abc import Iterable, Iterator

from kgloaders.names import Names, local_name
from kgloaders.natives import Native, native, native_list
from kgloaders.statements import NO_VALUE, QUANTITY, SOME_VALUE, TIME, Detail, Qualifier
from kgloaders.wikidata import values as wikidata

Properties = dict[str, Native | list[Native]]

_LABELS = ("label", "preflabel", "name")  # local names of the predicates that name an entity, best first


def qualifier_key(name: str) -> str:
    return name + "_value" if name == "confidence" else name


def node_key(name: str) -> str:
    return name + "_value" if name in ("uri", "name") else name


def _properties(by_key: dict[str, list[tuple[str, str | None]]]) -> Properties:
    """One value is a scalar, several are a list. Precisions and units stand beside them, in the same order."""
    properties: Properties = {}

    def put(key: str, values: list[Native]) -> None:
        if values:
            properties[key] = values[0] if len(values) == 1 else values

    for key, values in by_key.items():
        if len(values) == 1 and not (values[0][1] or "").startswith("!"):
            properties[key] = native(*values[0])
            continue
        put(f"{key}_special", [kind[1:] for _, kind in values if kind and kind in (SOME_VALUE, NO_VALUE)])
        values = [value for value in values if value[1] not in (SOME_VALUE, NO_VALUE)]
        put(key, native_list(values))
        kinds = {kind for _, kind in values}
        if kinds == {TIME}:
            put(f"{key}_precision", [int(text.split(" ")[1]) for text, _ in values])
        elif kinds == {QUANTITY} and set(units := [text.split(" ")[1] for text, _ in values]) != {"1"}:
            put(f"{key}_unit", ["" if unit == "1" else wikidata.entity_iri(unit) for unit in units])
    return properties


def _grouped(values: Iterable[Qualifier]) -> dict[str, list[tuple[str, str | None]]]:
    by_key: dict[str, list[tuple[str, str | None]]] = {}
    for key, text, datatype in dict.fromkeys(values):
        by_key.setdefault(key, []).append((text, datatype))
    return by_key


def node_properties(values: Iterable[Qualifier]) -> Properties:
    return _properties(_grouped((node_key(name), text, datatype) for name, text, datatype in values))


def statement_properties(detail: Detail, id_: str | None) -> Properties:
    properties: Properties = {name: text for name, text, kind in detail.qualifiers if kind is None}
    # Usually each qualifier has one entity as its value, and that is all.
    if len(properties) < len(detail.qualifiers) or "confidence" in properties:
        properties = _properties(_grouped((qualifier_key(name), text, kind) for name, text, kind in detail.qualifiers))
    if detail.rank:
        properties.update(rank=detail.rank, bestRank=detail.best)
        if id_ and id_.startswith(wikidata.STATEMENT):
            properties["statementId"] = wikidata.statement_id(id_)
    return properties


def entities_in(quantities: list[str], details: Iterable[Detail]) -> Iterator[str]:
    """The entities that qualifiers and units refer to, each of which gets a node."""
    quantities = list(quantities)
    for detail in details:
        for _, text, datatype in detail.qualifiers:
            if datatype is None:
                yield text
            elif datatype == QUANTITY:
                quantities.append(text)
    yield from (wikidata.entity_iri(unit) for text in quantities if (unit := text.split(" ")[1]) != "1")


def label_ranks(predicates: Names) -> dict[str, int]:
    """The predicates that name an entity. A lower rank is preferred."""
    ranks = {name: rank for rank, name in enumerate(_LABELS)}
    for name, iri in predicates.iris.items():
        if (local := local_name(iri).lower()) in _LABELS:
            ranks[name] = _LABELS.index(local)
    return ranks


def choose_name(values: Iterable[Qualifier], ranks: dict[str, int], language: str) -> str | None:
    """The label in the language, else in a variant of it, in `mul`, or in no language."""
    tag = "@" + language.lower()
    preference = {tag: 0, tag.partition("-")[0]: 1, "@mul": 3, "string": 4}
    candidates = [
        (preference.get(datatype, 2), ranks[name], text)
        for name, text, datatype in values
        if name in ranks and text and datatype and (datatype in preference or datatype.startswith(tag + "-"))
    ]
    return min(candidates)[2] if candidates else None
