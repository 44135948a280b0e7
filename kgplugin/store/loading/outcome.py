"""What a load changed, and what it found and left."""

from collections import Counter
from dataclasses import dataclass, field

from kgloaders.property_graph.values import Value, text_of
from kgloaders.report import excerpt

_SHOWN = 10


@dataclass
class Findings:
    """Counts each thing once, and describes the first few."""

    first: dict[int, str] = field(default_factory=dict)
    seen: set[int] = field(default_factory=set)
    unlisted: int = 0  # further ones, which are only counted

    def __len__(self) -> int:
        return len(self.seen) + self.unlisted

    def add(self, thing: str, description: str, number: int = 0) -> None:
        """`number` tells things of one name apart."""
        self.seen.add(key := hash((thing, number)))
        self._describe(key, f"{thing}: {description}")

    def update(self, other: "Findings") -> None:
        self.seen |= other.seen
        self.unlisted += other.unlisted
        for key, text in other.first.items():
            self._describe(key, text)

    def _describe(self, key: int, text: str) -> None:
        if key in self.first or len(self.first) < _SHOWN:
            self.first[key] = text


@dataclass
class Outcome:
    counts: Counter[str] = field(default_factory=Counter)
    skipped: Counter[str] = field(default_factory=Counter)  # records, by reason
    conflicts: Findings = field(default_factory=Findings)  # what someone else set, and was kept
    differences: Findings = field(default_factory=Findings)  # from the source's earlier version; `replace` applies them

    def update(self, other: "Outcome") -> None:
        self.counts.update(other.counts)
        self.skipped.update(other.skipped)
        self.conflicts.update(other.conflicts)
        self.differences.update(other.differences)


def contrast(stored: Value, loaded: Value) -> str:
    shown = ("nothing" if value is None else _shown(value) for value in (stored, loaded))
    return "the database has {}, the source {}".format(*shown)


def _shown(value: Value) -> str:
    text = text_of(value, ", ")
    return excerpt(text) if isinstance(value, str) else f"[{text[:60]}]" if isinstance(value, list) else text[:60]


def link_name(start: str, type_: str, end: str) -> str:
    return f"({start[-80:]})-[:{type_[:80]}]->({end[-80:]})"


CHANGED_SINCE = "it is no longer in the source, but was changed or linked to since it was loaded"
NOT_IN_SOURCE = "it is no longer in the source"
