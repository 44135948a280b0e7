"""The rows of kg.explain as a tree, and that tree as text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from kgplugin.client.values import name_of
from kgplugin.store.database import Row


@dataclass
class Branch:
    """A node of the grounding, or a negated part, with the edge that joins it to its parent."""

    row: Row
    children: list["Branch"] = field(default_factory=list)

    @property
    def is_absence(self) -> bool:
        return self.row["kind"] == "absent"

    @property
    def name(self) -> str:
        return f"NOT {self.row['type']}" if self.is_absence else name_of(self.row["node"])

    @property
    def variable(self) -> str:
        """Empty for a node that the pattern does not name."""
        variable = self.row["variable"] or ""
        return "" if variable.startswith("(") else variable

    @property
    def points_to_parent(self) -> bool:
        return self.row["source"] == self.row["node"]

    @property
    def reasons(self) -> list[str]:
        """For the edge, if it is a guess."""
        return self.row["reasons"] or []

    @property
    def status(self) -> str:
        if self.is_absence:
            return f"none stored, {self.row['score']:.2g}" if self.row["known"] else "contradicted by stored facts"
        return status(self.row)


@dataclass
class Explanation:
    answer: Branch
    candidates: dict[str, list[Row]]  # by variable

    @classmethod
    def of(cls, rows: Sequence[Row]) -> "Explanation":
        path, candidates = [Branch(rows[0])], dict[str, list[Row]]()
        for row in rows[1:]:
            if row["kind"] == "candidate":
                candidates.setdefault(row["variable"], []).append(row)
            else:
                path[row["depth"] :] = [Branch(row)]
                path[-2].children.append(path[-1])
        return cls(path[0], candidates)

    def guesses(self) -> Iterator[Branch]:
        """The guessed edges, in reading order."""
        waiting = [self.answer]
        while waiting:
            branch = waiting.pop()
            waiting += reversed(branch.children)
            if branch.reasons:
                yield branch

    def lines(self) -> Iterator[str]:
        yield f"{_named(self.answer)}  [{self.answer.status}]"
        yield from _branch_lines(self.answer, "")
        if notice := self.answer.row["notice"]:
            yield from ("", notice)
        for variable, rows in self.candidates.items():
            yield from ("", f"Candidates for {variable}")
            yield from (f"  {name_of(row['node'])}  [{status(row)}]" for row in rows)


def status(row: Row) -> str:
    if row["known"]:
        return "stored" if row["score"] == 1 else f"stored, {row['score']:.2g}"
    return f"guessed, {row['score']:.2g}" if row["score"] else "not an answer"


def _named(branch: Branch) -> str:
    return f"{branch.variable} = {branch.name}" if branch.variable else branch.name


def _branch_lines(parent: Branch, indent: str) -> Iterator[str]:
    for child in parent.children:
        last, type_ = child is parent.children[-1], child.row["type"]
        edge = "" if child.is_absence else f"<-[:{type_}]- " if child.points_to_parent else f"-[:{type_}]-> "
        yield f"{indent}{'└── ' if last else '├── '}{edge}{_named(child)}  [{child.status}]"
        below = indent + ("    " if last else "│   ")
        yield from (f"{below}{'│' if child.children else ' '}   {reason}" for reason in child.reasons)
        yield from _branch_lines(child, below)
