"""The reasons for guessed links, as columns."""

from collections.abc import Sequence
from functools import cache
from itertools import pairwise

from kgplugin.graph.arrays import Floats, Ints
from kgplugin.graph.properties.table import LABELS
from kgplugin.graph.qualifiers import QualifierSet
from kgplugin.graph.relations import forwards, is_backwards, type_of
from kgplugin.inference.property_reasons import property_shares
from kgplugin.inference.reasons import Reason, Reasons, find_reasons
from kgplugin.logic.rules import Rule
from kgplugin.models.qirl import RULE_METHODS
from kgplugin.models.registry import PROPERTIES
from kgplugin.progress import Progress
from kgplugin.runtime.names import Fact, Names
from kgplugin.runtime.serving import Served
from kgplugin.store.database import Database, Row

NO_REASONS: Row = dict.fromkeys(("rule", "evidence", "reasons", "paths", "elsewhere"))
_WORTH_A_LINE = 0.005
_EXPLAINED = *RULE_METHODS, PROPERTIES


def evidence_columns(
    database: Database,
    served: Served,
    sources: Ints,
    relations: Ints,
    targets: Ints,
    qualifiers: Sequence[QualifierSet] | None = None,
    progress: Progress | None = None,
    features: Floats | None = None,
) -> list[Row]:
    """The columns of NO_REASONS for each link. `rule` and `evidence` are those of its strongest path, if it has one."""
    found = find_reasons(served.scorer, sources, relations, targets, qualifiers, progress, features)
    by_property = property_shares(served.scorer, sources, relations, targets, found, progress or Progress())
    facts = [[facts_of(path) for path in reasons.paths] for reasons in found]
    names = Names(database, served.snapshot, (fact for paths in facts for path in paths for fact in path))
    types, ids, origin = served.snapshot.graph.types, names.element_ids, _other_origin(served)
    rule_text = cache(lambda head, body: Rule(head, body).text(types))

    def columns(relation: int, reasons: Reasons, own: list[list[Fact]], properties: dict[str, float]) -> Row:
        paths, lines, steps = [], [], []
        for path, listed in zip(reasons.paths, own, strict=True):
            body, edges = path.bodies[0], [[ids[head], types[type_], ids[tail]] for head, type_, tail in listed]
            paths.append({"weight": round(path.weight, 4), "rule": rule_text(relation, body), "edges": edges})
            steps.append(listed[: len(body)])
            lines.append(_line(path.weight, "; ".join(map(names.words, steps[-1])) or "such links are often loops"))
        rest = 1 - reasons.elsewhere - sum(path.weight for path in reasons.paths)
        said = [(weight, _property_words(title)) for title, weight in properties.items()]
        others = (rest, "weaker paths"), *said, (reasons.elsewhere - sum(properties.values()), origin)
        return {
            "rule": paths[0]["rule"] if paths else None,
            "evidence": list(map(names.pattern, steps[0])) if paths else None,
            "reasons": lines + [_line(weight, text) for weight, text in others if weight >= _WORTH_A_LINE],
            "paths": paths or None,
            "elsewhere": round(reasons.elsewhere, 4),
        }

    return list(map(columns, forwards(relations).tolist(), found, facts, by_property))


def facts_of(path: Reason) -> list[Fact]:
    """Those of its strongest body in order, and then their twins."""
    facts = (
        (end, type_of(step), start) if is_backwards(step) else (start, type_of(step), end)
        for body in path.bodies
        for (start, end), step in zip(pairwise(path.entities), body, strict=True)
    )
    return list(dict.fromkeys(facts))


def _line(weight: float, text: str) -> str:
    return f"{weight:.0%}: {text}" if weight >= _WORTH_A_LINE else f"<1%: {text}"


def _property_words(title: str) -> str:
    """Never a value: a stored reason can be read by those who may not read the property."""
    return "the nodes' labels" if title == LABELS else f"the property {title}"


def _other_origin(served: Served) -> str:
    learned = [method for method in served.model.assembly.ensembles[0].members if method not in _EXPLAINED]
    priors = "how common such links are at these nodes"
    return f"elsewhere (what {' and '.join(learned)} learned, and {priors})" if learned else f"elsewhere ({priors})"
