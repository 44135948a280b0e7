"""kg.model.calibrate."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

import msgspec
import numpy as np

from kgplugin.errors import InputError
from kgplugin.graph.arrays import Floats, Mask
from kgplugin.graph.relations import type_of
from kgplugin.inference.calibration.reliability import bin_of, calibration_error
from kgplugin.inference.calibration.verdicts import Judged, cross_validated, refit, with_verdicts
from kgplugin.inference.candidates import Candidates
from kgplugin.inference.features import Links, RowMemo
from kgplugin.operations.train import refuse_while_training
from kgplugin.options import Options
from kgplugin.runtime.context import Context
from kgplugin.runtime.links import read_links
from kgplugin.runtime.lookup import Lookup
from kgplugin.runtime.publishing import own_catalog
from kgplugin.runtime.serving import Served, serve
from kgplugin.store.database import Row
from kgplugin.store.layout import forbidden_links
from kgplugin.store.reserved import DUPLICATES, VALUES
from kgplugin.store.writeback.verdicts import list_verdicts

_Link = tuple[int, int, int]  # head, forward relation, tail
_Outcomes = dict[_Link, tuple[bool, bool]]  # whether it is true, and whether it was chosen before that was known


class CalibrateOptions(Options):
    positives: list[Any] = []  # links that were checked outside the database and found true
    negatives: list[Any] = []  # links that are false


def calibrate(context: Context, model: str, config: CalibrateOptions) -> list[Row]:
    """Refit a model's probabilities to the verdicts since its training, and to links that are known to be false.

    `errorBefore` and `errorAfter` are calibration errors on the verdicts. Each verdict is left out of its own refit.
    """
    refuse_while_training(context, model)
    catalog, served = own_catalog(context, model), serve(context, model)
    outcomes, notes = _outcomes(context, served, config)
    judged, trained = _judged(context, served, outcomes), served.model
    if not len(judged.true):
        raise InputError(
            f"There is nothing to refit '{model}' to. Write links to review with kg.complete.write({{sample: 100}}), "
            "and accept or reject each. " + " ".join(notes)
        )
    old, reliability = trained.assembly.pair_scorer, trained.record.reliability
    bins = reliability.bins if reliability else []
    scorer = refit(old, judged, bins)
    record = msgspec.structs.replace(
        trained.record, reliability=reliability and with_verdicts(reliability, scorer, judged, trained.vocabulary.types)
    )
    catalog.update(model, replace(trained, record=record, assembly=replace(trained.assembly, pair_scorer=scorer)))
    reviewed, true = judged.reviewed, judged.true[judged.reviewed]
    before, after = old.of_logits(judged.logits, judged.types)[reviewed], cross_validated(old, judged, bins)[reviewed]
    return [
        {
            "model": model,
            "verdicts": len(true),
            "accepted": int(true.sum()),
            "negatives": int(np.count_nonzero(~reviewed)),
            "errorBefore": calibration_error(before, true),
            "errorAfter": calibration_error(after, true),
            "reliability": _table(before, after, true),
            "notes": notes,
        }
    ]


def _outcomes(context: Context, served: Served, config: CalibrateOptions) -> tuple[_Outcomes, list[str]]:
    snapshot, trained_at = served.snapshot, datetime.fromisoformat(served.record.trained_at)
    verdicts = [verdict for verdict in list_verdicts(context.database) if verdict.model not in (DUPLICATES, VALUES)]
    recent = [v for v in verdicts if v.reviewed_at and datetime.fromisoformat(v.reviewed_at) >= trained_at]
    plain = [verdict for verdict in recent if verdict.qualifiers is None]
    found = [(link, (False, False)) for link in forbidden_links(context.database) if link[2] is not None]
    found += [((v.source, v.type, v.target), (v.accepted, v.confidence is not None)) for v in reversed(plain)]
    outcomes: _Outcomes = {}
    for (source, type_, target), (true, reviewed) in found:
        head, tail = snapshot.entities_of([source, -1 if target is None else target]).tolist()
        if type_ in snapshot.graph.types and min(head, tail) >= 0 and (reviewed or not true):
            outcomes[head, snapshot.graph.relation(type_), tail] = true, reviewed
    lookup = Lookup(context, snapshot)
    positives, negatives = (_listed(lookup, links) for links in (config.positives, config.negatives))
    if both := set(positives) & set(negatives):
        raise InputError(f"Positive {positives.index(min(both))} is among the negatives too.")
    if positives and not negatives:
        raise InputError("'positives' needs 'negatives': give every link that was checked, whatever came of it.")
    outcomes |= dict.fromkeys(negatives, (False, bool(positives))) | dict.fromkeys(positives, (True, True))
    unused = {"are older than the model": len(verdicts) - len(recent), "have qualifiers": len(recent) - len(plain)}
    return outcomes, [f"Verdicts left out because they {why}: {count:,}." for why, count in unused.items() if count]


def _listed(lookup: Lookup, links: Sequence[Any]) -> list[_Link]:
    return list(zip(*(ids.tolist() for ids in read_links(lookup, links)), strict=True))


def _judged(context: Context, served: Served, outcomes: _Outcomes) -> Judged:
    """The links are scored as they were proposed: on the graph without those of them that are stored."""
    graph, known = served.snapshot.graph, served.model.vocabulary.types
    heads, relations, tails = np.array(list(outcomes), np.int64).reshape(-1, 3).T
    true, reviewed = np.array(list(outcomes.values()), bool).reshape(-1, 2).T
    links, shape = Links(heads, type_of(relations), tails), (graph.num_entities, len(graph.types), graph.num_entities)
    stored = np.isin(
        np.ravel_multi_index((graph.head, graph.type, graph.tail), shape), np.ravel_multi_index(links, shape)
    )
    scorer = served.model.bind(graph.select(np.flatnonzero(~stored))) if stored.any() else served.scorer
    features, guessable = scorer.describer.describe(links, None, RowMemo(context.progress))
    types = np.array([known.index(name) if name in known else -1 for name in graph.types], np.int64)[links.types]
    # The links of a node without edges have a fit of their own.
    guessable &= ~(scorer.new[heads] | scorer.new[tails])
    usable = guessable & (types >= 0) & Candidates(scorer.graph).allows(heads, relations, tails)
    return Judged(scorer.pair_scorer.logits(features, links.types), types, true, reviewed).select(usable)


def _table(before: Floats, after: Floats, true: Mask) -> list[Row]:
    bins = bin_of(before)
    return [
        {"lowest": number / 10, "verdicts": int(own.sum())}
        | {name: float(x[own].mean()) for name, x in (("before", before), ("after", after), ("accepted", true))}
        for number in np.unique(bins).tolist()
        if (own := bins == number).any()
    ]
