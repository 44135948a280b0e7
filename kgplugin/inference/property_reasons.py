"""How much of what no path explains is owed to each of the nodes' properties."""

from collections.abc import Sequence

import numpy as np

from kgplugin.graph.arrays import Ints
from kgplugin.graph.relations import forwards, oriented
from kgplugin.inference.reasons import Reasons
from kgplugin.inference.scorer import LinkScorer
from kgplugin.progress import Progress

_CHUNK = 512


def property_shares(
    scorer: LinkScorer, sources: Ints, relations: Ints, targets: Ints, reasons: Sequence[Reasons], progress: Progress
) -> list[dict[str, float]]:
    """For each link, parts of its `elsewhere` by the property's title, the largest first."""
    found: list[dict[str, float]] = [{} for _ in reasons]
    if not (reader := scorer.predictor.property_reader) or not reasons:
        return found
    (heads, tails), steps = oriented(relations, sources, targets), forwards(relations)
    is_new, slopes = scorer.new[heads] | scorer.new[tails], scorer.predictor.property_slopes
    counted = np.flatnonzero(is_new | (slopes(heads, steps, tails, np.zeros(len(heads))) > 0))
    counted = counted[np.lexsort((heads[counted], steps[counted]))]
    for start in range(0, len(counted), _CHUNK):
        progress.check()
        own = counted[start : start + _CHUNK]
        links = heads[own], steps[own], tails[own]
        lifts = reader.lifts(*links).clip(min=0)
        parts = lifts[:, :-1] * np.where(is_new[own], 1, slopes(*links, lifts[:, -1]))[:, None]
        wholes = np.where(is_new[own], lifts[:, -1], [reasons[link].lift for link in own.tolist()])
        parts /= np.maximum(np.maximum(wholes, parts.sum(1)), 1e-9)[:, None]
        for link, shares in zip(own.tolist(), parts, strict=True):
            ordered = np.argsort(-shares.round(4), kind="stable").tolist()
            found[link] = {reader.titles[at]: float(shares[at]) * reasons[link].elsewhere for at in ordered}
    return found
