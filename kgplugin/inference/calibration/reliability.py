"""How far a model's confidences held on held-out edges."""

import msgspec
import numpy as np

from kgplugin.errors import InputError
from kgplugin.graph.arrays import Floats, Ints, Mask
from kgplugin.inference.calibration.sample import Sample
from kgplugin.inference.pair_scorer import ceiling

_BINS = 10
LOWEST_PROPOSED = 0.1  # calibration is judged from here up


class Bin(msgspec.Struct, rename="camel"):
    """The proposals with a confidence from `lowest` up to the next bin's."""

    lowest: float
    proposals: float  # estimated, for the whole graph
    confidence: float  # their mean
    held_out: float  # the share that are held-out edges
    precision: float  # the share that are true, corrected for unknown facts


class TypeCompleteness(msgspec.Struct, rename="camel"):
    completeness: float  # the share of the type's true facts that the graph is taken to hold
    error: float  # the standard error of the log of the number missing
    basis: str
    correction: float = 1.0  # verdicts found this many times the true links that were claimed


class Reliability(msgspec.Struct, rename="camel"):
    completeness: float  # the share of all true facts that the graph is taken to hold
    bins: list[Bin]
    types: dict[str, TypeCompleteness] = {}
    reviewed: list[Bin] = []  # the same proposals, with the confidences that verdicts gave them

    def error(self) -> float:
        """The expected calibration error of the proposals with a confidence of at least 0.1."""
        top = [row for row in self.bins if row.lowest >= LOWEST_PROPOSED] or self.bins
        return float(
            np.average([abs(row.confidence - row.precision) for row in top], weights=[row.proposals for row in top])
        )

    def threshold(self, precision: float) -> float:
        """The lowest confidence at which the proposals above it are true this often, both as stated and as observed."""
        reached, bins = [], self.reviewed or self.bins
        for start, first in enumerate(bins):
            above = bins[start:]
            means = np.average([(row.confidence, row.precision) for row in above], 0, [row.proposals for row in above])
            if means.min() >= precision:
                return first.lowest
            reached.append(means.min())
        raise InputError(f"This model does not reach a precision of {precision:g}. Its best is {max(reached):.2f}.")


def calibration_error(probabilities: Floats, true: Mask) -> float | None:
    """The expected calibration error of links whose truth is known, in tenths from 0.1 up."""
    counted = probabilities >= LOWEST_PROPOSED
    gaps = np.bincount(bin_of(probabilities[counted]), (probabilities - true)[counted])
    return float(np.abs(gaps).sum() / counted.sum()) if counted.any() else None


def bin_of(probabilities: Floats) -> Ints:
    return np.minimum((probabilities * _BINS).astype(int), _BINS - 1)


def reliability_bins(probabilities: Floats, sample: Sample, stands_for: Floats) -> list[Bin]:
    """`stands_for` is how many missing facts each held-out one stands for."""
    number, bins = bin_of(probabilities), []
    for index in range(_BINS):
        facts, others = (number == index) & sample.held_out, (number == index) & ~sample.held_out
        if others.any():
            links, found = sample.weights[others].sum(), facts.sum()
            mean = np.average(probabilities[others], weights=sample.weights[others])
            precision = min(stands_for[facts].sum() / links, ceiling(others.sum()))
            bins.append(Bin(index / _BINS, *map(float, (links, mean, found / (found + links), precision))))
    return bins
