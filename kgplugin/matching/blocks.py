"""A rewritten query while it is being written, and what the search must fill in before it can run."""

from dataclasses import dataclass, field
from enum import Enum, auto

from kgplugin.matching.lineage import chance, is_known, joined
from kgplugin.matching.patterns import Hop
from kgplugin.store.database import quote

GUESSES, LEAST, COUNTED, TOP_K = "_kgGuesses", "_kgLeast", "_kgCounted", "_kgTopK"


class Need(Enum):
    """Which guesses a hop needs."""

    BEST = auto()  # those in the likeliest matches
    COUNTED = auto()  # all that are likely enough to be counted
    ALL = auto()  # all, since even a weak one lowers a row's score


@dataclass(frozen=True)
class Step:
    """One hop that takes guesses. The query reads them from a parameter, under the hop's `key`."""

    key: str
    hop: Hop
    need: Need
    reach: str  # a query for the nodes that the hop leaves, or for its pairs of nodes if it `closes`
    closes: bool  # both ends are found before it
    anchored: bool
    adds_up: bool  # several of its guesses can lead to one row
    ends: str  # a condition on the node where it ends, or empty
    qualifiers: str  # a map, or empty
    gaps: str  # a query for the pairs between which only this hop is missing, or empty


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

    def probe(self, ends: list[str], more: str = "") -> str:
        """A query for the ids of these nodes so far, each with its likeliest match and its number of matches."""
        ids, weight = ", ".join(f"id({quote(end)})" for end in ends), chance(joined(self.lineages))
        return (
            f"{self.so_far}{more}WITH [{ids}] AS ends, max({weight}) AS weight, count(*) AS ways "
            "WHERE weight > 0 WITH * ORDER BY weight DESC LIMIT $_kgMost RETURN collect(ends[0]) AS starts, "
            "collect(ends[-1]) AS ends, collect(weight) AS weights, collect(ways) AS ways"
        )
