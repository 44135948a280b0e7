"""Why a link has its probability: the stored paths that raise it, and how much comes from elsewhere.

Four causes raise a link above the median target of its rows: the rules from its head, the rules from its tail, a
stored edge between its ends, and all the rest. Each is taken out of the link's features in turn, and its weight is its
share of the falls in the pair scorer's logit. So a cause that the score does not use gets no weight.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from kgplugin.graph.arrays import Floats, Ints, Mask
from kgplugin.graph.derived import derived
from kgplugin.graph.qualifiers import QualifierSet
from kgplugin.graph.relations import directed, inverse, oriented, type_of
from kgplugin.graph.statistics.implications import IMPLIED, Implications
from kgplugin.inference.blend import BlendPredictor
from kgplugin.inference.features import HEAD, LIFT, PAIR, TAIL, Links, RowMemo
from kgplugin.inference.rows import LINK_FEATURES, SHARE, link_features
from kgplugin.inference.scorer import LinkScorer, is_qualified
from kgplugin.models.protocol import Evidence
from kgplugin.progress import Progress

Walk = tuple[tuple[int, ...], tuple[int, ...]]  # entities, and the directed relations between them

MOST_PATHS = 3
_FAINTEST = 0.02  # of the strongest path's weight
_RULES = len(LINK_FEATURES) - 1  # the column of the rules' score
_NO_EVIDENCE = Evidence(0.0, 0.0, 0.0, [])


class Reason(NamedTuple):
    """A stored path from the head to the tail. Twin types can state each of its steps again."""

    entities: tuple[int, ...]
    bodies: list[tuple[int, ...]]  # the directed relations of each such way to walk it, the strongest first
    weight: float


class Reasons(NamedTuple):
    """Weights are shares of the link's evidence. What these leave of 1 belongs to paths that are not listed."""

    paths: list[Reason]  # the strongest first
    elsewhere: float
    lift: float = 0.0  # of the log share from the head, by what `elsewhere` stands for


class _End(NamedTuple):
    """How far each cause lifts a link's log share, seen from one end. Arrays are [links]."""

    by_rules: Floats
    by_edge: Floats
    by_rest: Floats
    evidence: list[Evidence]


def find_reasons(
    scorer: LinkScorer,
    sources: Ints,
    relations: Ints,
    targets: Ints,
    qualifiers: Sequence[QualifierSet] | None = None,
    progress: Progress | None = None,
    features: Floats | None = None,
) -> list[Reasons]:
    """For unstored links, given as to `LinkScorer.score`. Their `features` save scoring them again."""
    sources, relations, targets = (np.asarray(ids, np.int64) for ids in (sources, relations, targets))
    (heads, tails), types = oriented(relations, sources, targets), type_of(relations)
    describer, memo = scorer.describer, RowMemo(progress)
    qualifiers = scorer.usable_qualifiers(qualifiers)
    if features is None:
        features, _ = describer.describe(Links(heads, types, tails), qualifiers, memo)

    def end(predictor: BlendPredictor, at_tail: bool, *asked: Ints) -> _End:
        memo.progress.check()
        return _lifts(predictor, *asked, lift=features[:, LIFT + at_tail], linked=features[:, PAIR] > 0)

    head = end(describer.forward, False, heads, directed(types), tails)
    tail = head if describer.one_way else end(describer.backward, True, tails, directed(types, True), heads)
    weights = _weights(scorer, features, types, is_qualified(qualifiers), head, tail)
    premises = _premises(scorer, Links(heads, types, tails), np.flatnonzero(weights[:, 2]))

    found, families = [], _twin_families(scorer.pair_scorer.implications)
    for link, (from_head, from_tail, of_edge, elsewhere) in enumerate(weights.tolist()):
        paths = defaultdict[Walk, float](float)
        for entities, steps, share in head.evidence[link].paths:
            paths[entities, steps] += share * from_head
        for entities, steps, share in tail.evidence[link].paths if from_tail else ():
            paths[entities[::-1], tuple(map(inverse, steps[::-1]))] += share * from_tail
        if link in premises:
            paths[(int(heads[link]), int(tails[link])), (premises[link],)] += of_edge
        found.append(Reasons(_strongest(paths, families), elsewhere, float(head.by_rest[link])))
    return found


