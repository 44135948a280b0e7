"""A rewritten query while it is being written, and the patterns in it that the engine searches."""

from dataclasses import dataclass, field
from enum import Enum, auto

from kgplugin.matching.lineage import chance, is_known, joined
from kgplugin.matching.patterns import Condition, Pattern
from kgplugin.store.database import quote

LINKS, LEAST, COUNTED, TOP_K = "_kgLinks", "_kgLeast", "_kgCounted", "_kgTopK"


class Need(Enum):
    """Which guesses a pattern needs."""

    BEST = auto()  # those in the likeliest matches
    COUNTED = auto()  # all that are likely enough to be counted
    ALL = auto()  # all, since even a weak one lowers a row's score


@dataclass(frozen=True)
class Step:
    """A pattern whose matches the engine finds."""

    pattern: Pattern
    need: Need
    seeds: list[str]  # nodes that the rest of the query finds
    probe: str  # a query for those
    anchors: list[str]
    anchored: bool
    conditions: list[Condition]  # on the pattern's own variables, as text
    guessable: dict[str, str]  # the hops that take guesses, each with its qualifiers as a map, or empty
    kept: list[str]  # variables that the rest of the query uses
    merges: bool  # only the distinct values of those matter
    adds_up: bool  # several of its matches can lead to one row
    filtered: bool  # the rest of the query may discard some
    unordered: bool  # the order of stored matches is of no consequence


@dataclass
class Block:
    """A query, or a subquery within its `outer` one."""

    need: Need
    outer: "Block | None" = None
    text: str = ""
    stored: str | None = ""  # a quicker text for only the rows that need no guess, if there is one
    scope: list[str] = field(default_factory=list)
    why: list[str] = field(default_factory=list)  # variables that hold the lineage
    counted: list[str] = field(default_factory=list)  # likewise, for what aggregates have counted
    anchored: bool = True
    has_new_guesses: bool = False  # since topK and minScore were last applied
    skip: str = ""  # a condition on outer rows that need no guesses here

    def inner(self, need: Need, skip: str = "") -> "Block":
        return Block(need, self, stored=None, scope=list(self.scope), anchored=self.anchored, skip=skip)

    def add(self, text: str, stored: str | None = None) -> None:
        self.text += f"{text}\n"
        if self.stored is not None:
            self.stored += f"{text if stored is None else stored}\n"

    def bind(self, *names: str) -> None:
        self.scope += [name for name in dict.fromkeys(names) if name not in self.scope]

    def matters(self, lineage: str) -> str:
        """In a subquery, a stored match that guesses rule out still decides whether the outer row is known."""
        return f"{chance(lineage)} > 0" + f" OR {is_known(lineage)}" * bool(self.outer)

    @property
    def imported(self) -> list[str]:
        """What a subquery sees throughout."""
        return [*self.outer.scope, *self.outer.lineages] if self.outer else []

    @property
    def lineages(self) -> list[str]:
        return [*(self.outer.lineages if self.outer else ()), *self.why]

    @property
    def so_far(self) -> str:
        """With the outer blocks, so that it can run by itself."""
        if not self.outer:
            return self.text
        return self.outer.so_far + (f"WITH * WHERE NOT {self.skip}\n" if self.skip else "") + self.text

    def probe(self, nodes: list[str], more: str) -> str:
        """A query for the ids of these nodes so far, each with its likeliest match and its number of matches."""
        ids, weight = ", ".join(f"id({quote(node)})" for node in nodes), chance(joined(self.lineages))
        return (
            f"{self.so_far}{more}WITH [{ids}] AS ids, max({weight}) AS weight, count(*) AS ways "
            "WHERE none(id IN ids WHERE id IS NULL) WITH * ORDER BY weight DESC, ids LIMIT $_kgMost "
            "RETURN collect(ids) AS ids, collect(weight) AS weights, collect(ways) AS ways"
        )