def _strongest(paths: Mapping[Walk, float], families: list[int]) -> list[Reason]:
    """Weights are rounded for ordering, since the last digits of a score depend on its batch."""
    merged: dict[Walk, Reason] = {}
    for _, (entities, steps), weight in sorted((-round(weight, 5), path, weight) for path, weight in paths.items()):
        if weight:
            key = entities, tuple([families[step] for step in steps])
            _, bodies, total = merged.get(key, (entities, [], 0.0))
            merged[key] = Reason(entities, [*bodies, steps], total + weight)
    best = sorted(merged.values(), key=lambda reason: -round(reason.weight, 5))[:MOST_PATHS]
    return [reason for reason in best if reason.weight > _FAINTEST * best[0].weight]


@derived
def _twin_families(implications: Implications) -> list[int]:
    """For each directed relation, the first of those that imply it and are implied by it."""
    codes, size = implications.codes[implications.confidence >= IMPLIED], implications.num_relations
    premises, conclusions = np.divmod(codes, max(size, 1))
    mutual, families = np.isin(conclusions * size + premises, codes), np.arange(size)
    np.minimum.at(families, conclusions[mutual], premises[mutual])
    return families.tolist()


def _lifts(
    predictor: BlendPredictor, sources: Ints, relations: Ints, targets: Ints, *, lift: Floats, linked: Mask
) -> _End:
    """`lift` is the whole of it, over the row's median target."""
    rules = predictor.rule_member
    offered = rules.evidence(sources, relations, targets) if rules else []
    evidence = [found or _NO_EVIDENCE for found in offered] or [_NO_EVIDENCE] * len(sources)
    score, carried, best = np.array([found[:3] for found in evidence]).reshape(-1, 3).T
    with_paths, by_edge = predictor.contributions(sources, relations, targets, score, best)
    without, _ = predictor.contributions(sources, relations, targets, score - carried.clip(min=0), best)
    if predictor.blank is not None:  # its rows hold only targets that rules reach, and the ordinary one scores 0
        lift = score
    by_rules, by_edge = with_paths - without, by_edge * linked
    return _End(by_rules, by_edge, np.maximum(lift - by_rules - by_edge, 0), evidence)


def _weights(
    scorer: LinkScorer, features: Floats, types: Ints, qualified: Mask | None, head: _End, tail: _End
) -> Floats:
    """[links, 4]: of the rules from the head and from the tail, the edge between the ends, and the rest."""
    # Where one end stands for both, its rules count at both.
    ends = [[HEAD, TAIL], []] if head is tail else [[HEAD], [TAIL]]
    without = np.tile(features, (4, 1, 1))
    for cause, (end, starts) in enumerate(zip((head, tail), ends, strict=True)):
        carried = np.array([found.carried for found in end.evidence]).clip(min=0)
        for start in starts:
            share, of_rules = features[:, start + SHARE], features[:, start + _RULES]
            own = slice(start, start + len(LINK_FEATURES))
            without[cause, :, own] = link_features(share - end.by_rules, of_rules - carried * (of_rules != 0))
            without[2, :, own] = link_features(share - end.by_edge, of_rules)
            without[3, :, own] = link_features(share - end.by_rest, of_rules)
    without[2, :, PAIR] = 0
    stacked = (
        np.concatenate([features, *without]),
        np.tile(types, 5),
        None if qualified is None else np.tile(qualified, 5),
    )
    logits = scorer.pair_scorer.logits(*stacked).reshape(5, -1)
    falls = (logits[0] - logits[1:]).T
    falls[falls < 1e-9] = 0
    if scorer.predictor.blank is not None:  # rules alone guess nothing without a path, however low it scores
        fired = np.array([[bool(found.paths) for found in end.evidence] for end in (head, tail)]).reshape(2, -1).T
        falls[:, :2] += fired * ~falls[:, :3].any(1, keepdims=True)
    falls[~falls.any(1), 3] = 1
    return falls / falls.sum(1, keepdims=True)


def _premises(scorer: LinkScorer, links: Links, wanted: Ints) -> dict[int, int]:
    """For each of the `wanted` links, the directed relation of the stored edge that most surely implies it."""
    implications, adjacency = scorer.pair_scorer.implications, scorer.predictor.graph.adjacency
    premises, conclusions = np.divmod(implications.codes, max(implications.num_relations, 1))
    found: dict[int, int] = {}
    for type_ in np.unique(links.types[wanted]).tolist():
        own, rules = wanted[links.types[wanted] == type_], np.flatnonzero(conclusions == directed(type_))
        for premise in premises[rules[np.argsort(-implications.confidence[rules], kind="stable")]].tolist():
            stored = adjacency.find(links.heads[own], premise, links.tails[own]) >= 0
            found |= dict.fromkeys(own[stored].tolist(), premise)
            if not len(own := own[~stored]):
                break
    return found
